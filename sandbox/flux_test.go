package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/test/harness"
)

func pushChart(t *testing.T, url string) {
	t.Helper()
	archive, _, _, err := chart.Pack(fstest.MapFS{
		"Chart.yaml":  {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		"values.yaml": {Data: []byte("tag: '1'")},
		"templates/app.yaml": {Data: []byte(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: "{{ .Release.Name }}"}
spec:
  selector: {matchLabels: {app: "{{ .Release.Name }}"}}
  template:
    metadata: {labels: {app: "{{ .Release.Name }}"}}
    spec: {containers: [{name: app, image: "app:{{ .Values.tag }}"}]}
`)},
	})
	require.NoError(t, err)
	_, err = chart.Push(t.Context(), chart.Source{URL: url, PlainHTTP: true}, archive)
	require.NoError(t, err)
}

// The same test holds for the stand-in and for Flux's own controllers, whichever the sandbox found.
func TestFluxServesAClusterWhileItsDeploymentsAreAvailable(t *testing.T) {
	t.Parallel()
	t.Log("real Flux:", harness.RealFlux(t))
	k := connect(t, harness.NewCluster(t, harness.ClusterOptions{}).Config, "default")
	url := "oci://" + harness.Registry(t) + "/" + harness.Name("charts")
	pushChart(t, url)
	manifests, err := flux.Manifests(flux.Settings{})
	require.NoError(t, err)
	for _, object := range k.apply(t, strings.TrimPrefix(manifests, "---\n")) {
		if object.GetKind() == "CustomResourceDefinition" {
			k.awaitCondition(t, object, "Established", "True")
		}
	}
	k.apply(t, fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {type: oci, insecure: true, url: %q}}", url))
	helmRelease := func(name, more string) *unstructured.Unstructured {
		return k.apply(t, fmt.Sprintf(`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: %s}, spec: {interval: 1h,
			chart: {spec: {chart: app, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}, %s}}`, name, more))[0]
	}
	deployment := func(namespace, name string) *unstructured.Unstructured {
		return k.parse(t, fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: %s}}", namespace, name))[0]
	}
	revision := func(hr *unstructured.Unstructured) any {
		history, _, _ := unstructured.NestedSlice(hr.Object, "status", "history")
		require.NotEmpty(t, history)
		return history[0].(map[string]any)["version"]
	}

	t.Log("a dependant is reconciled on request or after 30 s, and not when its dependency becomes ready")
	second := helmRelease("second", "dependsOn: [{name: first}]")
	k.awaitCondition(t, second, "Ready", "DependencyNotReady")
	k.awaitCondition(t, k.parse(t, "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: default-second}}")[0], "Ready", "True")
	first := helmRelease("first", "")
	k.awaitCondition(t, first, "Ready", "InstallSucceeded")
	assert.False(t, k.exists(t.Context(), deployment("default", "second")))
	k.patch(t, second, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}}}`)
	k.awaitCondition(t, second, "Ready", "True")

	if harness.RealFlux(t) {
		requireLoopbackOnly(t, "source-controll")
	}

	t.Log("values come from a Secret, and a failed upgrade stalls")
	k.apply(t, "{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'tag: broken'}}")
	first = helmRelease("first", "timeout: 2s, valuesFrom: [{kind: Secret, name: values}]")
	k.awaitCondition(t, first, "Stalled", "RetriesExceeded")
	k.awaitCondition(t, first, "Ready", "UpgradeFailed")
	assert.EqualValues(t, 2, revision(first))

	t.Log("nothing is reconciled while a controller is down")
	controller := deployment("flux-system", "helm-controller")
	k.patch(t, controller, `{"spec":{"replicas":0}}`)
	eventually(t, func(c *assert.CollectT) {
		require.True(c, k.exists(t.Context(), controller))
		assert.NotContains(c, controller.Object["status"], "availableReplicas")
	})
	time.Sleep(time.Second) // There is no way to see when the sandbox has noticed this too.
	first = helmRelease("first", "values: {tag: '3'}")
	assert.Never(t, func() bool {
		hr := first.DeepCopy()
		k.exists(t.Context(), hr)
		return hr.GetResourceVersion() != first.GetResourceVersion()
	}, 2*time.Second, tick)
	k.patch(t, controller, `{"spec":{"replicas":1}}`)
	k.awaitCondition(t, first, "Ready", "UpgradeSucceeded")
	assert.EqualValues(t, 3, revision(first))

	t.Log("a deleted source loses Flux's finalizer, even if the user added it")
	held := k.apply(t, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: held, finalizers: [finalizers.fluxcd.io]},
		spec: {chart: app, interval: 1h, sourceRef: {kind: HelmRepository, name: charts}}}`)[0]
	k.awaitCondition(t, held, "Ready", "True")
	require.NoError(t, k.Delete(t.Context(), held))
	k.awaitGone(t, held)

	t.Log("deleting uninstalls, unless the release is suspended")
	k.patch(t, second, `{"spec":{"suspend":true}}`)
	for _, hr := range []*unstructured.Unstructured{first, second} {
		require.NoError(t, k.Delete(t.Context(), hr))
		k.awaitGone(t, hr)
	}
	k.awaitGone(t, deployment("default", "first"))
	assert.True(t, k.exists(t.Context(), deployment("default", "second")))
}
