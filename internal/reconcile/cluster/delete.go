package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// remove destroys or orphans the cluster, and reports whether only the record's finalizer is left. It works from the
// state alone, so that a broken template, platform or Secret cannot keep a cluster alive.
func remove(ctx context.Context, s *scope, t *tracker) (released bool, _ error) {
	spec := &s.record.Spec
	if !slices.Contains(s.record.Finalizers, v1.Finalizer) {
		return false, nil
	}
	uninstalling, err := IsUninstalling(ctx, s.admin)
	if err != nil {
		return false, err
	}
	policyApplies := spec.Template != nil && !uninstalling
	// Git may put Protect back during a removal. Releasing the record then would leave its machines running, unlisted.
	if policyApplies && spec.DeletionPolicy == v1.DeletionProtect {
		return false, problem.Field("spec.deletionPolicy", "is Protect, though the record is being deleted; "+
			`take the record out of Git if it is there, and run "slipway delete", with --orphan to keep the cluster`)
	}
	destroy := policyApplies && spec.DeletionPolicy == v1.DeletionDelete
	store, err := statestore.Open[state](ctx, s.admin, stateName(keyOf(s.record)))
	if err != nil {
		return false, err
	}
	state, err := newRecordState(s, store)
	switch {
	case err != nil && destroy:
		return false, fmt.Errorf("%w. To drop the record and leave the cluster as it is, set spec.deletionPolicy to Orphan", err)
	case err != nil:
		return true, nil // The record has no state of its own to delete, and another record's must stay.
	}
	t.loaded(state, nil)
	r := removal{scope: s, state: state, register: registerPhase{scope: s, state: state}}
	if destroy {
		err = graph.Run(ctx, r.destroySteps())
	} else {
		err = r.orphan(ctx, uninstalling)
	}
	if err != nil || destroy && s.options.NoWait {
		return false, err
	}
	err = state.unclaim(ctx)
	return err == nil, err
}

// IsUninstalling reports whether records are being deleted only because their CRD is. That must never destroy a fleet.
func IsUninstalling(ctx context.Context, admin *object.Client) (bool, error) {
	mapping, err := admin.Mapper().Find(gvr.WorkloadCluster)
	if err != nil {
		return false, err
	}
	crd, err := admin.Get(ctx, object.NewRef(gvr.CRD, "", mapping.Resource.GroupResource().String()))
	return err == nil && crd.GetDeletionTimestamp() != nil, err
}

// removal is the deletion of a record that has its own state.
type removal struct {
	scope    *scope
	state    *recordState
	register registerPhase
}

// orphan leaves the cluster running. When Slipway is being uninstalled, even the registrations and the agent stay.
func (r removal) orphan(ctx context.Context, uninstalling bool) error {
	s, owner := r.scope, r.state.owner()
	if uninstalling {
		for _, entry := range r.state.found.Registrations {
			if err := s.admin.Disown(ctx, entry.Object, owner); err != nil {
				return err
			}
		}
	} else if err := r.leaveCluster(ctx); err != nil {
		return err
	}
	return capi.Orphan(withMachinesLog(ctx, s.record), s.admin, owner, r.state.found.Machines)
}

// leaveCluster does what needs the cluster's API. The agent goes last, since all else goes through it.
func (r removal) leaveCluster(ctx context.Context) error {
	if !r.state.found.RemovingAgent {
		if err := errors.Join(r.orphanReleases(ctx), r.register.removeAll(ctx)); err != nil {
			return err
		}
	}
	return r.removeAgent(ctx)
}

// orphanReleases leaves Flux's releases with no need of Slipway's namespace. If the cluster does not answer, it lists that.
func (r removal) orphanReleases(ctx context.Context) error {
	s, stored := r.scope, r.state.found
	if !stored.InventoryWritten || stored.rememberedDelivery() != v1.DeliveryFlux {
		return nil
	}
	move := within(requestsTimeout, func(ctx context.Context) error { return workload.Orphan(ctx, s.api.client, r.state.id) })
	return graph.Run(ctx, []graph.Step{{Name: stepMoveSources, Run: func(ctx context.Context) error {
		if within(requestsTimeout, s.api.connect)(ctx) == nil {
			err := move(ctx)
			if err == nil {
				return nil
			}
			if !s.record.Spec.Allows(v1.AllowSkipCleanup) {
				return fmt.Errorf("%w. To leave Flux's chart sources where they are, add SkipCleanup to spec.allow, or pass --skip-cleanup", err)
			}
		}
		return recordLeftBehind(ctx, s, []string{"Flux's chart sources in the cluster's namespace " + v1.SystemNamespace + ", which its HelmReleases need"})
	}}})
}

// destroySteps returns a chain of steps. The state keeps no result of the clean-up, so each run repeats it until the
// Cluster's deletion has begun.
func (r removal) destroySteps() []graph.Step {
	s, owner, stored := r.scope, r.state.owner(), r.state.found
	var seen inspection
	steps := []graph.Step{
		{Name: stepCheck, Run: within(requestsTimeout, r.checkNotPaused)},
		{Name: stepInspect, Run: func(ctx context.Context) (err error) {
			seen, err = r.inspect(ctx)
			return err
		}},
		// This comes before the clean-up, so that Argo CD does not create again what is deleted.
		{Name: stepUnregister, Run: within(requestsTimeout, func(ctx context.Context) error {
			return r.register.unregister(ctx, seen.client, stored.Registrations...)
		})},
		{Name: stepCleanUp, Run: func(ctx context.Context) error { return r.cleanUp(ctx, seen) }},
		{Name: stepDeleteMachines, Run: within(requestsTimeout, func(ctx context.Context) error {
			// The watch may lag, and a policy that has become Orphan during the clean-up must win.
			if err := s.stored.refresh(ctx); err != nil {
				return err
			}
			return capi.StartRemoval(withMachinesLog(ctx, s.record), s.admin, owner, stored.Machines)
		})},
	}
	if !s.options.NoWait {
		steps = append(steps, graph.Step{Name: stepAwaitDeletion, Run: within(machinesTimeout, func(ctx context.Context) error {
			return capi.Remove(withMachinesLog(ctx, s.record), s.admin, owner, stored.Machines)
		})})
	}
	for i := 1; i < len(steps); i++ {
		steps[i].DependsOn = []string{steps[i-1].Name}
	}
	return steps
}

// ownCluster returns the Cluster that this record made, or nil if there is none.
func (r removal) ownCluster(ctx context.Context) (*unstructured.Unstructured, error) {
	live, err := capi.GetCluster(ctx, r.scope.admin, r.scope.record.Namespace, r.scope.record.Name)
	if err != nil || !object.OwnedBy(live, r.state.id) {
		return nil, object.IgnoreAbsent(err)
	}
	return live, nil
}

// checkNotPaused comes before any clean-up. Cluster API would not delete a paused Cluster, which clusterctl may be moving.
func (r removal) checkNotPaused(ctx context.Context) error {
	live, err := r.ownCluster(ctx)
	if live != nil && contract.Paused(live) {
		return fmt.Errorf("%s is paused, so nothing was removed; unpause it, or set spec.deletionPolicy to Orphan", object.RefOf(live))
	}
	return err
}
