package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

const (
	sourcesYAML = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts}
spec: {type: oci, url: %q, insecure: true, interval: 1h}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmChart
metadata: {name: chart}
spec: {chart: %s, version: "*", interval: 1h, sourceRef: {kind: HelmRepository, name: charts}}
`
	helmReleaseYAML = `---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %s}
spec: {interval: 1h, chartRef: {kind: HelmChart, name: chart}, dependsOn: [%s]}
`
	// A controller puts its finalizer on a suspended object, and does nothing else with it.
	probesYAML = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmChart
metadata: {name: probe, namespace: default}
spec: {suspend: true, chart: none, interval: 1h, sourceRef: {kind: HelmRepository, name: none}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: probe, namespace: default}
spec: {suspend: true, interval: 1h, chartRef: {kind: HelmChart, name: probe}}
`
)

// fluxAlone writes all HelmReleases at once, and leaves their order to Flux. They share one HelmChart, which is the
// least work for source-controller.
func fluxAlone(helmControllerArgs ...string) func(context.Context, *sampleRun) (timed, error) {
	return func(ctx context.Context, t *sampleRun) (timed, error) {
		if err := t.installFlux(ctx, helmControllerArgs); err != nil {
			return nil, err
		}
		objects, err := templates.Objects("flux", fmt.Sprintf(sourcesYAML, t.registry(), smallChart)+helmReleases(t.workload.releases))
		if err != nil {
			return nil, err
		}
		resources, err := t.resourcesOf(objects)
		if err != nil {
			return nil, err
		}
		client, err := dynamic.NewForConfig(t.cluster.Config)
		return func(ctx context.Context) (usage, error) {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			awaitChart := watchReady(ctx, client, resources[sourcev1.HelmChartKind], isReady)
			awaitRelease := watchReady(ctx, client, resources[helmv2.HelmReleaseKind], isReady)
			for _, o := range objects {
				_, err := client.Resource(resources[o.GetKind()]).Namespace(namespace).Create(ctx, o, metav1.CreateOptions{})
				// A HelmRelease that found no chart would wait for its requeue.
				if err == nil && o.GetKind() == sourcev1.HelmChartKind {
					err = awaitChart(o.GetName())
				}
				if err != nil {
					return usage{}, err
				}
			}
			return usage{}, inSequence(ctx, t.workload.releases, func(_ context.Context, r release) error { return awaitRelease(r.Name) })
		}, err
	}
}

// helmReleases lists dependencies before their dependants.
func helmReleases(releases []release) string {
	var text strings.Builder
	_ = inSequence(context.Background(), releases, func(_ context.Context, r release) error {
		var after []string
		for _, name := range r.DependsOn {
			after = append(after, "{name: "+name+"}")
		}
		fmt.Fprintf(&text, helmReleaseYAML, r.Name, strings.Join(after, ", "))
		return nil
	})
	return text.String()
}

func isReady(o *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == "Ready" && condition["status"] == "True"
	})
}

// slipwayTuning matches the arguments by which Slipway's Flux differs from Flux's defaults.
var slipwayTuning = regexp.MustCompile(`(?m)^ *- --(concurrent|requeue-dependency|feature-gates)=.*\n`)

func (t *sampleRun) installFlux(ctx context.Context, helmControllerArgs []string) error {
	manifests, err := flux.Manifests(flux.Settings{})
	if err != nil {
		return err
	}
	objects, err := templates.Objects("flux", slipwayTuning.ReplaceAllString(manifests, ""))
	if err != nil {
		return err
	}
	// The sandbox starts the controllers once their Deployments are available, and by then the CRDs must be served.
	var deployments, others []*unstructured.Unstructured
	for _, o := range objects {
		if o.GroupVersionKind() != gvr.Deployment {
			others = append(others, o)
			continue
		}
		deployments = append(deployments, o)
		if o.GetName() == "helm-controller" {
			containers, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec", "containers")
			manager := containers.([]any)[0].(map[string]any)
			for _, arg := range helmControllerArgs {
				manager["args"] = append(manager["args"].([]any), arg)
			}
		}
	}
	for _, batch := range [][]*unstructured.Unstructured{others, deployments} {
		if err := t.applyAndWait(ctx, batch, object.Ready); err != nil {
			return err
		}
	}
	return t.awaitFlux(ctx)
}

// awaitFlux returns when both controllers have reconciled an object.
func (t *sampleRun) awaitFlux(ctx context.Context) error {
	probes, err := templates.Objects("probes", probesYAML)
	if err != nil {
		return err
	}
	return t.applyAndWait(ctx, probes, func(o *unstructured.Unstructured) (bool, string, error) {
		return o != nil && len(o.GetFinalizers()) > 0, "its controller has not started", nil
	})
}

func (t *sampleRun) applyAndWait(ctx context.Context, objects []*unstructured.Unstructured, check object.Check) error {
	for _, o := range objects {
		if _, err := t.client.Apply(ctx, o, object.Owner{ID: "bench"}); err != nil {
			return err
		}
	}
	for _, o := range objects {
		if err := t.client.Wait(ctx, object.RefOf(o), check); err != nil {
			return err
		}
	}
	return nil
}
