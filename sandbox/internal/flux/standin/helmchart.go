package standin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/internal/helm/chart"
)

func (s *standIn) reconcileHelmChart(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	helmChart := &sourcev1.HelmChart{}
	if live, err := s.getSource(ctx, req, helmChart); !live || helmChart.Spec.Suspend {
		return ctrl.Result{}, err
	}
	before, status := helmChart.DeepCopy(), &helmChart.Status
	status.LastHandledReconcileAt = requestedAt(helmChart)
	ref, err := s.pull(ctx, helmChart)
	if err != nil {
		markFetchFailed(helmChart, "ChartPullError", err.Error())
		return ctrl.Result{}, errors.Join(err, s.Status().Patch(ctx, helmChart, client.MergeFrom(before)))
	}
	file := ref.Name + "-" + ref.Version + ".tgz"
	status.ObservedGeneration, status.ObservedChartName = helmChart.Generation, ref.Name
	status.Artifact = artifact(status.Artifact, file, ref.Version, ref.Digest)
	markFetched(helmChart, sourcev1.ChartPullSucceededReason, fmt.Sprintf("pulled '%s' chart with version '%s'", ref.Name, ref.Version))
	return ctrl.Result{RequeueAfter: helmChart.GetRequeueAfter()}, s.Status().Patch(ctx, helmChart, client.MergeFrom(before))
}

// pull resolves a chart's version and downloads it into the Fetcher's cache, where loadArtifact finds it.
func (s *standIn) pull(ctx context.Context, helmChart *sourcev1.HelmChart) (chart.Ref, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	ref, err := s.chartRef(ctx, helmChart, helmChart.Spec.Version)
	if err != nil {
		return ref, err
	}
	return s.charts.Resolve(ctx, ref)
}

// loadArtifact returns the chart that a ready HelmChart's status.artifact describes.
func (s *standIn) loadArtifact(ctx context.Context, helmChart *sourcev1.HelmChart) (*helmchart.Chart, error) {
	ref, err := s.chartRef(ctx, helmChart, helmChart.Status.Artifact.Revision)
	if err != nil {
		return nil, err
	}
	ref.Digest = helmChart.Status.Artifact.Digest
	loaded, err := s.charts.Load(ctx, ref)
	if err == nil && len(ref.ValuesFiles) > 0 {
		// source-controller repacks a chart that has valuesFiles, with the HelmChart's generation as build metadata.
		version, _, _ := strings.Cut(loaded.Metadata.Version, "+")
		loaded.Metadata.Version = fmt.Sprintf("%s+%d", version, helmChart.Generation)
	}
	return loaded, err
}

func (s *standIn) chartRef(ctx context.Context, helmChart *sourcev1.HelmChart, version string) (chart.Ref, error) {
	spec, repository := helmChart.Spec, &sourcev1.HelmRepository{}
	if spec.SourceRef.Kind != sourcev1.HelmRepositoryKind {
		return chart.Ref{}, unsupportedSource(spec.SourceRef.Kind, sourcev1.HelmRepositoryKind)
	}
	if err := s.Get(ctx, client.ObjectKey{Namespace: helmChart.Namespace, Name: spec.SourceRef.Name}, repository); err != nil {
		return chart.Ref{}, fmt.Errorf("failed to get source: %w", err)
	}
	source, err := s.source(ctx, repository)
	return chart.Ref{Source: source, Name: spec.Chart, Version: version, ValuesFiles: spec.ValuesFiles}, err
}

func unsupportedSource(kind, supported string) error {
	return fmt.Errorf("the sandbox's stand-in for Flux cannot read a %s; use a %s, or Flux's own controllers", kind, supported)
}

// chartsOf maps a HelmRepository to the HelmCharts that refer to it.
func (s *standIn) chartsOf(ctx context.Context, repository client.Object) (requests []ctrl.Request) {
	var charts sourcev1.HelmChartList
	if err := s.List(ctx, &charts, client.InNamespace(repository.GetNamespace())); err != nil {
		return nil
	}
	for _, helmChart := range charts.Items {
		if helmChart.Spec.SourceRef.Name == repository.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&helmChart)})
		}
	}
	return requests
}
