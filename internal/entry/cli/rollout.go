package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func newRolloutCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Move a fleet to new versions or values, a stage at a time",
		Long: `Move a fleet to a new platform, Kubernetes or template version, or to new values, a stage at
a time. A rollout stops when too many clusters fail, and takes them back.

It acts on the records in its own namespace, or, with -n slipway-system, in all.`,
		Example: `  slipway rollout plan --platform base@1.3.0 -l env=prod
  slipway rollout start --platform base@1.3.0 -l env=prod
  slipway rollout status base-1.3.0 --watch`,
	}
	cmd.AddCommand(
		newRolloutPlanCommand(streams, admin), newRolloutStartCommand(streams, admin), newRolloutListCommand(streams, admin),
		newRolloutStatusCommand(streams, admin), newRolloutApproveCommand(streams, admin), newRolloutPauseCommand(streams, admin),
		newRolloutResumeCommand(streams, admin), newRolloutAbortCommand(streams, admin), newRolloutRetryCommand(streams, admin))
	return cmd
}

func newRolloutListCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List rollouts, with how far each has come",
		Example: "  slipway rollout list\n  slipway rollout list -A -o json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			namespace, ifEmpty := o.scope(admin, "rollouts")
			rollouts, err := admincluster.List[v1.Rollout](cmd.Context(), admin, gvr.Rollout, namespace)
			if err != nil {
				return err
			}
			return ui.PrintList(streams, o.output, rollouts, o.columns(ui.RolloutTable(rollouts)), ifEmpty)
		},
	}
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "list the rollouts of every namespace")
	return cmd
}

type rolloutStatusOptions struct {
	output ui.Format
	watch  bool
}

func newRolloutStatusCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rolloutStatusOptions
	cmd := &cobra.Command{
		Use:   "status NAME",
		Short: "Show where a rollout stands",
		Long: `Show a rollout's stages, and why any cluster failed or waits.

With --watch it follows the rollout to its end, and exits with 0 only if that is a success.`,
		Example: `  slipway rollout status base-1.3.0
  slipway rollout status base-1.3.0 --watch`,
		Args:              takes("NAME"),
		ValidArgsFunction: completeArgs[v1.Rollout](admin, gvr.Rollout, nil),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args[0]) },
	}
	addOutputFlag(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "follow the rollout until it ends")
	cmd.MarkFlagsMutuallyExclusive("watch", "output")
	return cmd
}

func (o *rolloutStatusOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, name string) error {
	conn, r, err := admin.Rollout(ctx, admin.Namespace(), name)
	switch {
	case err != nil:
		return err
	case o.output != "":
		r.ManagedFields = nil
		return streams.Encode(o.output, r)
	case !o.watch:
		streams.PrintRollout(r)
	}
	watcher := rolloutWatcher{streams, admin, conn, r}
	if !r.IsSettled() && !r.Spec.Paused {
		err = watcher.warnIfNoOperator(ctx)
	}
	if err != nil || !o.watch {
		return err
	}
	return watcher.watch(ctx)
}

// rolloutWatcher shows the progress of one stored rollout, and can run it in this process.
type rolloutWatcher struct {
	streams *ui.Streams
	admin   *admincluster.Connector
	conn    *admincluster.Connection
	rollout *v1.Rollout
}

func rolloutRef(r *v1.Rollout) object.Ref { return object.NewRef(gvr.Rollout, r.Namespace, r.Name) }

func (w rolloutWatcher) warnIfNoOperator(ctx context.Context) error {
	hasOperator, err := w.conn.HasOperator(ctx, w.rollout)
	if err == nil && !hasOperator {
		w.streams.Warn(fmt.Sprintf("no operator is running; unless another command is at work on the rollout, it stands still until %q",
			w.admin.Hint("rollout resume", w.rollout)))
	}
	return err
}

// watch shows the rollout until it ends or is blocked, and prints the result.
func (w rolloutWatcher) watch(ctx context.Context) error {
	view := w.streams.NewRolloutProgress()
	last, err := w.until(ctx, func(r *v1.Rollout) bool {
		view.Update(r)
		ended := r.Status.Phase.Finished() && r.Status.Counts.Moving == 0
		return r.Status.ObservedGeneration == r.Generation && (ended || r.Status.Phase == v1.RolloutBlocked)
	})
	view.Clear()
	if ctx.Err() != nil {
		w.streams.Notef("Stopped watching, which does not stop the rollout: %q does.", w.admin.Hint("rollout pause", w.rollout))
		return exitFailed
	} else if err != nil {
		return err
	}
	return w.printResult(last)
}

// runAndWatch runs the rollout in this process, once it has the Lease, and prints the result. With yield, it returns
// early if another process holds the Lease and has observed the rollout's current generation.
func (w rolloutWatcher) runAndWatch(ctx context.Context, yield bool) error {
	r, view := w.rollout, w.streams.NewRolloutProgress()
	var hasLease atomic.Bool
	began := func() {
		if !hasLease.Swap(true) {
			view.Note("No operator is running, so this command runs the rollout.")
		}
	}
	errYielded := errors.New("another process runs the rollout")
	running, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_, _ = w.until(running, func(now *v1.Rollout) bool {
			if !yield || hasLease.Load() {
				view.Update(now)
			} else if now.Status.ObservedGeneration >= r.Generation && now.ResourceVersion != r.ResourceVersion {
				stop(errYielded)
			}
			return false
		})
	})
	err := w.conn.Driver.RunRollout(running, keyOf(r), driver.RolloutOptions{Began: began})
	stop(nil)
	watching.Wait()
	view.Clear()
	switch {
	case errors.Is(context.Cause(running), errYielded):
		return nil
	case ctx.Err() != nil:
		w.streams.Notef("Interrupted. Nothing is lost: run %q, and it continues from here.", w.admin.Hint("rollout resume", r))
		return exitFailed
	case err != nil:
		return err
	}
	_, last, err := w.admin.Rollout(ctx, r.Namespace, r.Name)
	if err != nil {
		return err
	}
	return w.printResult(last)
}

// until calls done with each version of the rollout until it returns true, and returns the last version.
func (w rolloutWatcher) until(ctx context.Context, done func(*v1.Rollout) bool) (last *v1.Rollout, err error) {
	err = w.conn.Client.Wait(ctx, rolloutRef(w.rollout), func(live *unstructured.Unstructured) (bool, string, error) {
		if live == nil || live.GetUID() != w.rollout.UID {
			return false, "", errors.New("it was deleted; its clusters keep the versions that they have")
		}
		last = &v1.Rollout{}
		if err := object.Into(live, last); err != nil {
			return false, "", err
		}
		return done(last), "", nil
	})
	return last, err
}

// printResult prints a rollout that has ended, and fails unless its phase is Succeeded.
func (w rolloutWatcher) printResult(r *v1.Rollout) error {
	if r.Status.Phase == v1.RolloutBlocked {
		return problem.New("rollout %s is blocked: %s", keyOf(r), r.Status.Message)
	}
	w.streams.PrintRollout(r)
	if r.Status.Phase != v1.RolloutSucceeded {
		return exitFailed
	}
	return nil
}
