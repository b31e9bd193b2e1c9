package cli

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

type statusOptions struct {
	output      ui.Format
	watch, live bool
}

func newStatusCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show where a cluster stands, and what it waits for",
		Long: `Show a cluster's versions, conditions, held steps, and each unfinished step with what
it waits for or why it failed. This is what the last apply or the operator saw.

--live also looks now at the API, the machines and the platform's workloads, and shows
the last lines of each step's failed pod. It needs the right to read the cluster's
kubeconfig, and writes nothing.`,
		Example: `  slipway status shop
  slipway status shop --live
  slipway status shop --watch
  slipway status shop -o yaml`,
		SuggestFor:        []string{"describe"},
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.WorkloadCluster](admin, gvr.WorkloadCluster, nil),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep showing changes, until Ctrl-C or the record is gone")
	cmd.Flags().BoolVar(&o.live, "live", false, "look at the cluster now")
	cmd.MarkFlagsMutuallyExclusive("watch", "live")
	return cmd
}

func (o *statusOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	conn, record, err := admin.Record(ctx, name)
	if err != nil {
		return err
	}
	if o.live {
		record, err = conn.Driver.Inspect(ctx, keyOf(record))
		if err != nil {
			return err
		}
	}
	if o.watch {
		return watchStatus(ctx, streams, conn.Client, record, o.output)
	}
	if err := printStatus(streams, record, o.output); err != nil || o.output != "" {
		return err
	}
	if o.live {
		logs, err := conn.Driver.PodLogs(ctx, record)
		if err != nil {
			streams.Warn("the failed pods' logs cannot be read: " + err.Error())
		}
		streams.PrintPodLogs(keyOf(record), logs)
	} else if slices.ContainsFunc(record.Status.Unfinished, func(step v1.StepStatus) bool { return step.FailedPod != "" }) {
		streams.Notef("")
		streams.Notef("A pod failed. To see the end of its log, run %q.", admin.Hint("status", record)+" --live")
	}
	hasOperator, err := conn.HasOperator(ctx, record)
	if text := advice(admin, record, hasOperator); err == nil && text != "" {
		streams.Notef("")
		streams.Notef("%s", text)
	}
	return err
}

// advice says what the user must do for a cluster to become ready. It is empty if there is nothing to do.
func advice(admin *admincluster.Connector, record *v1.WorkloadCluster, hasOperator bool) string {
	const idle = "No operator is running. Unless another command is at work on the cluster, it stays like this until "
	switch state := ui.State(record); {
	case state == v1.ReasonInvalid:
		return "Nothing will help until the input changes. Correct it, and apply the record again."
	case state == "Pending" && hasOperator:
		return "The operator has not got to the last change yet."
	case (state == v1.ReasonHeld || state == v1.ReasonFailed) && len(record.Spec.Holds) > 0:
		return fmt.Sprintf("To give a held step back to Slipway, run %q.", admin.Hint("unhold", record)+" "+record.Spec.Holds[0].Step)
	case state == "Ready", state == v1.ReasonSuspended, hasOperator:
		return ""
	case state == v1.ReasonDeleting:
		return fmt.Sprintf("%s%q continues the removal.", idle, admin.Hint("delete", record))
	case state == v1.ReasonFailed, state == v1.ReasonDegraded, state == v1.ReasonUnreachable:
		return `Mend the cause, then run "slipway apply" again. No operator is running to retry it.`
	}
	return idle + `"slipway apply" continues the work.`
}

func printStatus(streams *ui.Streams, record *v1.WorkloadCluster, output ui.Format) error {
	if output != "" {
		ui.PrepareRecord(record)
		return streams.Encode(output, record)
	}
	streams.PrintStyled(ui.DescribeCluster(record, ui.TerminalWidth(streams.Out)))
	return nil
}

// watchStatus redraws the status on a terminal. Elsewhere, or with --output, it prints the record after each change.
func watchStatus(ctx context.Context, streams *ui.Streams, client *object.Client, first *v1.WorkloadCluster, output ui.Format) error {
	var latest atomic.Pointer[v1.WorkloadCluster]
	latest.Store(first)
	live, stop := output == "" && ui.TerminalWidth(streams.Out) > 0, func() {}
	if live {
		stop = streams.Animate(func(width, _ int) string { return ui.DescribeCluster(latest.Load(), width) })
	} else if err := printStatus(streams, first, output); err != nil {
		return err
	}
	ref := object.NewRef(gvr.WorkloadCluster, first.Namespace, first.Name)
	err := client.Wait(ctx, ref, func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return true, "", nil
		}
		record := &v1.WorkloadCluster{}
		if err := object.Into(o, record); err != nil {
			return false, "", err
		}
		before := latest.Swap(record)
		if live || before.Generation == record.Generation && reflect.DeepEqual(before.Status, record.Status) {
			return false, "", nil
		}
		if output != "json" {
			streams.Printf("---")
		}
		return false, "", printStatus(streams, record, output)
	})
	stop()
	if ctx.Err() != nil {
		return nil
	}
	if err == nil {
		streams.Notef("%s/%s is gone.", first.Namespace, first.Name)
	}
	return err
}
