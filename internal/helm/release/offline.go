package release

import (
	"context"
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/chart"
)

// RenderInstall returns the objects and hooks of a first install, with no cluster. The caller's options give the values and
// what the templates may ask.
func (r Release) RenderInstall(
	ctx context.Context, c *helmchart.Chart, options chart.RenderOptions,
) (objects, hooks []*unstructured.Unstructured, _ error) {
	options.Release, options.PostRenderer = r.firstRevision(), postRenderer(target{Release: r})
	options.SkipSchema = options.SkipSchema || r.policy().GetInstall().DisableSchemaValidation
	rendered, _, err := renderWithIntegers(ctx, c, options, integerCandidates(target{Release: r}, options.Values))
	if err != nil {
		return nil, nil, err
	}
	crds, err := chart.CRDs(ctx, c, options.Values)
	if err != nil {
		return nil, nil, err
	}
	var objectTexts, hookTexts []string
	for _, crd := range crds {
		objectTexts = append(objectTexts, string(crd.File.Data))
	}
	for _, hook := range rendered.Hooks {
		hookTexts = append(hookTexts, hook.Manifest)
	}
	objects, err = decodeManifests(append(objectTexts, rendered.Manifest))
	if err != nil {
		return nil, nil, err
	}
	hooks, err = decodeManifests(hookTexts)
	return objects, hooks, err
}

func decodeManifests(texts []string) ([]*unstructured.Unstructured, error) {
	return ssautils.ReadObjects(strings.NewReader(strings.Join(texts, "\n---\n")))
}
