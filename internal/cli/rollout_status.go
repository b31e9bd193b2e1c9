package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func newRolloutStatusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show where a rollout stands, or list the rollouts",
		Long: `Show a rollout's stages, and why any cluster failed or waits. With no name, list the rollouts.

With --watch it follows the rollout to its end, and exits with 0 only if that is a success.`,
		Example: `  slipway rollout status -A
  slipway rollout status base-1.3.0 --watch`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRollouts,
	}
	format := addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "follow the rollout until it ends")
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "list the rollouts of every namespace")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *watch && (len(args) == 0 || *format != ""):
			return problem.Field("--watch", "needs a rollout's NAME, and cannot be given with --output")
		case *all && len(args) > 0:
			return problem.Field("--all-namespaces", "only lists; for a rollout of every namespace, give -n %s", v1.SystemNamespace)
		}
		ctx := cmd.Context()
		admin, err := a.rolloutClient(ctx)
		if err != nil {
			return err
		}
		if len(args) == 0 {
			return a.listRollouts(ctx, admin, *all, *format)
		}
		r, err := getRollout(ctx, admin, a.key(args[0]))
		switch {
		case err != nil:
			return err
		case *format != "":
			r.ManagedFields = nil
			return a.print(*format, r)
		case !*watch:
			a.printRollout(r)
			return nil
		case !rollout.Settled(r):
			if err := a.warnIfUnattended(ctx, admin, r); err != nil {
				return err
			}
		}
		return a.watchRollout(ctx, admin, r)
	}
	return cmd
}

func (a *app) listRollouts(ctx context.Context, admin *object.Client, all bool, format outputFormat) error {
	namespace := a.namespace()
	if all {
		namespace = ""
	}
	found, err := admin.List(ctx, gvr.Rollout, namespace, "")
	if err != nil {
		return err
	}
	rollouts, rows := make([]v1.Rollout, len(found)), make([][]string, len(found))
	for i, o := range found {
		r := &rollouts[i]
		if err := object.Into(o, r); err != nil {
			return err
		}
		r.ManagedFields = nil
		n := r.Status.Counts
		rows[i] = []string{
			r.Namespace, r.Name, string(r.Status.Phase), r.Status.Stage, fmt.Sprintf("%d/%d", n.Done, n.Total),
			fmt.Sprint(n.Failed), fmt.Sprint(n.Deferred), age(r.CreationTimestamp.Time), rollout.Describe(r.Spec.To),
		}
	}
	switch {
	case format != "":
		return a.print(format, listOf(rollouts))
	case len(rows) == 0:
		a.notef("No rollouts found.")
		return nil
	}
	return a.table([]string{"NAMESPACE", "NAME", "PHASE", "STAGE", "DONE", "FAILED", "DEFERRED", "AGE", "TO"}, rows)
}
