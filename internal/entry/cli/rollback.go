package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
)

type rollbackOptions struct {
	yes, dryRun, cancel bool
	timeout             time.Duration
}

func newRollbackCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rollbackOptions
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Take one cluster back to what it last ran well",
		Long: `Show the plan, ask, and take one cluster back to the last platform and template, with
their values and variables, with which it was ready. Its Kubernetes version, pools and
Secrets stay as they are.

Applying the record's file again, as Git does, does not undo this. Editing the version
or the values there does, and so does --cancel.`,
		Example: `  slipway rollback shop
  slipway rollback shop --dry-run
  slipway rollback shop --cancel`,
		SuggestFor:        []string{"undo", "revert"},
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addTimeoutFlag(cmd, &o.timeout)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "only show the plan")
	cmd.Flags().BoolVar(&o.cancel, "cancel", false, "undo an earlier rollback")
	return cmd
}

func (o *rollbackOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	conn, record, err := admin.Record(ctx, name)
	if err != nil {
		return err
	}
	key, makePlan := keyOf(record), conn.Driver.PlanRollback
	if o.cancel {
		makePlan = conn.Driver.PlanRollbackCancel
	}
	plan, err := makePlan(ctx, key)
	if err != nil {
		return err
	}
	title := fmt.Sprintf("Back to what %s was first ready with %s ago:", key, ui.Age(plan.ReadySince))
	if o.cancel {
		title = fmt.Sprintf("Back to what %s had before its rollback:", key)
	} else if plan.ReadySince.IsZero() {
		title = fmt.Sprintf("On with the rollback of %s:", key)
	}
	streams.Printf("%s\n%s\n", title, strings.Join(ui.DescribeFields(plan.Fields, ui.TerminalWidth(streams.Out)), "\n"))
	streams.PrintStyled(ui.DescribePlan(key, plan.Plan, true))
	streams.Warn(plan.Warnings...)
	if o.dryRun {
		return nil
	}
	if !o.yes {
		if err := askToGoOn(ctx, streams); err != nil {
			return err
		}
	}
	ctx, cancel := withTimeout(ctx, o.timeout)
	defer cancel()
	failures := withProgress(streams, "Rolling back", []driver.Key{key}, driver.RunOptions{}, func(_ int, options driver.RunOptions) (err error) {
		record, err = conn.Driver.Rollback(ctx, plan, options)
		return err
	})
	switch {
	case failures[0] != nil:
		return withRerunHint(ctx, streams, failures[0], "the same rollback again")
	case record == nil:
		return fmt.Errorf("someone deleted %s during the rollback", key)
	case stillBroken(record) != nil:
		return stillBroken(record)
	}
	streams.Printf("%s %s", key, (&applyOptions{}).outcome(admin, record))
	return nil
}

func askToGoOn(ctx context.Context, streams *ui.Streams) error {
	_, _ = fmt.Fprint(streams.Err, "Go on? Type yes: ")
	answer, _ := input.Interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(streams.In).ReadBytes('\n') })
	if len(answer) == 0 || ui.TerminalWidth(streams.Err) == 0 {
		_, _ = fmt.Fprintln(streams.Err) // No terminal has echoed a newline.
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case len(answer) == 0:
		return problem.New("there was no answer, so nothing was changed; pass --yes to go on without being asked")
	case !strings.EqualFold(strings.TrimSpace(string(answer)), "yes"):
		return problem.New(`that is not "yes", so nothing was changed`)
	}
	return nil
}
