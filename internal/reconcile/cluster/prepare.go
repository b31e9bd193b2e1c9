package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload"
)

// prepare checks all that can be checked now, and writes nothing. If the cluster already answers, that includes its
// bundle; otherwise the bundle is rendered with stand-ins for the cluster's facts.
func (r *run) prepare(ctx context.Context, sources Sources) error {
	var stateErr, machinesErr, platformErr error
	atOnce(
		func() { stateErr = r.prepareState(ctx) },
		func() { machinesErr = r.chooseMachines(ctx, sources.Template) },
		func() { r.platform, platformErr = r.loadPlatform(ctx, sources.Platform) },
	)
	if stateErr != nil {
		return stateErr
	}
	atOnce(func() {
		if machinesErr == nil && r.desired != nil {
			r.machines, machinesErr = capi.Prepare(ctx, r.admin, r.desired, r.owner(), r.found.Machines)
		}
	}, func() {
		if platformErr == nil {
			platformErr = r.prepareBundle(ctx)
		}
	})
	return errors.Join(machinesErr, platformErr, r.registrar().Check())
}

// atOnce runs independent parts of a step together. A panic goes on in the caller, where one cluster's run can be
// ended by it, and not the process.
func atOnce(parts ...func()) {
	panics := make(chan string, len(parts))
	var all sync.WaitGroup
	for _, part := range parts {
		all.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panics <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
			}()
			part()
		})
	}
	all.Wait()
	if len(panics) > 0 {
		panic(<-panics)
	}
}

func (r *run) prepareState(ctx context.Context) (err error) {
	if err := r.openState(ctx); err != nil {
		return err
	}
	r.id, err = identify(r.record, r.found)
	if err != nil {
		return err
	}
	return r.checkInheritance(ctx)
}

// chooseMachines renders the record's template, or finds its existing cluster.
func (r *run) chooseMachines(ctx context.Context, given *v1.ClusterTemplate) error {
	if r.record.Spec.Template == nil {
		return r.checkExisting(ctx)
	}
	template, templateErr := r.loadTemplate(ctx, given)
	variables, variablesErr := r.secretVariables(ctx)
	if err := errors.Join(templateErr, variablesErr); err != nil {
		return err
	}
	desired, err := capi.Render(ctx, capi.Input{Record: r.record, Template: template, SecretVariables: variables})
	if err != nil {
		return err
	}
	if err := fitCluster(r.record, desired); err != nil {
		return err
	}
	r.desired = desired
	return nil
}

func (r *run) prepareBundle(ctx context.Context) error {
	if r.known() && r.connect(ctx) == nil {
		return r.prepareWorkload(ctx)
	}
	err := workload.Rehearse(ctx, r.workloadInput(standInFacts(r.record, r.desired)))
	if errors.Is(err, platform.ErrNeedsCluster) {
		return nil
	}
	return err
}

func (r *run) prepareWorkload(ctx context.Context) error {
	facts, err := r.facts(ctx)
	if err != nil {
		return err
	}
	r.workload, err = workload.Prepare(ctx, r.cluster.client, r.workloadInput(facts))
	return err
}

// known reports whether the cluster's API is expected to answer already.
func (r *run) known() bool { return r.record.Spec.Existing != nil || r.store.Get().Visited }

func (r *run) workloadInput(facts platform.Cluster) workload.Input {
	return workload.Input{
		Record:           r.record,
		ID:               r.id,
		Platform:         r.platform,
		Cluster:          facts,
		ReadSecret:       r.secrets.read,
		Charts:           r.charts,
		Only:             r.options.Only,
		SkipUnknown:      r.options.lenient,
		Downgrade:        r.mayDowngrade(),
		InventoryWritten: r.store.Get().Visited,
		Delivery:         r.found.rememberedDelivery(),
	}
}
