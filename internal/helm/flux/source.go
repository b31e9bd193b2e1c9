package flux

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// sourceTimeout exceeds source-controller's own timeouts: one minute for an index, and one for a chart.
const sourceTimeout = 3 * time.Minute

// applySources applies a chart's HelmRepository and HelmChart, and returns when the HelmChart has an artifact. It comes
// before the HelmRelease, whose status would not show a failed fetch as a failure.
func (d *Delivery) applySources(ctx context.Context, ref chart.Ref) error {
	s := newSources(ref, d.options)
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	err := d.once(object.RefOf(s.repository).String(), func() error { return d.applyRepository(ctx, ref.Source, s) })
	if err == nil {
		err = d.once(object.RefOf(s.helmChart).String(), func() error { return d.applyChart(ctx, ref, s) })
	}
	if err != nil {
		return fmt.Errorf("chart %s: %w", ref, err)
	}
	return nil
}

func (d *Delivery) applyRepository(ctx context.Context, source chart.Source, s sources) error {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(gvr.Namespace)
	namespace.SetName(v1.SystemNamespace)
	if err := d.once(v1.SystemNamespace, func() error { return d.ensureNamespace(ctx, namespace) }); err != nil {
		return err
	}
	secretChanged := false
	for _, secret := range s.secrets {
		change, err := d.client.Apply(ctx, secret, d.ownerWithoutAdopt())
		if err != nil {
			return err
		}
		secretChanged = secretChanged || change.Action == object.Update
	}
	if _, err := d.findUnlessDeleted(ctx, object.RefOf(s.repository)); err != nil {
		return err
	}
	change, err := d.client.Apply(ctx, s.repository, d.ownerWithoutAdopt())
	if err != nil || source.IsOCI() { // Flux never reconciles an OCI HelmRepository.
		return err
	}
	switch {
	case change.Action == object.Create:
		return d.once("refresh "+change.Ref.String(), func() error { return d.client.Wait(ctx, change.Ref, repositoryReady("")) })
	case secretChanged || change.Action == object.Update:
		// Do not wait for the fetch: while a repository is down, only releases that need a new chart may fail.
		_, err = d.requestReconcile(ctx, change.Ref)
	}
	return err
}

func (d *Delivery) applyChart(ctx context.Context, ref chart.Ref, s sources) error {
	target := object.RefOf(s.helmChart)
	live, err := d.findUnlessDeleted(ctx, target)
	if err != nil {
		return err
	}
	if usable, _, _ := chartUsable("")(live); !usable {
		if err := d.beforeFetch(ctx, ref, object.RefOf(s.repository)); err != nil {
			return err
		}
	}
	change, err := d.client.Apply(ctx, s.helmChart, d.ownerWithoutAdopt())
	if err != nil {
		return err
	}
	usable, _, failure := chartUsable("")(change.Object)
	if usable {
		return d.checkArtifact(ctx, ref, change.Object)
	}
	token := ""
	if failure != nil {
		token, err = d.requestReconcile(ctx, target)
		if err != nil {
			return err
		}
	}
	if err := d.client.Wait(ctx, target, chartUsable(token)); err != nil {
		return err
	}
	live, err = d.client.Get(ctx, target)
	if err != nil {
		return err
	}
	return d.checkArtifact(ctx, ref, live)
}

// checkedAnnotation holds a HelmChart's status.artifact.digest once that artifact is known to be the locked chart.
const checkedAnnotation = "slipway.dev/checked-artifact"

// checkArtifact compares a HelmChart's artifact with the locked digest, since source-controller fetches again by version
// after each restart. It deletes a HelmChart that has other content, so that Flux cannot deploy it.
func (d *Delivery) checkArtifact(ctx context.Context, locked chart.Ref, helmChart *unstructured.Unstructured) error {
	fetched, _, _ := unstructured.NestedString(helmChart.Object, "status", "artifact", "digest")
	if fetched == locked.Digest || fetched == helmChart.GetAnnotations()[checkedAnnotation] {
		return nil
	}
	err := d.forFlux.Charts().CheckFetched(ctx, locked, fetched)
	// A repacked chart that was never checked is kept, because Flux may have fetched it before the repository changed.
	if problem.Is(err) && (len(locked.ValuesFiles) == 0 || helmChart.GetAnnotations()[checkedAnnotation] != "") {
		_, deleteErr := d.client.Delete(ctx, object.RefOf(helmChart), d.ownerWithoutAdopt())
		return errors.Join(err, deleteErr)
	}
	if err != nil {
		return err
	}
	return d.patchMetadata(ctx, object.RefOf(helmChart), map[string]any{"annotations": map[string]string{checkedAnnotation: fetched}})
}

// findUnlessDeleted returns a source, or nil if it is absent. If the source is being deleted, it waits until that is done.
func (d *Delivery) findUnlessDeleted(ctx context.Context, ref object.Ref) (*unstructured.Unstructured, error) {
	live, err := d.client.Find(ctx, ref)
	if live != nil && live.GetDeletionTimestamp() != nil {
		return nil, d.client.Wait(ctx, ref, object.Gone)
	}
	return live, err
}

// beforeFetch checks that the repository still serves the locked digest, which a HelmChart cannot name. It then has Flux
// fetch the repository's index again, so that the index lists the version.
func (d *Delivery) beforeFetch(ctx context.Context, locked chart.Ref, repository object.Ref) error {
	if err := d.forFlux.Charts().CheckServed(ctx, locked); err != nil {
		return err
	}
	if locked.Source.IsOCI() {
		return nil
	}
	return d.once("refresh "+repository.String(), func() error {
		token, err := d.requestReconcile(ctx, repository)
		if err != nil {
			return err
		}
		return d.client.Wait(ctx, repository, repositoryReady(token))
	})
}
