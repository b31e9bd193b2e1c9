package standin

import (
	"cmp"
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// chartKey names the HelmChart that a release refers to, or the one made from its chart template.
func chartKey(hr *helmv2.HelmRelease) client.ObjectKey {
	if ref := hr.Spec.ChartRef; ref != nil {
		return client.ObjectKey{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}
	}
	return client.ObjectKey{Namespace: hr.Spec.Chart.GetNamespace(hr.Namespace), Name: hr.GetHelmChartName()}
}

// releasesOf maps a HelmChart to the HelmReleases that refer to it.
func (s *standIn) releasesOf(ctx context.Context, helmChart client.Object) (requests []ctrl.Request) {
	var releases helmv2.HelmReleaseList
	if err := s.List(ctx, &releases); err != nil {
		return nil
	}
	for _, hr := range releases.Items {
		if chartKey(&hr) == client.ObjectKeyFromObject(helmChart) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&hr)})
		}
	}
	return requests
}

// syncChartTemplate creates or updates the HelmChart that spec.chart describes, and deletes the one that it described before.
func (s *standIn) syncChartTemplate(ctx context.Context, hr *helmv2.HelmRelease) error {
	key := chartKey(hr)
	wanted := hr.Spec.Chart != nil && hr.DeletionTimestamp.IsZero()
	if namespace, name := hr.Status.GetHelmChart(); name != "" && (!wanted || hr.Status.HelmChart != key.String()) {
		old := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		if err := s.Delete(ctx, old); client.IgnoreNotFound(err) != nil {
			return err
		}
		hr.Status.HelmChart = ""
	}
	if !wanted {
		return nil
	}
	template := hr.Spec.Chart
	helmChart := &sourcev1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := controllerutil.CreateOrPatch(ctx, s.Client, helmChart, func() error {
		spec := &helmChart.Spec
		spec.Chart, spec.Version, spec.ValuesFiles = template.Spec.Chart, template.Spec.Version, template.Spec.ValuesFiles
		spec.SourceRef = sourcev1.LocalHelmChartSourceReference{Kind: template.Spec.SourceRef.Kind, Name: template.Spec.SourceRef.Name}
		spec.Interval = template.GetInterval(hr.Spec.Interval)
		return nil
	})
	hr.Status.HelmChart = key.String()
	return err
}

func (s *standIn) checkDependencies(ctx context.Context, hr *helmv2.HelmRelease) error {
	for _, ref := range hr.Spec.DependsOn {
		key, dependency := client.ObjectKey{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}, &helmv2.HelmRelease{}
		if err := s.Get(ctx, key, dependency); err != nil {
			return fmt.Errorf("unable to get '%s' dependency: %w", key, err)
		}
		if dependency.Status.ObservedGeneration != dependency.Generation || !ready(dependency) {
			return fmt.Errorf("dependency '%s' is not ready", key)
		}
	}
	return nil
}

// readyChart returns a release's HelmChart once it has an artifact for its present spec.
func (s *standIn) readyChart(ctx context.Context, hr *helmv2.HelmRelease) (*sourcev1.HelmChart, error) {
	if ref := hr.Spec.ChartRef; ref != nil && ref.Kind != sourcev1.HelmChartKind {
		return nil, unsupportedSource(ref.Kind, sourcev1.HelmChartKind)
	}
	helmChart := &sourcev1.HelmChart{}
	if err := s.Get(ctx, chartKey(hr), helmChart); err != nil {
		return nil, fmt.Errorf("could not get Source object: %w", err)
	}
	if ready(helmChart) && helmChart.Status.Artifact != nil {
		return helmChart, nil
	}
	why := "latest generation of object has not been reconciled"
	if conditions.IsFalse(helmChart, fluxmeta.ReadyCondition) {
		why = conditions.GetMessage(helmChart, fluxmeta.ReadyCondition)
	}
	return nil, fmt.Errorf("HelmChart '%s' is not ready: %s", chartKey(hr), why)
}
