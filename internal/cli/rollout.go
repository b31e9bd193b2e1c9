package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func newRolloutCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Move a fleet to new versions, a stage at a time",
		Long: `Move a fleet to a new platform, Kubernetes or template version, a stage at a time.
A rollout stops when too many clusters fail, and takes them back.

It acts on the records in its own namespace, or, with -n slipway-system, in all.`,
		Example: `  slipway rollout plan --platform base@1.3.0 -l env=prod
  slipway rollout start --platform base@1.3.0 -l env=prod
  slipway rollout status base-1.3.0 --watch`,
	}
	cmd.AddCommand(newRolloutPlanCommand(a), newRolloutStartCommand(a), newRolloutStatusCommand(a),
		newRolloutApproveCommand(a), newRolloutPauseCommand(a), newRolloutResumeCommand(a), newRolloutAbortCommand(a))
	return cmd
}

func rolloutRef(key types.NamespacedName) object.Ref {
	return object.NewRef(gvr.Rollout, key.Namespace, key.Name)
}

// rolloutClient returns a client for an admin cluster that has the Rollout kind. Its watches are narrow, since a team
// may read only its own namespace.
func (a *app) rolloutClient(ctx context.Context) (*object.Client, error) {
	config, err := a.adminConfig(ctx)
	if err != nil {
		return nil, err
	}
	admin, err := object.NewClient(config, object.WatchNarrowly())
	if err != nil {
		return nil, err
	}
	a.closers = append(a.closers, admin.Close)
	if _, err = admin.Mapper().Find(gvr.Rollout); object.IsAbsent(err) {
		return nil, problem.New(`the cluster at %s does not have Slipway's CRDs; run "slipway init", or check that it is the admin cluster`, config.Host)
	}
	return admin, err
}

func getRollout(ctx context.Context, admin *object.Client, key types.NamespacedName) (*v1.Rollout, error) {
	found := &v1.Rollout{}
	err := admin.GetInto(ctx, rolloutRef(key), found)
	if object.IsAbsent(err) {
		return nil, fmt.Errorf(`namespace %s has no rollout named %q; "slipway rollout status -A" shows them all`, key.Namespace, key.Name)
	}
	return found, err
}

func (a *app) completeRollouts(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if admin, err := a.client(cmd.Context()); err == nil && len(args) == 0 {
		found, _ := admin.List(cmd.Context(), gvr.Rollout, a.namespace(), "")
		for _, o := range found {
			names = append(names, o.GetName())
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
