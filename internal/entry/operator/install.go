package operator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/charts"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

// Manifests renders the Helm chart with the given values. It leaves out the CRDs and policies that "slipway init" installs.
func Manifests(values map[string]any) ([]*unstructured.Unstructured, error) {
	chart, err := charts.Slipway()
	if err != nil {
		return nil, err
	}
	merged := map[string]any{}
	maps.Copy(merged, values)
	merged["installBase"] = false
	release := common.ReleaseOptions{Name: "slipway", Namespace: v1.SystemNamespace}
	scope, err := util.ToRenderValues(chart, merged, release, common.DefaultCapabilities)
	if err != nil {
		return nil, problem.New("the operator's settings: %v", err)
	}
	files, err := engine.Render(chart, scope)
	if err != nil {
		return nil, problem.New("the operator's settings: %v", err)
	}
	var all []*unstructured.Unstructured
	// Sorting by file name puts the Deployments after the RBAC objects that they need.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !strings.HasSuffix(name, ".yaml") {
			continue
		}
		objects, err := templates.Objects(name, files[name])
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// Install applies Manifests after a dry run of them all, and does not wait for the pods. It refuses to change an operator
// that Helm installed.
func Install(ctx context.Context, admin *object.Client, objects []*unstructured.Unstructured) error {
	var problems []error
	for _, o := range objects {
		_, err := admin.Diff(ctx, o, installerOf(o))
		if _, foreign := errors.AsType[*object.ForeignError](err); foreign {
			return problem.New("%s was not made by \"slipway init\"; if Helm installed the operator, upgrade it with Helm", object.RefOf(o))
		}
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	for _, o := range objects {
		if _, err := admin.Apply(ctx, o, installerOf(o)); err != nil {
			return err
		}
	}
	return nil
}

// installerOf takes over the objects for Rancher, which kubectl may have applied.
func installerOf(o *unstructured.Unstructured) object.Owner {
	return object.Owner{ID: "slipway", Adopt: o.GetLabels()["app.kubernetes.io/component"] == "rancher"}
}
