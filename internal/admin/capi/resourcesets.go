package capi

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/pkg/object"
)

// By default Cluster API applies a ClusterResourceSet's resources to a cluster once, so a rotated credential or a new version
// of an add-on would never arrive. The strategy Reconcile applies each change, but the strategy of a set is immutable.
const (
	reconcileStrategy = "Reconcile"
	// applyOnceAnnotation, with the value "true", makes a set keep the strategy that its template gives it.
	applyOnceAnnotation = "slipway.dev/apply-once"
)

func wantsReconcile(o contract.Object) bool {
	return o.GetKind() == "ClusterResourceSet" && o.GetAnnotations()[applyOnceAnnotation] != "true"
}

func copyWithStrategy(set contract.Object, strategy string) contract.Object {
	set = set.DeepCopy()
	_ = unstructured.SetNestedField(set.Object, strategy, "spec", "strategy") // The server refuses a spec that is no map.
	return set
}

// withStrategy gives a ClusterResourceSet the strategy Reconcile, unless it exists with another. It returns any other object as it is.
func (a applier) withStrategy(ctx context.Context, o contract.Object) (contract.Object, error) {
	if !wantsReconcile(o) {
		return o, nil
	}
	live, err := a.admin.Find(ctx, object.RefOf(o))
	switch current := contract.Text(live, "spec.strategy"); {
	case live == nil || current == reconcileStrategy:
		return copyWithStrategy(o, reconcileStrategy), err
	case contract.Field(o, "spec.strategy") != nil:
		return copyWithStrategy(o, current), nil
	}
	return o, nil
}

// recreateSets returns the diff, with each set that applies once marked to be made again if its resources change. Until then it is
// left alone, because the new set applies all of its resources over what the cluster has.
func recreateSets(d diff) diff {
	for i, set := range d.objects {
		change := d.changes[set]
		if !wantsReconcile(set) || contract.Text(set, "spec.strategy") == reconcileStrategy || change.Object == nil || change.Pending {
			continue
		}
		changes := func(o contract.Object) bool { return d.updates(o, "data") || d.updates(o, "binaryData") }
		if !slices.ContainsFunc(d.objects.Reach(set), changes) && !d.updates(set, "spec.resources") {
			continue
		}
		change = change.WithDiff(change.Object, copyWithStrategy(d.after(set), reconcileStrategy))
		change.Action = object.Update
		change.Note = "made again, so that the change to its resources reaches the cluster"
		d.objects[i] = copyWithStrategy(set, reconcileStrategy)
		d.changes[d.objects[i]], d.recreated = change, append(d.recreated, d.objects[i])
	}
	return d
}

// deleteSet deletes a ClusterResourceSet and waits until it is gone. Its Secrets and ConfigMaps, which it owns, stay, and so does
// everything in the workload cluster.
func (a applier) deleteSet(ctx context.Context, live contract.Object) error {
	options := metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationOrphan), Preconditions: &metav1.Preconditions{UID: new(live.GetUID())},
	}
	err := a.admin.Do(ctx, object.RefOf(live), func(ctx context.Context, sets dynamic.ResourceInterface) error {
		return sets.Delete(ctx, live.GetName(), options)
	})
	if object.IgnoreAbsent(err) != nil {
		return err
	}
	return a.admin.Wait(ctx, preferred(object.RefOf(live)), func(o contract.Object) (bool, string, error) {
		return o == nil || o.GetUID() != live.GetUID(), "is being deleted", nil
	})
}
