package cli

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
)

func newHoldCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold NAME STEP",
		Short: "Keep Slipway and Flux away from one step, to change it by hand",
		Long: `Keep Slipway and Flux away from one step of a cluster's platform, so that you can
change it with helm or kubectl. The hold lasts until "slipway unhold" or the end of
--for, however often the record is applied. The step's dependants go on.`,
		Example:           `  slipway hold shop ingress --reason "trying a larger buffer" --for 2h`,
		Args:              takes("NAME", "STEP"),
		ValidArgsFunction: completeArgs(admin, gvr.WorkloadCluster, unfinishedSteps),
	}
	reason := cmd.Flags().String("reason", "", "tell others why")
	duration := cmd.Flags().Duration("for", 0, "lift the hold after this long; 0 for never")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		conn, record, err := admin.Record(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		var until time.Time
		end := strconv.Quote(admin.Hint("unhold", record) + " " + args[1])
		if *duration != 0 {
			until = time.Now().Add(*duration)
			end = until.UTC().Format(time.RFC3339) + ", or " + end
		}
		if err := conn.Driver.HoldUntil(cmd.Context(), keyOf(record), args[1], *reason, until); err != nil {
			return err
		}
		streams.Printf("%s: %s is on hold until %s", keyOf(record), args[1], end)
		return nil
	}
	return cmd
}

func newUnholdCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	return &cobra.Command{
		Use:   "unhold NAME STEP",
		Short: "Give a held step back to Slipway",
		Long: `Give a held step back to Slipway, which then undoes what was changed by hand.
A step that the bundle no longer has is removed by the next apply, or by the operator.`,
		Example:           "  slipway unhold shop ingress",
		Args:              takes("NAME", "STEP"),
		ValidArgsFunction: completeArgs(admin, gvr.WorkloadCluster, ui.HeldSteps),
		RunE: func(cmd *cobra.Command, args []string) error {
			conn, record, err := admin.Record(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if held := ui.HeldSteps(record); len(held) > 0 && !record.Spec.Held(args[1]) {
				return problem.New("%s is not on hold; the held steps are %s", args[1], strings.Join(held, ", "))
			}
			if err := conn.Driver.Unhold(cmd.Context(), keyOf(record), args[1]); err != nil {
				return err
			}
			streams.Printf("%s: %s is no longer on hold", keyOf(record), args[1])
			return nil
		},
	}
}

// unfinishedSteps returns the steps that a user most likely wants to hold. A name with a colon is not a bundle's step.
func unfinishedSteps(record *v1.WorkloadCluster) (steps []string) {
	for _, step := range record.Status.Unfinished {
		if !strings.Contains(step.Name, ":") {
			steps = append(steps, step.Name)
		}
	}
	return steps
}
