package driver

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/object"
)

// Plan is what Apply would change. It holds no secret.
type Plan struct {
	// Record is the change to the record itself.
	Record object.Change `json:"record"`
	// Admin lists the changes to the admin cluster's other objects.
	Admin []object.Change `json:"admin,omitempty"`
	// Pools says what happens to the machines.
	Pools []PoolChange `json:"pools,omitempty"`
	// Steps lists the changes inside the cluster.
	Steps []StepChange `json:"steps,omitempty"`
	// Consents lists the actions of Apply that need an entry of spec.allow.
	Consents []ConsentUse `json:"consents,omitempty"`
	// Warnings say what could not be checked, or will be skipped.
	Warnings []string `json:"warnings,omitempty"`
	// Refusals say why Apply would refuse the record, where the plan itself helps to put that right.
	Refusals []string `json:"refusals,omitempty"`
}

// Err returns the refusals as one error that satisfies IsInvalid, or nil if there are none.
func (p *Plan) Err() error {
	var problems []error
	for _, refusal := range p.Refusals {
		problems = append(problems, problem.New("apply will refuse this: %s", refusal))
	}
	return errors.Join(problems...)
}

// PoolChange is what happens to the control plane or to one node pool.
type PoolChange struct {
	// Name is the pool's name.
	Name string `json:"name"`
	// Summary is a phrase such as "scaled from 2 to 3" or "3 machines replaced".
	Summary string `json:"summary"`
	// Replaced is how many machines are replaced.
	Replaced int `json:"replaced"`
}

// StepChange is what one step changes inside the cluster.
type StepChange struct {
	// Step is the step's name.
	Step string `json:"step"`
	// Changes are its objects that change.
	Changes []object.Change `json:"changes"`
}

// Changed reports whether Apply would change anything.
func (p *Plan) Changed() bool {
	writes := func(changes []object.Change) bool { return slices.ContainsFunc(changes, object.Change.Writes) }
	return p.Record.Writes() || writes(p.Admin) || slices.ContainsFunc(p.Steps, func(s StepChange) bool { return writes(s.Changes) })
}

// Plan makes all of Apply's checks, and returns what Apply would change. It writes nothing. Check Plan.Err too.
func (d *Driver) Plan(ctx context.Context, record *v1.WorkloadCluster, sources Sources) (*Plan, error) {
	ctx = d.withLog(ctx, "cluster", Key{Namespace: record.Namespace, Name: record.Name})
	change, err := d.prepareRecord(ctx, record, nil)
	if err != nil {
		return nil, err
	}
	plan, err := d.planWhole(ctx, change.record, sources.forEngine())
	if err != nil {
		return nil, err
	}
	if overridden := change.record.Spec.Overridden(); overridden != "" {
		plan.Warnings = append(plan.Warnings, overridden)
	}
	plan.Record = change.summary()
	// Authors plan an edited platform before they raise its version, so they get the plan beside the refusal.
	switch err := d.publishSources(ctx, sources, true); {
	case problem.Is(err):
		plan.Refusals = append(plan.Refusals, err.Error())
	case errors.Is(err, context.Canceled):
		return nil, err
	case err != nil:
		plan.Warnings = append(plan.Warnings, "whether the sources can be published is not checked: "+err.Error())
	}
	return plan, nil
}

// planWhole fails for a cluster that does not answer, whose Plan would read as "no changes".
func (d *Driver) planWhole(ctx context.Context, record *v1.WorkloadCluster, sources cluster.Sources) (*Plan, error) {
	inner, err := d.engine.Plan(ctx, record, sources)
	if err != nil {
		return nil, err
	}
	if inner.Unchecked != nil {
		return nil, inner.Unchecked
	}
	return newPlan(inner), nil
}

func newPlan(inner *cluster.Plan) *Plan {
	plan := &Plan{Admin: inner.Admin, Warnings: inner.Warnings, Refusals: inner.Refusals}
	for _, use := range inner.Consents {
		plan.Consents = append(plan.Consents, ConsentUse(use))
	}
	for _, pool := range inner.Pools {
		plan.Pools = append(plan.Pools, PoolChange{Name: pool.Name, Summary: pool.Summary, Replaced: pool.Replaced})
	}
	for _, step := range inner.Steps {
		if len(step.Changes) > 0 {
			plan.Steps = append(plan.Steps, StepChange{Step: step.Step, Changes: step.Changes})
		}
	}
	return plan
}

// Render returns the objects that a record creates in the admin cluster, and warnings. It contacts no cluster, so the
// template must be built in or be in sources, and variables from Secrets get placeholder values.
func Render(ctx context.Context, record *v1.WorkloadCluster, sources Sources) ([]*unstructured.Unstructured, []string, error) {
	return cluster.Render(ctx, record, sources.forEngine())
}

// RenderWorkload returns the objects that a record creates in its workload cluster, and warnings. It contacts no cluster,
// so the platform must be in sources. The warnings name what was left empty for that reason.
func RenderWorkload(ctx context.Context, record *v1.WorkloadCluster, sources Sources) ([]*unstructured.Unstructured, []string, error) {
	return cluster.RenderWorkload(ctx, record, sources.forEngine())
}
