package driver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// PlanPruning adds to a plan the records, channels and rollouts that Flux or Argo CD would delete, because they have left a
// repository. given names every object in the repository, its Namespaces too.
//
// The repository may be only a part of what its sync applies. So objects in other namespaces get a warning, and are no change.
func (d *Driver) PlanPruning(ctx context.Context, plan *SetPlan, given []object.Ref) error {
	inRepository, namespaces := sets.New(given...), sets.New[string]()
	for _, ref := range given {
		if namespaces.Insert(ref.Namespace); ref.GroupVersionKind() == gvr.Namespace {
			namespaces.Insert(ref.Name)
		}
	}
	stored, err := d.listReadable(ctx, sets.List(namespaces.Delete("")))
	if err != nil {
		return err
	}
	syncs := sets.New[string]()
	for _, o := range stored {
		if sync := syncOf(o); sync != "" && inRepository.Has(object.RefOf(o)) {
			syncs.Insert(sync)
		}
	}
	var elsewhere []string
	for _, o := range stored {
		switch ref, sync := object.RefOf(o), syncOf(o); {
		case sync == "" || inRepository.Has(ref) || o.GetDeletionTimestamp() != nil:
		case namespaces.Has(ref.Namespace) && (syncs.Has(sync) || syncs.Len() == 0):
			note := fmt.Sprintf("it is not in the files, and %s syncs it%s", sync, pruningEffect(o))
			plan.Objects = append(plan.Objects, object.Change{Ref: ref, Action: object.Delete, Note: note})
		case syncs.Has(sync):
			elsewhere = append(elsewhere, ref.String())
		}
	}
	if len(elsewhere) > 0 {
		plan.Warnings = append(plan.Warnings, "if these are all of the sync's files, it also deletes "+graph.Some(elsewhere))
	}
	return nil
}

// listReadable returns the records, channels and rollouts of all namespaces or else of the given ones, as the user's rights allow.
func (d *Driver) listReadable(ctx context.Context, namespaces []string) (all []*unstructured.Unstructured, _ error) {
	for _, kind := range []schema.GroupVersionKind{gvr.WorkloadCluster, gvr.Channel, gvr.Rollout} {
		for _, namespace := range slices.Concat([]string{""}, namespaces) {
			found, err := d.admin.List(ctx, kind, namespace, "")
			if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
			if all = append(all, found...); err == nil && namespace == "" {
				break
			}
		}
	}
	return all, nil
}

// syncOf names the Flux Kustomization or Argo CD Application that applies an object, or returns "".
func syncOf(o *unstructured.Unstructured) string {
	labels := o.GetLabels()
	application, _, _ := strings.Cut(o.GetAnnotations()[argoTrackingID], ":")
	switch {
	case len(syncEntries(o)) == 0:
		return ""
	case labels[fluxName] != "":
		return "Kustomization " + labels[fluxNamespace] + "/" + labels[fluxName]
	case application != "":
		return "Application " + application
	case labels[argoInstance] != "":
		return "Application " + labels[argoInstance]
	}
	return ""
}

func pruningEffect(o *unstructured.Unstructured) string {
	if o.GroupVersionKind() != gvr.WorkloadCluster {
		return ""
	}
	policy, _, _ := unstructured.NestedString(o.Object, "spec", "deletionPolicy")
	_, existing := mapAt(o.Object, "spec")["existing"]
	switch {
	case existing || v1.DeletionPolicy(policy) == v1.DeletionOrphan:
		return "; its cluster keeps running"
	case v1.DeletionPolicy(policy) == v1.DeletionDelete:
		return "; its cluster is destroyed"
	}
	return "; its deletionPolicy is Protect, so the sync will fail"
}
