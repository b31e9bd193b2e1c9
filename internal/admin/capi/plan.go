package capi

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/pkg/object"
)

// Plan is what Apply and Finish would do.
type Plan struct {
	// Changes lists the objects that would be written or deleted.
	Changes []object.Change
	// Pools lists the groups of machines that would change, the control plane first.
	Pools []PoolChange
	// Warnings are about input that was accepted and may not do what its author meant.
	Warnings []string
}

// makePlan describes a diff for people, with secrets masked, and adds the stored objects that Finish would prune.
func makePlan(ctx context.Context, a applier, d diff, state State) (Plan, error) {
	plan := Plan{Warnings: slices.Concat(a.desired.Warnings, d.warnings)}
	for _, o := range d.objects {
		change := d.changes[o]
		if !change.Writes() {
			continue
		}
		// The core group's kinds have no conversion annotation, and Client.Diff has masked a Secret's data already.
		mayBeConverted := change.Action == object.Update && o.GroupVersionKind().Group != ""
		if mayBeConverted || render.HasSecretFields(o) || render.HasSecretFields(change.Object) {
			before, after := render.HideSecretFields(withoutCopyAnnotations(change.Object), withoutCopyAnnotations(d.after(o)))
			if before != nil && len(object.Owners(before)) == 0 {
				before, after = withoutOwnMetadata(before), withoutOwnMetadata(after)
			}
			change.Diff = object.DiffObjects(before, after)
		}
		if a.desired.Unmatched.Find(contract.LinkTo(o)) != nil {
			change = secretdiff.NewMasker(a.desired.Words).Mask(change)
		}
		plan.Changes = append(plan.Changes, change)
	}

	groups := groupChanges(d)
	stale := except(state.Objects, refsOf(d.objects))
	for _, ref := range except(stale, revisionHistory(d.live, stale)) {
		live, err := a.admin.Find(ctx, ref)
		if err != nil {
			return plan, err
		}
		if live == nil || !object.OwnedBy(live, a.owner.ID) {
			continue
		}
		change := object.Change{Ref: ref, Action: object.Delete, Object: live}
		switch {
		case isKept(ref):
			change.Action, change.Note = object.Keep, "it may hold what others made"
		case contract.IsTemplate(ref.GroupVersionKind().GroupKind()):
			change.Note = "once no machine uses it"
		case contract.IsWorker(live):
			groups = append(groups, groupChange{name: render.WorkerName(live), before: replicas(live), removed: true})
		}
		plan.Changes = append(plan.Changes, change)
	}
	for _, group := range groups {
		if pool := group.describe(); pool.Summary != "" {
			plan.Pools = append(plan.Pools, pool)
		}
	}
	return plan, nil
}

// withoutCopyAnnotations drops the annotations in which Cluster API's conversion and kubectl keep a copy of the whole
// object, with its secrets and status.
func withoutCopyAnnotations(o contract.Object) contract.Object {
	o = o.DeepCopy()
	if o != nil {
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "cluster.x-k8s.io/conversion-data")
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	return o
}

// withoutOwnMetadata drops the labels and annotations that Slipway keeps for itself, which every adoption adds.
func withoutOwnMetadata(o contract.Object) contract.Object {
	theirs := func(all map[string]string) map[string]string {
		maps.DeleteFunc(all, func(key, _ string) bool { return strings.Contains(key, "slipway.dev/") })
		if len(all) == 0 {
			return nil
		}
		return all
	}
	o = o.DeepCopy()
	o.SetLabels(theirs(o.GetLabels()))
	o.SetAnnotations(theirs(o.GetAnnotations()))
	return o
}
