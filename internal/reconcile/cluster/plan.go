package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// Plan is what a run would change. It holds no secret.
type Plan struct {
	Admin    []object.Change
	Pools    []capi.PoolChange
	Steps    []workload.StepChange
	Consents []consent.Use
	Warnings []string
	Refusals []string
	// Unchecked says why some or all of the steps are missing, as when the cluster's API does not answer.
	Unchecked error
}

// uncheckedError marks an error that says nothing about the record.
type uncheckedError struct{ error }

func (e uncheckedError) Unwrap() error { return e.error }

// WithAssignment returns a copy of a record with the spec.assigned that its next run would store.
func (e *Engine) WithAssignment(ctx context.Context, record *v1.WorkloadCluster) (*v1.WorkloadCluster, error) {
	return withCurrentAssignment(ctx, e.Admin, record)
}

// Plan says what a run would change, for a record that need not be stored. It writes nothing.
func (e *Engine) Plan(ctx context.Context, record *v1.WorkloadCluster, sources Sources) (*Plan, error) {
	record, err := withCurrentAssignment(ctx, e.Admin, record)
	if err != nil {
		return nil, err
	}
	s, err := e.newScope(record, Options{}, unfenced)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if sources.Charts != nil {
		s.charts = s.charts.WithUnpushed(sources.Charts)
	}
	ctx = s.consents.Attach(ctx)
	p, err := prepare(ctx, s, sources)
	if err != nil {
		return nil, err
	}
	registrations, warnings, err := p.register.plan(ctx)
	if err != nil {
		return nil, err
	}
	machines := p.machines.plan()
	warnings = append(warnings, machines.Warnings...)
	if record.Spec.Suspend || p.machines.paused() {
		warnings = append(warnings, "none of this happens while the record is suspended or its Cluster is paused")
	}
	plan := &Plan{Pools: machines.Pools}
	inside, err := p.platform.plan(ctx)
	if unchecked, ok := errors.AsType[uncheckedError](err); ok && ctx.Err() == nil {
		plan.Unchecked = unchecked.error
	} else if err != nil {
		return nil, err
	} else if len(inside.Unchecked) > 0 {
		plan.Unchecked = errors.New(strings.Join(inside.Unchecked, "; "))
	}
	plan.Steps, plan.Consents = inside.Steps, s.consents.Uses(&record.Spec)
	plan.Warnings, plan.Refusals = append(warnings, inside.Warnings...), inside.Refusals
	for _, change := range slices.Concat(machines.Changes, registrations) {
		if change.Action != object.Unchanged {
			change.Object, change.Before, change.After = nil, nil, nil // These could hold a secret.
			plan.Admin = append(plan.Admin, change)
		}
	}
	return plan, nil
}
