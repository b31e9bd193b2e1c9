package workload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
)

// moveToSite makes a bundle use the record's site. A release's images are known only once its chart is rendered, so
// release.Engine.AtSite redirects those.
func moveToSite(ctx context.Context, in Input, bundle *platform.Bundle) error {
	s := in.Record.Spec.EffectiveSite()
	if s == nil {
		return nil
	}
	for _, b := range append(slices.Collect(maps.Values(bundle.StandIns)), bundle) {
		site.Redirect(s, b.Manifests()...)
		for _, step := range b.Steps {
			if step.Release == nil {
				continue
			}
			var err error
			if step.Release.Chart.Source, err = in.sourceAtSite(ctx, step.Release.Chart.Source); err != nil {
				return err
			}
		}
	}
	return nil
}

// mirrorsCharts reports whether the record takes its charts from a mirror, and so needs no login of their own sources.
func (in Input) mirrorsCharts() bool {
	s := in.Record.Spec.EffectiveSite()
	return s != nil && s.Mirror != "" && !s.ImagesOnly
}

// sourceAtSite returns a chart source as the record's site reaches it. The source's own login never goes to a mirror.
func (in Input) sourceAtSite(ctx context.Context, source chart.Source) (chart.Source, error) {
	s := in.Record.Spec.EffectiveSite()
	if !in.mirrorsCharts() {
		if s != nil && s.CA != "" {
			source.CA = strings.TrimSpace(source.CA + "\n" + s.CA)
		}
		return source, nil
	}
	mirrored := chart.Source{
		Name: source.Name, URL: "oci://" + site.Repository(s.Mirror, source.Location()), PlainHTTP: s.PlainHTTP, CA: s.CA, Repacked: !source.IsOCI(),
	}
	for _, pull := range in.Record.Spec.ImagePullSecrets {
		if in.ReadSecret == nil || mirrored.Password != "" {
			break
		}
		secret, err := in.ReadSecret(ctx, pull.Name)
		if err != nil {
			return mirrored, err
		}
		// A pull secret may be for another registry, and package pullsecret reports one that is damaged.
		_ = platform.ReadDockerLogin(secret.Data[corev1.DockerConfigJsonKey], &mirrored)
	}
	return mirrored, nil
}

// moveFluxToSite gives Flux's controllers the site's mirror and proxy, and the pull secrets that the mirror may need.
func moveFluxToSite(in Input, manifests []*unstructured.Unstructured) (err error) {
	s := in.Record.Spec.EffectiveSite()
	site.Redirect(s, manifests...)
	for _, o := range manifests {
		if s == nil || o.GroupVersionKind() != gvr.Deployment {
			continue
		}
		pod, _, _ := unstructured.NestedMap(o.Object, "spec", "template", "spec")
		containers, _ := pod["containers"].([]any)
		for _, variable := range site.ProxyEnv(s) {
			entry, convertErr := runtime.DefaultUnstructuredConverter.ToUnstructured(&variable)
			err = errors.Join(err, convertErr)
			for _, container := range containers {
				setByName(container.(map[string]any), "env", entry)
			}
		}
		for _, pull := range in.Record.Spec.ImagePullSecrets {
			if s.Mirror != "" {
				setByName(pod, "imagePullSecrets", map[string]any{"name": pull.Name})
			}
		}
		err = errors.Join(err, unstructured.SetNestedMap(o.Object, pod, "spec", "template", "spec"))
	}
	return err
}

// setByName puts an entry at the end of a list, in place of any with its name.
func setByName(parent map[string]any, list string, entry map[string]any) {
	entries, _ := parent[list].([]any)
	parent[list] = append(slices.DeleteFunc(entries, func(other any) bool { return other.(map[string]any)["name"] == entry["name"] }), entry)
}
