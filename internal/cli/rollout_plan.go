package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/rollout"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// sampleTimeout bounds the look into the first cluster, which the rest of the plan does not depend on.
const sampleTimeout = 2 * time.Minute

func newRolloutPlanCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [NAME]",
		Short: "Show a rollout's stages, clusters, blockers and changes, and write nothing",
		Long: `Show a rollout's stages and clusters, what would block it, and what would change in the
first cluster. It writes nothing, and exits with 2 if there is a blocker.`,
		Example: `  slipway rollout plan --platform base@1.3.0 -l env=prod --canary ring=canary
  slipway rollout plan -f rollout.yaml -o json`,
	}
	in, format := addRolloutInputFlags(cmd), addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		wanted, err := in.read(a, args)
		if err != nil {
			return err
		}
		admin, err := a.rolloutClient(ctx)
		if err != nil {
			return err
		}
		plan, err := a.planRollout(ctx, admin, wanted)
		if err != nil {
			return err
		}
		if *format != "" {
			err = a.print(*format, plan)
		} else if err = a.printRolloutPlan(wanted, plan); err == nil && plan.Err() == nil {
			a.printFirstChange(ctx, wanted, plan)
		}
		if err != nil {
			return err
		}
		return plan.Err()
	}
	return cmd
}

// planRollout also asks the API server whether it would take the rollout. Unlike the operator, a command does not
// queue behind another rollout, so that one is a blocker.
func (a *app) planRollout(ctx context.Context, admin *object.Client, wanted *v1.Rollout) (*rollout.Plan, error) {
	if err := createRollout(ctx, admin, wanted.DeepCopy(), metav1.DryRunAll); err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	plan, err := rollout.NewPlan(ctx, admin, wanted)
	if err != nil {
		return nil, err
	}
	if plan.Held != nil {
		plan.Blockers = append(plan.Blockers, plan.Held.Message)
	}
	a.warn(plan.Warnings...)
	return plan, nil
}

// createRollout leaves the stored rollout in wanted.
func createRollout(ctx context.Context, admin *object.Client, wanted *v1.Rollout, dryRun ...string) error {
	o, err := object.From(wanted)
	if err != nil {
		return err
	}
	err = admin.Do(ctx, object.RefOf(o), func(ctx context.Context, rollouts dynamic.ResourceInterface) error {
		stored, err := rollouts.Create(ctx, o, metav1.CreateOptions{DryRun: dryRun, FieldManager: "slipway-cli"})
		if err != nil {
			return err
		}
		return object.Into(stored, wanted)
	})
	if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
		return problem.New("%v", err)
	}
	return err
}

func (a *app) printRolloutPlan(wanted *v1.Rollout, plan *rollout.Plan) error {
	if len(plan.Clusters) == 0 {
		return nil
	}
	a.printf("Rollout %s/%s to %s\n", wanted.Namespace, wanted.Name, rollout.Describe(wanted.Spec.To))
	sizes := map[int]int{}
	var stages, clusters [][]string
	for _, c := range plan.Clusters {
		sizes[c.Stage]++
		var stage string
		var notes []string
		if c.Stage != rollout.NoStage {
			stage = plan.Stages[c.Stage].Name
		}
		if !c.Changes() {
			notes = append(notes, "has the target already")
		}
		if why := plan.Deferred[c.Key().String()]; why != "" && c.Stage != rollout.NoStage {
			notes = append(notes, "deferred: "+why)
		}
		if c.NoReturn != "" {
			notes = append(notes, "no rollback: "+c.NoReturn)
		}
		clusters = append(clusters, []string{c.Key().String(), stage, rollout.Describe(c.From), strings.Join(notes, "; ")})
	}
	for i, stage := range plan.Stages {
		approval := map[bool]string{true: "needed"}[stage.Approval]
		stages = append(stages, []string{stage.Name, fmt.Sprint(sizes[i]), fmt.Sprint(stage.MaxConcurrent), stage.Soak.Duration.String(), approval})
	}
	if err := a.table([]string{"STAGE", "CLUSTERS", "AT ONCE", "SOAK", "APPROVAL"}, stages); err != nil {
		return err
	}
	a.printf("")
	return a.table([]string{"CLUSTER", "STAGE", "FROM", "NOTE"}, clusters)
}

// printFirstChange shows the engine's plan for the first cluster that would move.
func (a *app) printFirstChange(ctx context.Context, wanted *v1.Rollout, plan *rollout.Plan) {
	for _, c := range plan.Clusters {
		if !c.Changes() || plan.Deferred[c.Key().String()] != "" {
			continue
		}
		changes, err := a.planMove(ctx, types.NamespacedName{Namespace: wanted.Namespace, Name: wanted.Name}, c)
		if err != nil {
			a.warn(fmt.Sprintf("cannot show what changes in %s: %v", c.Key(), err))
			return
		}
		a.printf("\nWhat changes in %s, the first to move:\n", c.Key())
		changes.Record = object.Change{} // The rollout writes spec.assigned, not the fields that this plan was made with.
		show(a.stdout, describePlan(c.Key(), changes, true))
		a.warn(changes.Warnings...)
		return
	}
}

func (a *app) planMove(ctx context.Context, by types.NamespacedName, c rollout.Cluster) (*driver.Plan, error) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	engine, err := a.driver(ctx)
	if err != nil {
		return nil, err
	}
	record, err := engine.Get(ctx, c.Key())
	if err != nil {
		return nil, err
	}
	return engine.Plan(ctx, rollout.Assigned(record, by, c.To, false).Effective(), driver.Sources{})
}
