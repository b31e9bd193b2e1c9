package rollout

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// claimLease names the Lease that a rollout holds while it claims clusters, so that no two claim the same one.
const claimLease = "rollouts"

// Conflict names another rollout that has claimed some of a plan's clusters.
type Conflict struct {
	Rollout Key
	Message string
	// resourceVersion is that of the other Rollout when its State was read.
	resourceVersion string
}

// otherRollouts are the started rollouts that could share a cluster with a given one.
type otherRollouts []otherRollout

type otherRollout struct {
	*State
	resourceVersion string
}

// readOtherRollouts may leave out the clusters of a rollout that has released them all, unless its Sequence is above after.
func readOtherRollouts(ctx context.Context, admin *object.Client, self Key, after int64) (otherRollouts, error) {
	rollouts, err := admin.List(ctx, gvr.Rollout, "", "")
	if err != nil {
		return nil, err
	}
	var found otherRollouts
	for _, rollout := range rollouts {
		key := keyOf(rollout)
		if key == self || (Scope(key) != "" && Scope(self) != "" && Scope(key) != Scope(self)) {
			continue
		}
		store, err := openStore(ctx, admin, key)
		if err != nil {
			return nil, err
		}
		stored := store.header.Get()
		if !store.header.Found() || !stored.belongsTo(rollout) {
			continue
		}
		state := &stored.State
		if !stored.Released || stored.Changing > 0 || stored.Sequence > after {
			if state, err = store.load(ctx); err != nil {
				return nil, err
			}
		}
		found = append(found, otherRollout{State: state, resourceVersion: rollout.GetResourceVersion()})
	}
	return found, nil
}

func (all otherRollouts) nextSequence() (next int64) {
	for _, o := range all {
		next = max(next, o.Sequence)
	}
	return next + 1
}

// conflictWith returns the first rollout that still claims any of the clusters, or nil.
func (all otherRollouts) conflictWith(clusters []Cluster) *Conflict {
	wanted := map[Key]bool{}
	for i := range clusters {
		wanted[clusters[i].Key()] = true
	}
	for _, o := range all {
		var claimed []Key
		for i := range o.Clusters {
			if c := &o.Clusters[i]; wanted[c.Key()] && c.Stage != NoStage && (!o.Released || c.changing()) {
				claimed = append(claimed, c.Key())
			}
		}
		if len(claimed) > 0 {
			message := fmt.Sprintf("rollout %s holds %s; let it finish, or abort it", o.key(), ListKeys(claimed))
			return &Conflict{Rollout: o.key(), Message: message, resourceVersion: o.resourceVersion}
		}
	}
	return nil
}

// claimedAfter maps each cluster that a rollout later than s has claimed to that rollout.
func (all otherRollouts) claimedAfter(s *State) map[Key]Key {
	taken := map[Key]Key{}
	for _, o := range all {
		for i := range o.Clusters {
			// A rollout does not claim a cluster that was at its target from the start.
			if c := &o.Clusters[i]; o.Sequence > s.Sequence && c.Stage != NoStage {
				taken[c.Key()] = o.key()
			}
		}
	}
	return taken
}

// withClaimLease reads the other rollouts as readOtherRollouts does and calls claim, while none of them can claim a cluster.
func (r *Runner) withClaimLease(ctx context.Context, client *rolloutClient, after int64, claim func(context.Context, otherRollouts) error) error {
	held, err := lease.Acquire(ctx, client.admin, lease.Options{Name: claimLease, Holder: r.Holder, Duration: r.LeaseDuration})
	if err != nil {
		return err
	}
	defer held.Release()
	others, err := readOtherRollouts(held.Context(), client.admin, client.key, after)
	if err != nil {
		return err
	}
	return claim(held.Context(), others)
}

// waitOutConflict sets the phase to Pending, and waits until the other rollout has finished or this one is edited.
func waitOutConflict(ctx context.Context, client *rolloutClient, conflict *Conflict) error {
	if err := client.writePhase(ctx, v1.RolloutPending, conflict.Message); err != nil {
		return err
	}
	return client.admin.WaitAll(ctx, gvr.Rollout, "", "", func(all []*unstructured.Unstructured) (bool, string, error) {
		unedited, conflicts := false, false
		for _, o := range all {
			phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
			unedited = unedited || (o.GetUID() == client.rollout.UID && o.GetGeneration() == client.rollout.Generation)
			if keyOf(o) == conflict.Rollout {
				conflicts = o.GetResourceVersion() == conflict.resourceVersion || !v1.RolloutPhase(phase).Finished()
			}
		}
		return !unedited || !conflicts, conflict.Message, nil
	})
}
