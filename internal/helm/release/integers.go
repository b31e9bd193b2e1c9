package release

import (
	"context"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/helm/chart"
)

// Helm gives a template every number as a float, and a template prints the float 1000000 as 1e+06. So Slipway passes such a
// number as an integer, unless the chart renders only with the float, as one that calls `gt .Values.size 0.0` does.

// maxIntegerTries bounds the renders that look for the numbers that must stay floats.
const maxIntegerTries = 32

func isLargeInteger(value any) bool {
	f, ok := value.(float64)
	return ok && f == math.Trunc(f) && math.Abs(f) >= 1e6 && math.Abs(f) <= 1<<53
}

// largeIntegers returns the numbers that a template would print with an exponent, by path.
func largeIntegers(values map[string]any) map[string]int64 {
	found := map[string]int64{}
	replaceScalars(values, "", func(path string, value any) any {
		if isLargeInteger(value) {
			found[path] = int64(value.(float64))
		}
		return value
	})
	return found
}

// targetPath matches what Flux accepts as the targetPath of a valuesFrom entry.
var targetPath = regexp.MustCompile(`^([-\w./]|\\\.|\[\d{1,5}\])+$`)

// IntegersForFlux returns the large integers among a spec's own values, by targetPath. Flux passes a number as an integer
// only if it comes from a valuesFrom entry with a targetPath.
func IntegersForFlux(spec helmv2.HelmReleaseSpec) map[string]int64 {
	found := largeIntegers(helmv2.HelmRelease{Spec: spec}.GetValues())
	maps.DeleteFunc(found, func(path string, _ int64) bool { return len(path) > 250 || !targetPath.MatchString(path) })
	return found
}

// integerCandidates returns the paths of the values that the release's delivery can pass as integers.
func integerCandidates(t target, values map[string]any) []string {
	found := largeIntegers(values)
	if t.forFlux {
		own := IntegersForFlux(t.Spec)
		maps.DeleteFunc(found, func(path string, number int64) bool { return own[path] != number })
	}
	return slices.Sorted(maps.Keys(found))
}

// withIntegers returns a copy of values in which the numbers at these paths are integers.
func withIntegers(values map[string]any, paths []string) map[string]any {
	values = chart.CopyValues(values)
	replaceScalars(values, "", func(path string, value any) any {
		if isLargeInteger(value) && slices.Contains(paths, path) {
			return int64(value.(float64))
		}
		return value
	})
	return values
}

// renderWithIntegers renders a chart with as many of the candidates as integers as it accepts, and returns those.
func renderWithIntegers(ctx context.Context, c *helmchart.Chart, options chart.RenderOptions,
	candidates []string,
) (rendered chart.Rendered, integers []string, err error) {
	floats := options.Values
	render := func(paths []string) error {
		options.Values = withIntegers(floats, paths)
		result, err := chart.Render(ctx, c, options)
		if err == nil {
			rendered, integers = result, paths
		}
		return err
	}
	err = render(candidates)
	if err == nil || len(candidates) == 0 || len(candidates) > maxIntegerTries || errors.As(err, new(*bounded.LimitError)) || render(nil) != nil {
		return rendered, integers, err
	}
	for _, path := range candidates {
		_ = render(append(slices.Clone(integers), path))
	}
	return rendered, integers, ctx.Err()
}
