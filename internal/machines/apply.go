package machines

import (
	"context"
	"slices"
	"time"

	"slipway.dev/slipway/internal/machines/capi"
	"slipway.dev/slipway/internal/machines/progress"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/object"
)

// Apply writes what can be written now, and does not wait. While the control plane moves to a new version, workers
// are left as they are.
func (w *Work) Apply(ctx context.Context, ledger Ledger) error {
	if w.Paused() {
		return nil
	}
	wanted := w.refs()
	state := State{Objects: append(except(ledger.State.Objects, wanted), wanted...), Cluster: &w.desired.Cluster, Created: ledger.State.Created || w.live.Cluster != nil}
	if err := ledger.record(ctx, state); err != nil {
		return err
	}
	now := w.objects
	if w.upgrading() {
		now = now.Without(w.workers...)
	}
	for _, o := range now {
		if err := w.write(ctx, o); err != nil {
			return err
		}
		if state.Created = state.Created || capi.Is(o, capi.Cluster); state.Created {
			if err := ledger.record(ctx, state); err != nil {
				return err
			}
		}
	}
	return nil
}

// Finish waits for the control plane, moves the workers after it, waits for them, and removes what is no longer needed.
func (w *Work) Finish(ctx context.Context, ledger Ledger) error {
	if w.Paused() {
		return nil
	}
	goal := progress.Goal{Ready: w.desired.HasPlatform, Now: time.Now()}
	if w.upgrading() && len(w.workers) > 0 {
		if _, err := w.await(ctx, progress.ControlPlane, goal); err != nil {
			return err
		}
		for _, o := range w.objects.Where(func(o capi.Object) bool { return slices.Contains(w.workers, o) }) {
			if err := w.write(ctx, o); err != nil {
				return err
			}
		}
	}
	for _, worker := range w.objects.Where(capi.IsWorker) {
		goal.Workers = append(goal.Workers, capi.LinkTo(worker))
	}
	last, err := w.await(ctx, progress.Cluster, goal)
	if err != nil {
		return err
	}
	// The Cluster's own summary trails its machines by a moment, and it is what other tools look at in a new cluster.
	if w.live.Cluster == nil && goal.Ready {
		if _, err := w.await(ctx, unavailable, goal); err != nil {
			return err
		}
	}
	if err := w.prune(ctx, &ledger); err != nil {
		return err
	}
	if waiting := last.Machines.Where(func(m capi.Object) bool { return !capi.MachineReady(m) }); len(waiting) > 0 && !goal.Ready {
		w.note = "the machines have joined, but the record has no platform, so no network is installed and Nodes stay NotReady until one is"
	}
	return nil
}

func unavailable(s progress.Snapshot, _ progress.Goal) string {
	if why := capi.Why(s.Cluster, "Available"); why != "" {
		return "the Cluster is not available: " + why
	}
	return ""
}

// await follows the cluster to a goal, and gives up at once if someone deletes it.
func (w *Work) await(ctx context.Context, waitingFor func(progress.Snapshot, progress.Goal) string, goal progress.Goal) (last progress.Snapshot, err error) {
	deleted := func() bool { return last.Cluster == nil || last.Cluster.GetDeletionTimestamp() != nil }
	err = follow(ctx, w.admin, w.desired.Cluster, func(s progress.Snapshot) string {
		if last = s; deleted() {
			return ""
		}
		return waitingFor(s, goal)
	})
	if err == nil && deleted() {
		err = problem.New("%s was deleted; restore it, or delete the record and make it again", w.desired.Cluster)
	}
	return last, err
}

// Note returns, after Finish, what a user should know about a cluster that counts as done, or "".
func (w *Work) Note() string { return w.note }

func (w *Work) upgrading() bool {
	return w.live.ControlPlane != nil && !capi.Reached(w.live.ControlPlane, w.wantedVersion())
}

func (w *Work) write(ctx context.Context, o capi.Object) error {
	if !w.changes[o].Writes() {
		return nil
	}
	_, err := w.admin.Apply(ctx, o, w.ownerOf(o))
	return w.withPatch(err)
}

func (w *Work) refs() []object.Ref {
	refs := make([]object.Ref, len(w.objects))
	for i, o := range w.objects {
		refs[i] = object.RefOf(o)
	}
	return refs
}
