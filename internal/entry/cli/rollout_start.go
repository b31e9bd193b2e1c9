package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/input"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
)

// addRolloutFlags adds the argument and the flags that "rollout plan" and "rollout start" share.
func addRolloutFlags(cmd *cobra.Command, admin *admincluster.Connector, flags *input.RolloutFlags) {
	flags.AddTo(cmd)
	cmd.Args = takes("[NAME]")
	_ = cmd.RegisterFlagCompletionFunc("platform", completeVersion(admin, gvr.Platform))
	_ = cmd.RegisterFlagCompletionFunc("template", completeVersion(admin, gvr.ClusterTemplate))
	_ = cmd.RegisterFlagCompletionFunc("on-failure", oneOf(string(v1.RollbackStage), string(v1.RollbackAll), string(v1.Halt)))
}

type rolloutPlanOptions struct {
	input  input.RolloutFlags
	output ui.Format
}

func newRolloutPlanCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rolloutPlanOptions
	cmd := &cobra.Command{
		Use:   "plan [NAME]",
		Short: "Show a rollout's stages, clusters, blockers and changes, and write nothing",
		Long: `Show a rollout's stages and clusters, what would block it, and what would change in the
first cluster. It writes nothing, and exits with 2 if there is a blocker.`,
		Example: `  slipway rollout plan --platform base@1.3.0 -l env=prod --canary ring=canary
  slipway rollout plan -f rollout.yaml -o json`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args) },
	}
	addRolloutFlags(cmd, admin, &o.input)
	addOutputFlag(cmd, &o.output)
	return cmd
}

func (o *rolloutPlanOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, args []string) error {
	wanted, err := o.input.Load(ctx, streams.In, admin, args)
	if err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	plan, err := conn.Driver.PlanRollout(ctx, wanted)
	if err != nil {
		return err
	}
	streams.Warn(plan.Warnings...)
	if o.output != "" {
		return cmp.Or(streams.Encode(o.output, plan), plan.Err())
	}
	if err := cmp.Or(streams.PrintRolloutPlan(wanted, plan), plan.Err()); err != nil {
		return err
	}
	first := slices.IndexFunc(plan.Clusters, func(c driver.PlannedCluster) bool { return c.Changed && c.Deferred == "" })
	if first >= 0 {
		printClusterChanges(ctx, streams, conn.Driver, wanted, plan.Clusters[first])
	}
	return nil
}

// printClusterChanges shows what a rollout changes in one cluster. The rest of the plan does not depend on that cluster,
// so a failure or a timeout is only a warning.
func printClusterChanges(ctx context.Context, streams *ui.Streams, d *driver.Driver, wanted *v1.Rollout, c driver.PlannedCluster) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	changes, err := d.PlanRolloutCluster(ctx, wanted, c)
	if err != nil {
		streams.Warn(fmt.Sprintf("cannot show what changes in %s: %v", c.Key(), err))
		return
	}
	streams.Printf("\nWhat changes in %s, the first to move:\n", c.Key())
	streams.PrintStyled(ui.DescribePlan(c.Key(), changes, true))
	streams.Warn(changes.Warnings...)
}

type rolloutStartOptions struct {
	input  input.RolloutFlags
	noWait bool
}

func newRolloutStartCommand(streams *ui.Streams, admin *admincluster.Connector) *cobra.Command {
	var o rolloutStartOptions
	cmd := &cobra.Command{
		Use:   "start [NAME]",
		Short: "Check a rollout, start it and follow it",
		Long: `Check a rollout, start it and follow it to its end. If no operator runs, this command does
the work; after an interruption, the same command carries on.

From flags, the stages are one cluster, then 10%, then the rest. It exits with 0 only if
the rollout succeeds.`,
		Example: `  slipway rollout start --platform base@1.3.0 -l env=prod --soak 30m
  slipway rollout start -A --kubernetes-version v1.34.3 --canary ring=canary
  slipway rollout start --set ingress.replicas=3 -l env=prod
  slipway rollout start -f rollout.yaml --no-wait`,
		RunE: func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), streams, admin, args) },
	}
	addRolloutFlags(cmd, admin, &o.input)
	cmd.Flags().BoolVar(&o.noWait, "no-wait", false, "return once the rollout is stored")
	return cmd
}

