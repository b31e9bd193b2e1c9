package flux

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// MoveSources moves an owner's sources and their logins from Slipway's namespace to that of source-controller, which can
// read them already, and points the HelmReleases there. The charts stay the same, so Flux upgrades nothing. It can be run again
// after an interruption. A later Apply and Prune undo it.
func MoveSources(ctx context.Context, client *object.Client, ownerID string) error {
	d := &Delivery{client: client, options: Options{Owner: object.Owner{ID: ownerID}}}
	controllers, err := d.findControllers(ctx)
	i := slices.IndexFunc(controllers, func(o *unstructured.Unstructured) bool { return controllerIn(o) == sourceController })
	if err != nil || i < 0 {
		return err
	}
	namespace := controllers[i].GetNamespace()
	var originals []object.Ref
	for _, kind := range []schema.GroupVersionKind{gvr.Secret, repositoryKind, helmChartKind} {
		all, err := d.listOwned(ctx, kind, v1.SystemNamespace)
		if err != nil {
			return err
		}
		for _, o := range all {
			if o.GetDeletionTimestamp() != nil {
				continue
			}
			if _, err := client.Apply(ctx, copyTo(namespace, o), d.ownerWithoutAdopt()); err != nil {
				return err
			}
			originals = append(originals, object.RefOf(o))
		}
	}
	releases, err := d.listOwned(ctx, helmReleaseKind, "")
	if err != nil {
		return err
	}
	for _, hr := range releases {
		patch := map[string]any{"spec": map[string]any{"chartRef": map[string]any{"namespace": namespace}}}
		if _, err := client.Merge(ctx, object.RefOf(hr), patch); err != nil {
			return err
		}
	}
	for _, ref := range slices.Backward(originals) {
		if _, err := client.Delete(ctx, ref, d.ownerWithoutAdopt()); err != nil {
			return err
		}
	}
	return nil
}

// copyTo returns a manifest of a source or a Secret for another namespace.
func copyTo(namespace string, live *unstructured.Unstructured) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: maps.Clone(live.Object)}
	delete(manifest.Object, "metadata")
	delete(manifest.Object, "status")
	manifest.SetNamespace(namespace)
	manifest.SetName(live.GetName())
	manifest.SetLabels(live.GetLabels())
	return manifest
}
