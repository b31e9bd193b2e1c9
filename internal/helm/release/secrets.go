package release

import (
	"context"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/pkg/object"
)

// RenderWithStandIns returns a release's objects, with stand-ins for the Secrets that it reads by valuesFrom or lookup.
// The caller must already have replaced the secrets in want.Spec.
func (e *Engine) RenderWithStandIns(ctx context.Context, want Release, style secretdiff.Style) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	err := e.with(ctx, e.cached, want, func(t target) error {
		t.standIn, t.Spec.Upgrade.PreserveValues = &style, false
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		next, err := renderChange(ctx, req)
		if err != nil {
			return err
		}
		crds, err := chartCRDs(object.WithReporter(ctx, nil), req, helmv2.CreateReplace)
		objects = slices.Concat(crds, next.wanted)
		return err
	})
	return objects, err
}

// guardLookup marks the step as sensitive when its chart looks up a Secret. If standIn is set, it replaces the Secret's data.
func guardLookup(ctx context.Context, standIn *secretdiff.Style, find chart.LookupFunc) chart.LookupFunc {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		answer, err := find(apiVersion, kind, namespace, name)
		if apiVersion == "v1" && kind == "Secret" && len(answer) > 0 {
			redact.MarkSensitive(ctx)
			if standIn != nil {
				standIn.Lookup(answer)
			}
		}
		return answer, err
	}
}

var secretLookup = regexp.MustCompile(`lookup\s+"v1"\s+"Secret"`)

// markSensitiveIfChartReadsSecrets does guardLookup's job for a revision that an earlier run rendered.
func markSensitiveIfChartReadsSecrets(ctx context.Context, revision *helmrelease.Release) {
	if slices.ContainsFunc(revision.Chart.Templates, func(file *common.File) bool { return secretLookup.Match(file.Data) }) {
		redact.MarkSensitive(ctx)
	}
}

// markSensitiveIfSubchartsReadSecrets is for reports of drift, which quote the stored manifest and render nothing. Helm
// stores no subcharts, so if the chart cannot be loaded, its subcharts are assumed to read a Secret.
func markSensitiveIfSubchartsReadSecrets(ctx context.Context, t target, last *helmrelease.Release) {
	var texts []string
	if t.Chart.Name != "" {
		texts = chartTexts(ctx, t.options.Charts, t.Chart)
	}
	if slices.ContainsFunc(texts, secretLookup.MatchString) || texts == nil && len(last.Chart.Metadata.Dependencies) > 0 {
		redact.MarkSensitive(ctx)
	}
}

// chartTexts returns the names and contents of a chart's files, or nothing if it cannot be loaded.
func chartTexts(ctx context.Context, charts *chart.Fetcher, ref chart.Ref) []string {
	// Package redact may call this to build an error message after ctx has ended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bestEffortTimeout)
	defer cancel()
	c, err := charts.Load(ctx, ref)
	if err != nil {
		return nil
	}
	return textsOf(c)
}

func textsOf(c *helmchart.Chart) (texts []string) {
	for _, file := range c.Raw {
		texts = append(texts, file.Name, string(file.Data))
	}
	for _, sub := range c.Dependencies() {
		texts = append(texts, textsOf(sub)...)
	}
	return texts
}
