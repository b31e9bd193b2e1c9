package release

import (
	"context"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"slipway.dev/slipway/internal/helm/chart"
)

// checkedRender is what Check has rendered for a release. It belongs to one run in one cluster, and is used at most once, so
// a key that the chart generates reaches no other cluster.
type checkedRender struct {
	input    string
	rendered chart.Rendered
	integers []string
}

// renderOnce is renderWithIntegers, but lets Apply take what Check has rendered, if the input is still the same and each of the
// chart's lookups still gives the same answer.
func renderOnce(ctx context.Context, req request, c *helmchart.Chart, options chart.RenderOptions) (chart.Rendered, []string, error) {
	candidates := integerCandidates(req.target, options.Values)
	if req.Chart.Digest == "" || req.standIn != nil {
		return renderWithIntegers(ctx, c, options, candidates)
	}
	release, input := req.Ref().String(), digestOf([]any{req.Chart.Digest, c.Values, options, candidates})
	if stored, found := req.cluster.renders.LoadAndDelete(release); found {
		if checked := stored.(checkedRender); checked.input == input && checked.rendered.SameLookups(options.Lookup) {
			return checked.rendered, checked.integers, nil
		}
	}
	rendered, integers, err := renderWithIntegers(ctx, c, options, candidates)
	if err == nil && req.cluster.checking {
		req.cluster.renders.Store(release, checkedRender{input: input, rendered: rendered, integers: integers})
	}
	return rendered, integers, err
}
