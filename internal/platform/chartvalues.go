package platform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
)

// CheckChartValues fetches the charts that the samples use, and checks each release's values against its chart's schema.
// It returns a sentence for each source that does not answer, whose charts stay unchecked. Call it after Lint has passed.
func (p *Platform) CheckChartValues(ctx context.Context, o PublishOptions) (unchecked []string, _ error) {
	sources, err := p.redirect(PublishOptions{Mirrors: o.Mirrors, PlainHTTP: o.PlainHTTP})
	if err != nil {
		return nil, err
	}
	bundles, _, _ := p.renderSamples(ctx) // Lint has reported the errors.
	var problems []error
	down, seen := map[string]bool{}, map[string]bool{}
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			r := step.Release
			// With valuesFrom, the rest of the release's values are in a cluster.
			if r == nil || len(r.Spec.ValuesFrom) > 0 || skipsSchema(r) || down[r.Chart.Source.Name] {
				continue
			}
			input := fmt.Sprint(step.Name, lockKey(r.Chart), r.Chart.ValuesFiles, r.Spec.Values)
			if seen[input] {
				continue
			}
			seen[input] = true
			c, err := p.loadChart(ctx, o, sources, r.Chart)
			if err != nil && !problem.Is(err) {
				down[r.Chart.Source.Name] = true
				unchecked = append(unchecked, fmt.Sprintf("the values for the charts of source %q are not checked: %v", r.Chart.Source.Name, err))
				continue
			}
			if err == nil {
				err = checkReleaseValues(ctx, c, r)
			}
			if err != nil {
				problems = append(problems, problem.New("bundles/%s.yaml: release %q: %v", bundle.Name, step.Name, err))
			}
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return unchecked, errors.Join(distinct(problems...)...)
}

// loadChart returns one of the folder's charts or a source's, with its ValuesFiles applied.
func (p *Platform) loadChart(ctx context.Context, o PublishOptions, sources []source, ref chart.Ref) (_ *helmchart.Chart, err error) {
	if p.isLocal(ref) {
		return parseLocalChart(ctx, p.packed[ref.Name], ref)
	}
	ref, _ = p.lockFile.apply(ref)
	if ref.Source, err = o.withLogin(sources, ref.Source.Name); err != nil {
		return nil, err
	}
	return o.Charts.Load(ctx, ref)
}

func parseLocalChart(ctx context.Context, archive []byte, ref chart.Ref) (*helmchart.Chart, error) {
	c, err := chart.Parse(ctx, archive)
	if err == nil && len(ref.ValuesFiles) > 0 {
		c.Values, err = chart.MergeValuesFiles(c, ref.ValuesFiles)
	}
	return c, err
}

func checkReleaseValues(ctx context.Context, c *helmchart.Chart, r *release.Release) error {
	values, err := inlineValues(r)
	if err != nil {
		return err
	}
	return chart.CheckValues(ctx, c, values)
}

func inlineValues(r *release.Release) (map[string]any, error) {
	values := map[string]any{}
	if r.Spec.Values == nil {
		return values, nil
	}
	err := json.Unmarshal(r.Spec.Values.Raw, &values)
	return values, err
}

func skipsSchema(r *release.Release) bool {
	return r.Spec.Install != nil && r.Spec.Install.DisableSchemaValidation
}
