package flux

import (
	"context"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// suspendTimeout is how long suspend waits for helm-controller to end the action that it is running.
const suspendTimeout = 30 * time.Second

// Hold suspends a release's HelmRelease, so that the helm CLI can change the release. The next Apply resumes it.
func (d *Delivery) Hold(ctx context.Context, ref release.Ref) error {
	live, err := d.client.Find(ctx, helmReleaseRef(ref))
	if err != nil || !d.manages(live, ref) {
		return err
	}
	if err := d.suspend(ctx, object.RefOf(live)); err != nil {
		return err
	}
	return d.forFlux.HandToCLI(ctx, ref)
}

// Remove deletes a release's HelmRelease and uninstalls the release itself, so it works while Flux is down.
func (d *Delivery) Remove(ctx context.Context, ref release.Ref) error {
	if err := d.Detach(ctx, ref); err != nil {
		return err
	}
	return d.forFlux.Remove(ctx, ref)
}

// Forget deletes a release's HelmReleases and its history, and leaves its objects in the cluster.
func (d *Delivery) Forget(ctx context.Context, ref release.Ref) error {
	if err := d.detachAllOf(ctx, ref); err != nil {
		return err
	}
	return d.forFlux.Forget(ctx, ref)
}

// detachAllOf detaches each of the owner's HelmReleases that targets the release, whatever its name.
func (d *Delivery) detachAllOf(ctx context.Context, ref release.Ref) error {
	running, err := d.helmReleasesOf(ctx, ref)
	for i := 0; i < len(running) && err == nil; i++ {
		err = d.detach(ctx, running[i])
	}
	return err
}

func (d *Delivery) helmReleasesOf(ctx context.Context, ref release.Ref) ([]*unstructured.Unstructured, error) {
	all, err := d.listOwned(ctx, helmReleaseKind, ref.Namespace)
	return slices.DeleteFunc(all, func(hr *unstructured.Unstructured) bool { return !targets(hr, ref) }), err
}

// listOwned returns the owner's objects of a kind that have deliveryLabel.
func (d *Delivery) listOwned(ctx context.Context, kind schema.GroupVersionKind, namespace string) ([]*unstructured.Unstructured, error) {
	all, err := d.client.List(ctx, kind, namespace, deliveryLabel)
	return slices.DeleteFunc(all, func(o *unstructured.Unstructured) bool { return !d.owns(o) }), object.IgnoreAbsent(err)
}

// Detach deletes a release's HelmRelease. The release stays installed, and labelled as the owner's.
func (d *Delivery) Detach(ctx context.Context, ref release.Ref) error {
	live, err := d.client.Find(ctx, helmReleaseRef(ref))
	if err != nil || !d.manages(live, ref) {
		return err
	}
	return d.detach(ctx, live)
}

func (d *Delivery) detach(ctx context.Context, live *unstructured.Unstructured) error {
	if err := d.suspend(ctx, object.RefOf(live)); err != nil {
		return err
	}
	var hr helmv2.HelmRelease
	if err := object.Into(live, &hr); err != nil {
		return err
	}
	// If Flux installed the release and it never became Ready, it has no owner label yet.
	if err := d.forFlux.MarkOwned(ctx, release.Release{Name: hr.Name, Spec: hr.Spec}); err != nil {
		return err
	}
	return release.Retire(ctx, d.client, live)
}

// suspend sets spec.suspend. If Flux is available and may be running an action, it waits up to suspendTimeout for Flux to
// observe the new generation.
func (d *Delivery) suspend(ctx context.Context, ref object.Ref) error {
	live, err := d.client.Find(ctx, ref)
	if err != nil || live == nil {
		return err
	}
	before, err := statusOf(live)
	if err != nil {
		return err
	}
	if !suspended(live) {
		if _, err := d.client.Merge(ctx, ref, map[string]any{"spec": map[string]any{"suspend": true}}); err != nil {
			return err
		}
	}
	if before.observed() && (suspended(live) || !before.isTrue(fluxmeta.ReconcilingCondition)) {
		return nil
	}
	if controllers, err := d.availableControllers(ctx); len(controllers) == 0 {
		return err
	}
	waitCtx, cancel := context.WithTimeout(ctx, suspendTimeout)
	defer cancel()
	err = d.client.Wait(waitCtx, ref, func(o *unstructured.Unstructured) (bool, string, error) {
		now, err := statusOf(o)
		return err != nil || now.observed(), "Flux is still at work on it", nil
	})
	if waitCtx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Prune deletes the owner's sources and Secrets that no HelmRelease refers to, even a suspended one. It keeps the
// HelmRepositories of the releases in keep.
func (d *Delivery) Prune(ctx context.Context, keep []release.Release) error {
	used := map[object.Ref]bool{}
	for _, r := range keep {
		used[object.NewRef(repositoryKind, v1.SystemNamespace, repositoryName(r.Chart.Source, d.options.Owner))] = true
	}
	// Each kind refers only to the kinds after it, so one pass finds every reference.
	for _, kind := range []schema.GroupVersionKind{helmReleaseKind, helmChartKind, repositoryKind, gvr.Secret} {
		all, err := d.client.List(ctx, kind, "", deliveryLabel)
		if err != nil && !object.IsAbsent(err) {
			return err
		}
		for _, o := range all {
			if kind == helmReleaseKind || used[object.RefOf(o)] || !d.owns(o) {
				for _, ref := range referencesOf(o) {
					used[ref] = true
				}
			} else if _, err := d.client.Delete(ctx, object.RefOf(o), d.ownerWithoutAdopt()); err != nil {
				return err
			}
		}
	}
	return nil
}

func referencesOf(o *unstructured.Unstructured) []object.Ref {
	named := func(kind schema.GroupVersionKind, namespace, field string) object.Ref {
		name, _, _ := unstructured.NestedString(o.Object, "spec", field, "name")
		return object.NewRef(kind, namespace, name)
	}
	chartNamespace, _, _ := unstructured.NestedString(o.Object, "spec", "chartRef", "namespace")
	refs := []object.Ref{
		named(helmChartKind, chartNamespace, "chartRef"),
		named(repositoryKind, o.GetNamespace(), "sourceRef"),
		named(gvr.Secret, o.GetNamespace(), "secretRef"),
		named(gvr.Secret, o.GetNamespace(), "certSecretRef"),
	}
	valuesFrom, _, _ := unstructured.NestedSlice(o.Object, "spec", "valuesFrom")
	for _, item := range valuesFrom {
		from, _ := item.(map[string]any)
		name, _ := from["name"].(string)
		refs = append(refs, object.NewRef(gvr.Secret, o.GetNamespace(), name))
	}
	return refs
}
