package capi

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// Export returns the manifests of a running cluster, with the Cluster first: its infrastructure, its control plane, its workers and
// what those are made from. They have no field that a controller set. A cluster of a ClusterClass has only its Cluster.
func Export(ctx context.Context, admin *object.Client, namespace, name string) (contract.Set, error) {
	cluster, err := GetCluster(ctx, admin, namespace, name)
	if err != nil {
		return nil, err
	}
	live, err := readSnapshotOf(ctx, admin, cluster)
	if err != nil {
		return nil, err
	}
	objects := contract.Set{cluster}
	if !contract.HasTopology(cluster) {
		objects = slices.Concat(objects, live.Deployments, live.Pools).Where(func(o contract.Object) bool { return o.GetDeletionTimestamp() == nil })
	}
	for i := 0; i < len(objects) && !contract.HasTopology(cluster); i++ {
		for _, link := range append(readiness.PartsOf(objects[i]), contract.ControlPlane(objects[i])) {
			if link.Name == "" || objects.Find(link) != nil {
				continue
			}
			part, err := getPreferred(ctx, admin, resolve(namespace, link))
			if object.IsAbsent(err) {
				return nil, problem.New("%s refers to %s, which does not exist; restore it first", contract.LinkTo(objects[i]), link)
			} else if err != nil {
				return nil, err
			}
			objects = append(objects, part)
		}
	}
	if objects.Cluster() == nil {
		return nil, problem.New("%s is being deleted", object.RefOf(cluster))
	}
	controllers := controllersOf(objects)
	for i, o := range objects {
		objects[i] = manifestOf(o, controllers)
	}
	return objects, nil
}

// controllersOf returns the field managers that write the status of any of the objects, and that of ClusterClasses.
func controllersOf(objects contract.Set) []string {
	controllers := []string{readiness.TopologyManager}
	for _, o := range objects {
		for _, entry := range o.GetManagedFields() {
			if entry.Subresource == "status" && !strings.HasPrefix(entry.Manager, "kubectl") {
				controllers = append(controllers, entry.Manager)
			}
		}
	}
	return controllers
}

// transientFields are set by controllers, or for a while by people. After a move or a restore, no field manager shows that.
var transientFields = [][]string{
	{"spec", "paused"},
	{"spec", "providerID"},
	{"spec", "providerIDList"},
	{"spec", "joinConfiguration", "discovery", "bootstrapToken"},
	{"metadata", "annotations", contract.PausedAnnotation},
	{"metadata", "annotations", "machinedeployment.clusters.x-k8s.io/revision"},
}

// manifestOf returns what a person would have written to make a live object.
func manifestOf(live contract.Object, controllers []string) contract.Object {
	source := withoutOwnMetadata(withoutCopyAnnotations(live))
	o := &unstructured.Unstructured{Object: without(source.Object, "metadata", "status")}
	o.SetName(source.GetName())
	o.SetLabels(source.GetLabels())
	o.SetAnnotations(source.GetAnnotations())

	spec := fieldpath.MakePathOrDie("spec")
	// A tool that restores objects writes their status too, but unlike a controller it creates their spec.
	byControllers, byOthers := managed.Entries(live.GetManagedFields()).Split(func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(controllers, entry.Manager) && !managed.Entries{entry}.Fields().Has(spec)
	})
	others := byOthers.Fields()
	for path := range byControllers.Fields().All() {
		var keys []string
		for _, step := range path {
			if step.FieldName != nil {
				keys = append(keys, *step.FieldName)
			}
		}
		if len(keys) == len(path) && strings.Join(keys, ".") != "spec.replicas" && managed.Under(others, path).Empty() {
			unstructured.RemoveNestedField(o.Object, keys...)
		}
	}
	for _, keys := range transientFields {
		unstructured.RemoveNestedField(o.Object, keys...)
	}
	if contract.Bootstrap(o).Name != "" {
		unstructured.RemoveNestedField(o.Object, "spec", "template", "spec", "bootstrap", "dataSecretName")
	}
	return withoutOwnMetadata(o) // It also drops the labels and annotations if none are left.
}
