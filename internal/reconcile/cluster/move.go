package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// RolloutManager is the field manager with which rollouts write spec.assigned.
const RolloutManager = "slipway-rollout"

// move marks the first run after a rollout has given a record new versions. A fleet makes thousands of those at a time, so
// they spare the admin cluster three requests. The rollout has checked and stored the move already, and reports it in its own
// Events. So the run's first write of the state takes the place of a read, a success has no Event, and a run that is quick
// writes the history only when it ends.
type move struct {
	// state is as the record's previous run left it.
	state *statestore.Snapshot[state]
}

// moveOf returns nil unless a rollout has made the only edit since the record's previous run, which was in this process and
// left the cluster ready.
func (c *Cache) moveOf(record *v1.WorkloadCluster) *move {
	if record.Status.ObservedGeneration+1 != record.Generation || managed.LastWriter(record, "spec") != RolloutManager {
		return nil
	}
	last := c.lastState(keyOf(record))
	if last == nil || record.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(record.Status.Conditions, v1.ConditionReady) {
		return nil
	}
	if known := last.Get(); known.UID != record.UID || known.Delivery == "" || equality.Semantic.DeepEqual(known.Target, record.Spec.Target()) {
		return nil
	}
	return &move{state: last}
}

// refreshAfterEdit makes the run that follows any other edit read the record's kubeconfig and platform anew. The editor may
// have changed those too, and the watches that tell the Cache can be behind the record's.
func (s *scope) refreshAfterEdit() {
	if s.move != nil || s.record.Status.ObservedGeneration == s.record.Generation {
		return
	}
	if !isAdminCluster(s.record) {
		secret, _ := kubeconfigSecret(s.record)
		s.cache.refresh(secret)
	}
	if selected := s.record.Spec.Platform; selected != nil {
		s.cache.refresh(object.NewRef(gvr.Platform, "", selected.ObjectName()))
	}
}

// openState returns the record's current state. For a move it has the new target already. The former one is running, and so
// still cannot be deleted.
func (s *scope) openState(ctx context.Context) (*statestore.Store[state], error) {
	if s.move != nil {
		// The write is conditional, so it succeeds only on a state that is current, and otherwise reads it again.
		store := s.move.state.Resume(s.admin)
		err := store.Update(ctx, func(stored *state) {
			if stored.UID == s.record.UID && stored.Delivery != "" {
				stored.Target = s.stored.latest().Spec.Target()
			}
		})
		if !object.IsAbsent(err) {
			return store, err
		}
	}
	return statestore.Open[state](ctx, s.admin, stateName(keyOf(s.record)))
}
