package capi

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
)

// Apply writes the changed objects, and does not wait for them. During an upgrade of the control plane it leaves the
// workers to Finish. It adds each object to the stored State before it creates it.
func (p *Prepared) Apply(ctx context.Context, store StateStore) error {
	if p.Paused() {
		return nil
	}
	wanted := refsOf(p.diff.objects)
	state := State{
		Objects: append(except(store.State.Objects, wanted), wanted...),
		Cluster: &p.applier.desired.Cluster,
		Created: store.State.Created || p.diff.live.Cluster != nil,
	}
	if p.diff.live.Cluster != nil && p.diff.writes() {
		if err := recheck(ctx, p.applier.admin, p.applier.desired, state); err != nil {
			return err
		}
	}
	if err := store.update(ctx, state); err != nil {
		return err
	}
	// If a set's resources were written first, a run that resumed would not know that they had changed.
	for _, set := range p.diff.recreated {
		if err := p.applier.deleteSet(ctx, p.diff.changes[set].Object); err != nil {
			return err
		}
	}
	for _, o := range p.diff.objects.Without(p.diff.deferred()...) {
		if err := p.apply(ctx, o); err != nil {
			return err
		}
		state.Created = state.Created || contract.Is(o, contract.Cluster)
		if err := store.update(ctx, state); err != nil {
			return err
		}
	}
	return nil
}

func (p *Prepared) apply(ctx context.Context, o contract.Object) error {
	pending, err := p.applier.apply(ctx, o, p.diff.changes[o])
	if err == nil && slices.Contains(p.diff.recreated, o) {
		err = p.applier.admin.RestoreOwners(ctx, p.diff.changes[o].Object, p.applier.owner)
	}
	if pending {
		p.notes = append(p.notes, contract.LinkTo(o).String()+" is shared, and changes when the last cluster that uses it wants the same")
	}
	return err
}

// recheck repeats checkIdentity before the first write. If the platform was upgraded first, Prepare may have run hours
// ago, and an apply would recreate whatever has been deleted since.
func recheck(ctx context.Context, admin *object.Client, desired *Desired, state State) error {
	live, err := readSnapshot(ctx, admin, desired.Cluster)
	if err != nil {
		return err
	}
	if live.Cluster != nil && contract.Paused(live.Cluster) {
		return fmt.Errorf("%s has been paused; unpause it to go on", desired.Cluster)
	}
	return checkIdentity(desired, live, state)
}

// Finish waits for the control plane, applies the workers that Apply left, waits for them, and prunes the objects that
// are no longer desired. It calls connect only for a managed control plane that reports no version, and for MachinePools.
func (p *Prepared) Finish(ctx context.Context, store StateStore, connect Connect) error {
	if p.Paused() {
		return nil
	}
	w := newWaiter(p.applier, p.diff, connect, &p.count)
	goal := readiness.Goal{Ready: p.applier.desired.HasPlatform, Now: time.Now()}
	if deferred := p.diff.deferred(); len(deferred) > 0 {
		if _, err := w.waitForProvider(ctx, readiness.ControlPlane, goal); err != nil {
			return err
		}
		for _, o := range deferred {
			if err := p.apply(ctx, o); err != nil {
				return err
			}
		}
	}
	for _, worker := range p.diff.objects.Where(contract.IsWorker) {
		goal.Workers = append(goal.Workers, contract.LinkTo(worker))
	}
	last, err := w.waitForProvider(ctx, readiness.Cluster, goal)
	if err != nil {
		return err
	}
	// Other tools read a new Cluster's Available condition, which turns true a moment after its machines are ready.
	if p.diff.live.Cluster == nil && goal.Ready {
		if _, err := w.wait(ctx, readiness.Available, goal); err != nil {
			return err
		}
	}
	if err := p.prune(ctx, &store); err != nil {
		return err
	}
	if len(last.Machines) > 0 && !goal.Ready && !last.Networked() {
		p.notes = append(p.notes, "the machines have joined, but the record has no platform, "+
			"so no network is installed and Nodes stay NotReady until one is")
	}
	return nil
}

// Note returns a remark for the user about a cluster that Finish accepted, or "". Call it after Finish.
func (p *Prepared) Note() string { return strings.Join(p.notes, "; ") }

// Count returns the machine counts that Finish last saw, or nil if they are out of date. It is safe to call during Finish.
func (p *Prepared) Count() *v1.Count { return p.count.Load() }

// prune deletes the stored objects that are no longer desired. A template that a MachineSet still uses stays in the State.
func (p *Prepared) prune(ctx context.Context, store *StateStore) error {
	admin, owner, cluster := p.applier.admin, p.applier.owner, p.applier.desired.Cluster
	wanted := refsOf(p.diff.objects)
	stale := except(store.State.Objects, wanted)
	if len(stale) == 0 {
		return nil
	}
	pools := filter(stale, holdsCloudResources)
	if len(pools) > 0 {
		p.count.Store(nil) // The count includes their machines.
	}
	if err := deleteAndWait(ctx, admin, owner, pools); err != nil {
		return err
	}
	if len(except(stale, revisionHistory(p.diff.live, stale))) > 0 {
		if err := waitUntilUnused(ctx, admin, cluster, stale); err != nil {
			return err
		}
	}
	sets, err := list(ctx, admin, cluster, contract.MachineSet)
	if err != nil {
		return err
	}
	used := templatesUsedBy(sets, stale)
	for _, ref := range slices.Backward(except(stale, slices.Concat(pools, used))) {
		if _, err := deleteOrDisown(ctx, admin, owner, ref); err != nil {
			return err
		}
	}
	next := store.State
	next.Objects = append(used, wanted...)
	return store.update(ctx, next)
}

// waitUntilUnused gives Cluster API a few seconds to delete the emptied MachineSets that use the stale templates. A timeout
// is no error, because a MachineDeployment with a revision history keeps them.
func waitUntilUnused(ctx context.Context, admin *object.Client, cluster object.Ref, stale []object.Ref) error {
	waitCtx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	unused := func(sets []contract.Object) (bool, string, error) {
		return len(templatesUsedBy(sets, stale)) == 0, "old ones are still there", nil
	}
	err := admin.WaitAll(waitCtx, coreKind(preferred(cluster), contract.MachineSet), cluster.Namespace, selector(cluster), unused)
	if waitCtx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// revisionHistory returns the stale templates that are used only by old MachineSets with no replicas. Cluster API keeps
// those MachineSets, so there is no point in waiting for them or in planning the templates' deletion.
func revisionHistory(live readiness.Snapshot, stale []object.Ref) []object.Ref {
	old := live.Sets.Where(func(set contract.Object) bool {
		return replicas(set) == 0 && live.Deployments.First(func(d contract.Object) bool { return contract.SameMachines(d, set) }) == nil
	})
	return except(templatesUsedBy(old, stale), templatesUsedBy(live.Sets.Without(old...), stale))
}

// templatesUsedBy returns the refs that name the infrastructure or bootstrap template of one of the MachineSets.
func templatesUsedBy(sets contract.Set, refs []object.Ref) []object.Ref {
	return filter(refs, func(ref object.Ref) bool {
		link := contract.Link{GroupKind: ref.GroupVersionKind().GroupKind(), Name: ref.Name}
		return slices.ContainsFunc(sets, func(set contract.Object) bool {
			return contract.Infrastructure(set) == link || contract.Bootstrap(set) == link
		})
	})
}
