package platform

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"slipway.dev/slipway/internal/chart"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/release"
)

// lintCharts renders each of the folder's charts for each release of it.
func (p *Platform) lintCharts(ctx context.Context, bundles []*Bundle) error {
	var problems []error
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			if step.Release == nil || p.packed == nil || !p.isLocal(step.Release.Chart) {
				continue
			}
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := lintRelease(p.packed[step.Release.Chart.Name], step.Release); err != nil {
				problems = append(problems, problem.New("chart %s, as release %q: %v", step.Release.Chart.Name, step.Name, err))
			}
		}
	}
	return errors.Join(distinct(errors.Join(problems...), map[string]bool{})...)
}

func lintRelease(archive []byte, r *release.Release) error {
	c, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	if len(r.Chart.ValuesFiles) > 0 {
		if c.Values, err = chart.MergeValuesFiles(c, r.Chart.ValuesFiles); err != nil {
			return err
		}
	}
	if len(r.Spec.ValuesFrom) > 0 {
		// Only a cluster has the rest of its values.
		return nil
	}
	values := map[string]any{}
	if r.Spec.Values != nil {
		if err := json.Unmarshal(r.Spec.Values.Raw, &values); err != nil {
			return err
		}
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return err
	}
	options := common.ReleaseOptions{Name: r.Spec.ReleaseName, Namespace: r.Spec.TargetNamespace, Revision: 1, IsInstall: true}
	// A chart's schema may refer to URLs, and lint asks no one.
	const skipSchema = true
	data, err := util.ToRenderValuesWithSchemaValidation(c, values, options, common.DefaultCapabilities, skipSchema)
	if err != nil {
		return err
	}
	_, err = engine.Engine{LintMode: true}.Render(c, data)
	return err
}