func (o *rolloutStartOptions) run(ctx context.Context, streams *ui.Streams, admin *admincluster.Connector, args []string) error {
	wanted, err := o.input.Load(ctx, streams.In, admin, args)
	if err != nil {
		return err
	}
	conn, err := admin.Connect(ctx)
	if err != nil {
		return err
	}
	stored, err := storeRollout(ctx, streams, conn.Driver, wanted)
	if err != nil {
		return err
	}
	if o.noWait {
		streams.Printf("rollout %s is stored", keyOf(stored))
	}
	return rolloutWatcher{streams, admin, conn, stored}.carryOutStored(ctx, o.noWait)
}

// carryOutStored follows a rollout to its end, and does the work if no operator runs. With noWait, it only warns of that.
func (w rolloutWatcher) carryOutStored(ctx context.Context, noWait bool) error {
	if noWait {
		return w.warnIfNoOperator(ctx)
	}
	hasOperator, err := w.conn.HasOperator(ctx, w.rollout)
	switch {
	case err != nil:
		return err
	case hasOperator:
		return w.watch(ctx)
	}
	return w.runAndWatch(ctx, false)
}

// storeRollout creates the rollout if nothing blocks it, or returns the same one from an earlier command.
func storeRollout(ctx context.Context, streams *ui.Streams, d *driver.Driver, wanted *v1.Rollout) (*v1.Rollout, error) {
	stored, err := d.GetRollout(ctx, keyOf(wanted))
	if err == nil {
		return stored, checkSameRollout(ctx, streams, d, wanted, stored)
	}
	if !apierrors.IsNotFound(err) {
		return nil, err
	}
	plan, err := d.PlanRollout(ctx, wanted)
	if err != nil {
		return nil, err
	}
	streams.Warn(plan.Warnings...)
	if err := plan.Err(); err != nil {
		return nil, err
	}
	for _, c := range plan.Clusters {
		if c.NoRollback != "" {
			streams.Warn("not every cluster could be rolled back: " + c.Key().String() + ": " + c.NoRollback)
			break
		}
	}
	return d.CreateRollout(ctx, wanted)
}

// checkSameRollout fails unless continuing the stored rollout does what the user asks for.
func checkSameRollout(ctx context.Context, streams *ui.Streams, d *driver.Driver, wanted, stored *v1.Rollout) error {
	const fix = "give the new one another NAME, or delete the old one with kubectl"
	// Other commands set paused, approved, abort and retries, and the CRD defaults onFailure.
	spec := wanted.Spec
	spec.Paused, spec.Approved, spec.Abort = stored.Spec.Paused, stored.Spec.Approved, stored.Spec.Abort
	spec.ApprovedBy, spec.Retries, spec.OnFailure = stored.Spec.ApprovedBy, stored.Spec.Retries, cmp.Or(spec.OnFailure, v1.RollbackStage)
	if v1.SameValues(spec.To.Values, stored.Spec.To.Values) {
		spec.To.Values = stored.Spec.To.Values
	}
	switch {
	case !equality.Semantic.DeepEqual(spec, stored.Spec):
		return problem.New("rollout %s exists with other settings; %s", keyOf(stored), fix)
	case endedUnsuccessfully(stored) && stored.Spec.Abort == "":
		return problem.New(`rollout %s has run already, and ended as %s; run "slipway rollout retry %s -n %s", or %s`,
			keyOf(stored), stored.Status.Phase, stored.Name, stored.Namespace, fix)
	case endedUnsuccessfully(stored):
		return problem.New("rollout %s has run already, and ended as %s; %s", keyOf(stored), stored.Status.Phase, fix)
	case stored.IsSettled():
		// The rollout will change no more clusters, so it counts as a success only if they all still have its versions.
		plan, err := d.PlanRollout(ctx, wanted)
		if err != nil {
			return err
		}
		for _, c := range plan.Clusters {
			if c.Changed {
				return problem.New("rollout %s has run already, and will not move %s from %s; %s",
					keyOf(stored), c.Key(), c.From.Describe(), fix)
			}
		}
	}
	streams.Notef("Rollout %s exists; carrying on with it.", keyOf(stored))
	return nil
}
