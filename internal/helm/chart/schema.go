package chart

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"slipway.dev/slipway/internal/base/bounded"
)

var schemaTask = bounded.Define(tasks, func(call *bounded.Call, in chartAndValues) (bool, error) {
	c := in.Chart.chart()
	if err := chartutil.ProcessDependencies(c, in.Values); err != nil {
		return false, err
	}
	call.At(strings.Join(schemaFiles(c), " or "))
	_, err := util.ToRenderValues(c, in.Values, common.ReleaseOptions{}, nil)
	return true, err
})

// CheckValues checks values against the schemas of a chart and its enabled subcharts, as an install would.
func CheckValues(ctx context.Context, c *helmchart.Chart, values map[string]any) error {
	_, err := schemaTask.Run(ctx, c.Name(), chartAndValues{Chart: treeOf(c), Values: values})
	return err
}

var remoteReference = regexp.MustCompile(`"\$ref"\s*:\s*"https?:`)

// SchemaNeedsNetwork reports whether a schema of the chart or of a subchart refers to a URL, which Helm fetches.
func SchemaNeedsNetwork(c *helmchart.Chart) bool {
	return remoteReference.Match(c.Schema) || slices.ContainsFunc(c.Dependencies(), SchemaNeedsNetwork)
}
