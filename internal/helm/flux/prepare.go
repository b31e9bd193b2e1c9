package flux

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
)

// prepare validates a release, resolves its chart, and returns it as Flux must run it. Bootstrap installs from the same
// result, so that Flux's first upgrade changes no object.
func (d *Delivery) prepare(ctx context.Context, r release.Release) (_ release.Release, err error) {
	if err := release.Validate(r.Spec); err != nil {
		return r, err
	}
	err = d.refuseIgnoredFields(ctx, r)
	if err == nil && (r.Chart.Digest == "" || r.Chart.Version == "") {
		r.Chart, err = d.forFlux.Charts().Resolve(ctx, r.Chart)
	}
	if err == nil {
		r, err = d.inlineValuesFiles(ctx, r)
	}
	if err != nil {
		return r, fmt.Errorf("release %s: %w", r.Ref(), err)
	}
	return withKeepPatch(r, d.options), nil
}

// prepareAndFind returns the results of prepare and findHelmRelease.
func (d *Delivery) prepareAndFind(ctx context.Context, given release.Release) (release.Release, *unstructured.Unstructured, error) {
	r, err := d.prepare(ctx, given)
	if err != nil {
		return r, nil, err
	}
	live, err := d.findHelmRelease(ctx, r.Ref())
	return r, live, err
}

// inlineValuesFiles moves the valuesFiles that follow values.yaml into spec.values. Given valuesFiles, Flux repacks the
// chart under another version, which restarts every pod that has the chart's version in a label.
func (d *Delivery) inlineValuesFiles(ctx context.Context, r release.Release) (release.Release, error) {
	files := r.Chart.ValuesFiles
	// spec.values overrides valuesFrom and the files must not, so a release with both keeps its files.
	if len(files) == 0 || path.Clean(files[0]) != "values.yaml" || len(files) > 1 && len(r.Spec.ValuesFrom) > 0 {
		return r, nil
	}
	r.Chart.ValuesFiles = nil
	if len(files) == 1 {
		return r, nil
	}
	c, err := d.forFlux.Charts().Load(ctx, r.Chart)
	if err != nil {
		return r, err
	}
	values, err := chart.MergeValuesFiles(c, files[1:])
	if err != nil {
		return r, fmt.Errorf("chart %s: %w", r.Chart, err)
	}
	raw, err := json.Marshal(loader.MergeMaps(values, helmv2.HelmRelease{Spec: r.Spec}.GetValues()))
	r.Spec.Values = &apiextensionsv1.JSON{Raw: raw}
	return r, err
}

// withKeepPatch adds Slipway's defaults, and a post-renderer that sets helm.sh/resource-policy: keep on the kinds that
// Flux must never delete.
func withKeepPatch(r release.Release, o Options) release.Release {
	r.Spec = release.WithDefaults(r.Spec)
	kinds := []string{"Namespace", "CustomResourceDefinition"}
	if !o.DeleteVolumes {
		kinds = append(kinds, "PersistentVolumeClaim", "PersistentVolume")
	}
	// Flux upgrades only when the chart's version, the values or the post-renderers change. The YAML comment makes it
	// upgrade too when the chart's digest or valuesFiles change under the same version.
	patch := "# chart content " + shortHash(r.Chart.Digest, strings.Join(r.Chart.ValuesFiles, "\n")) +
		"\napiVersion: v1\nkind: Any\nmetadata:\n  name: any\n  annotations:\n    helm.sh/resource-policy: keep\n"
	r.Spec.PostRenderers = append(r.Spec.PostRenderers, patchOf(kustomize.Selector{Kind: anyOf(kinds)}, patch))
	return r
}

func patchOf(target kustomize.Selector, patch string) helmv2.PostRenderer {
	return helmv2.PostRenderer{Kustomize: &helmv2.Kustomize{Patches: []kustomize.Patch{{Patch: patch, Target: &target}}}}
}
