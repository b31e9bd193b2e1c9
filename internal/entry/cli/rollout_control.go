package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const takeOverHelp = `

If neither an operator nor another command is at work on the rollout, this command takes
that over, and follows it to its end.`

// rolloutEdit changes a rollout's spec and says what it did, or refuses if the rollout's phase does not allow the change.
type rolloutEdit func(r *v1.Rollout, args []string) (done string, err error)

func newRolloutApproveCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "approve NAME [STAGE]",
		Short:             "Let a stage that needs approval begin",
		Long:              "Let a stage that needs approval begin: the one that waits now, or the one named." + takeOverHelp,
		Example:           "  slipway rollout approve base-1.3.0",
		Args:              takes("NAME", "[STAGE]"),
		ValidArgsFunction: completeArgs(admin, gvr.Rollout, approvalStages),
	}
	return withRolloutEdit(cmd, streams, admin, true, func(r *v1.Rollout, args []string) (string, error) {
		gated, stage := approvalStages(r), r.Status.Stage
		switch {
		case r.Status.Phase.Finished():
			return "", rolloutEnded(r)
		case len(args) == 2 && !slices.Contains(gated, args[1]):
			return "", problem.New("rollout %s has no stage %q that needs approval%s", r.Name, args[1], problem.Suggest(args[1], gated))
		case len(args) == 2:
			stage = args[1]
		case len(gated) == 0:
			return "", problem.New("no stage of rollout %s needs approval", r.Name)
		case !slices.Contains(gated, stage):
			return "", problem.New("rollout %s is not waiting for approval; to approve a stage ahead of time, name it: %s",
				r.Name, strings.Join(gated, ", "))
		}
		if !slices.Contains(r.Spec.Approved, stage) {
			r.Spec.Approved = append(r.Spec.Approved, stage)
		}
		return "stage " + stage + " is approved", nil
	})
}

func approvalStages(r *v1.Rollout) (names []string) {
	for _, stage := range r.Spec.Stages {
		if stage.Approval {
			names = append(names, stage.Name)
		}
	}
	return names
}

func newRolloutPauseCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause NAME",
		Short:   "Start no more clusters until the rollout is resumed",
		Long:    "Start no more clusters until the rollout is resumed. Moves under way finish, and soaking\nclusters are still watched.",
		Example: "  slipway rollout pause base-1.3.0",
		Args:    takes("NAME"),
	}
	return withRolloutEdit(cmd, streams, admin, false, func(r *v1.Rollout, _ []string) (string, error) {
		if endedUnsuccessfully(r) {
			return "", rolloutEnded(r)
		}
		r.Spec.Paused = true
		return "paused", nil
	})
}

func newRolloutResumeCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume NAME",
		Short:   "Carry on with a paused or interrupted rollout",
		Long:    "Carry on with a paused or interrupted rollout, or let its deferred clusters catch up." + takeOverHelp,
		Example: "  slipway rollout resume base-1.3.0",
		Args:    takes("NAME"),
	}
	return withRolloutEdit(cmd, streams, admin, true, func(r *v1.Rollout, _ []string) (string, error) {
		if endedUnsuccessfully(r) && r.Status.ObservedGeneration == r.Generation && r.Status.Counts.Moving == 0 {
			return "", rolloutEnded(r)
		}
		r.Spec.Paused = false
		return "resumed", nil
	})
}

func newRolloutAbortCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort NAME",
		Short: "End a rollout for good",
		Long: `End a rollout for good. Clusters keep the versions that they have, or with --rollback go
back to their former ones, also after the rollout has finished.` + takeOverHelp,
		Example: "  slipway rollout abort base-1.3.0 --rollback",
		Args:    takes("NAME"),
	}
	rollback := cmd.Flags().Bool("rollback", false, "take back every cluster that the rollout moved, newest first")
	return withRolloutEdit(cmd, streams, admin, true, func(r *v1.Rollout, _ []string) (string, error) {
		if *rollback {
			r.Spec.Abort = v1.AbortRollback
			return "aborted; its clusters go back", nil
		}
		r.Spec.Abort = v1.AbortHalt
		return "aborted; its clusters stay as they are", nil
	})
}

func newRolloutRetryCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Start a rollout again after it was rolled back or halted",
		Long: `Start a rollout again from its first stage, after it was rolled back or halted. Clusters that
stayed at the target pass their stages again.` + takeOverHelp,
		Example: "  slipway rollout retry base-1.3.0",
		Args:    takes("NAME"),
	}
	return withRolloutEdit(cmd, streams, admin, true, func(r *v1.Rollout, _ []string) (string, error) {
		switch {
		case r.Spec.Channel != nil:
			return "", problem.New(`rollout %s belongs to a channel; run "slipway channel retry %s -n %s"`, r.Name, r.Spec.Channel.Name, r.Namespace)
		case r.Spec.Abort != "":
			return "", rolloutEnded(r)
		case !endedUnsuccessfully(r):
			return "", problem.New("rollout %s has not failed; %q says where it stands", r.Name, admin.Hint("rollout status", r))
		}
		r.Spec.Retries++
		return "it tries again", nil
	})
}

// endedUnsuccessfully is false for a rollout that succeeded, which may still have deferred clusters to move.
func endedUnsuccessfully(r *v1.Rollout) bool {
	return r.Status.Phase.Finished() && r.Status.Phase != v1.RolloutSucceeded
}

func rolloutEnded(r *v1.Rollout) error {
	if r.Spec.Abort == "" && r.Spec.Channel == nil && endedUnsuccessfully(r) {
		return problem.New(`rollout %s has ended as %s; start another, or run "slipway rollout retry %[1]s -n %[3]s"`, r.Name, r.Status.Phase, r.Namespace)
	}
	return problem.New("rollout %s has ended as %s; start another", r.Name, r.Status.Phase)
}

// withRolloutEdit makes cmd apply an edit to the rollout that it names. If the edit startsWork and no operator is running,
// the command then runs the rollout itself.
func withRolloutEdit(
	cmd *cobra.Command, streams *ui.Streams, admin *admincluster.Connector, startsWork bool, edit rolloutEdit,
) *cobra.Command {
	var noWait bool
	if startsWork {
		cmd.Flags().BoolVar(&noWait, "no-wait", false, "only edit the rollout, even if nobody is at work on it")
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeArgs[v1.Rollout](admin, gvr.Rollout, nil)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		var conn *admincluster.Connection
		var r *v1.Rollout
		var done string
		err := object.OnConflict(func() (err error) {
			conn, r, err = admin.Rollout(ctx, admin.Namespace(), args[0])
			if err != nil {
				return err
			}
			before := r.Spec.DeepCopy()
			done, err = edit(r, args)
			if err != nil {
				return err
			}
			return conn.PatchRollout(ctx, r, before)
		})
		if err != nil {
			return err
		}
		streams.Printf("rollout %s: %s", keyOf(r), done)
		watcher := rolloutWatcher{streams, admin, conn, r}
		switch {
		case !startsWork:
			return nil
		case noWait:
			return watcher.warnIfNoOperator(ctx)
		}
		if hasOperator, err := conn.HasOperator(ctx, r); err != nil || hasOperator {
			return err
		}
		err = watcher.runAndWatch(ctx, true)
		if r.Spec.Abort != "" && errors.Is(err, exitFailed) {
			return checkAborted(ctx, admin, r)
		}
		return err
	}
	return cmd
}

// checkAborted fails an abort only if a cluster that should have been rolled back was not.
func checkAborted(ctx context.Context, admin *admincluster.Connector, r *v1.Rollout) error {
	_, last, err := admin.Rollout(ctx, r.Namespace, r.Name)
	stuck := func(c v1.RolloutCluster) bool { return c.State == v1.MoveStuck }
	if err == nil && r.Spec.Abort == v1.AbortRollback && slices.ContainsFunc(last.Status.Clusters, stuck) {
		return exitFailed
	}
	return err
}
