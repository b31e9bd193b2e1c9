package workload

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

var helmController = object.NewRef(gvr.Deployment, flux.Namespace, "helm-controller")

func (r *rig) revisions(release string) int {
	all, err := r.user.List(context.Background(), gvr.Secret, r.ns, "owner=helm,name="+release)
	require.NoError(r.t, err)
	return len(all)
}

// applyWithKills cuts each run off one write later than the run before, until one ends by itself.
func (r *rig) applyWithKills() {
	r.t.Helper()
	defer func() { r.killAfter = 0 }()
	for r.killAfter = 1; ; r.killAfter++ {
		err := r.try()
		if err == nil {
			return
		}
		require.Len(r.t, r.writes, r.killAfter, "the run failed before it was killed: %v", err)
	}
}

func TestASwitchToFluxAndBackResumesAfterKills(t *testing.T) {
	r := rigOn(t, harness.NewCluster(t, harness.ClusterOptions{}), v1.DeliveryDirect)
	r.publish("1.0.0", `releases:
- {name: first, chart: demo-app, namespace: NS, bootstrap: true}
- {name: second, chart: demo-app, namespace: NS, dependsOn: [first]}`)
	r.apply()
	pods := r.pods()

	r.spec().Platform.Delivery = v1.DeliveryFlux
	r.applyWithKills()
	assert.False(t, r.suspended("first"))
	assert.False(t, r.suspended("second"))
	assert.Equal(t, []int{2, 2}, []int{r.revisions("first"), r.revisions("second")})
	r.requireNoChange()

	r.spec().Platform.Delivery = v1.DeliveryDirect
	r.killAfter = 2
	require.Error(t, r.try())
	assert.Equal(t, v1.DeliveryFlux, r.inventory().Delivery, "a hold or a removal must still look for HelmReleases")
	r.applyWithKills()
	assert.Equal(t, v1.DeliveryDirect, r.inventory().Delivery)
	assert.Nil(t, r.get(r.helmRelease("first")))
	assert.Nil(t, r.get(r.helmRelease("second")))
	assert.Nil(t, r.get(helmController))
	assert.Equal(t, []int{2, 2}, []int{r.revisions("first"), r.revisions("second")})
	assert.Equal(t, pods, r.pods())
	r.requireNoChange()
}

func TestASwitchToDirectKeepsAFluxThatOthersUse(t *testing.T) {
	r := rigOn(t, harness.NewCluster(t, harness.ClusterOptions{}), v1.DeliveryFlux)
	r.addPullSecret(v1.PullSecret{Name: "registry"})
	const kept = "{name: app, chart: demo-app, namespace: NS}, {name: held, chart: demo-app, namespace: NS}"
	r.publish("1.0.0", "releases: ["+kept+", {name: dropped, chart: demo-app, namespace: NS}]")
	r.apply()
	r.create(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: theirs, namespace: NS},
  spec: {type: oci, url: "oci://registry.invalid/charts"}}`)

	r.publish("1.1.0", "releases: ["+kept+"]")
	r.spec().Platform.Delivery, r.spec().Holds = v1.DeliveryDirect, []v1.Hold{{Step: "held"}}
	assert.True(t, slices.ContainsFunc(r.plan()["prune:flux:install"], func(c object.Change) bool { return c.Action == object.Keep }))
	r.apply()
	assert.Contains(t, r.event("prune:flux:install").Message, "theirs")
	for _, name := range []string{"app", "held", "dropped"} {
		assert.Nil(t, r.get(r.helmRelease(name)), name)
		assert.Equal(t, name == "dropped", r.get(r.deployment(name)) == nil, name)
	}
	r.requireNoChange()
	assert.NotNil(t, r.get(helmController))
	assert.NotNil(t, r.get(object.NewRef(gvr.Secret, flux.Namespace, "registry")))
}

func TestASwitchToFluxThatWouldChangeAnObjectIsRefused(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	// Flux can be given an integer only under a key that a targetPath can spell.
	const chart = `{apiVersion: v1, kind: ConfigMap, metadata: {name: limits}, data: {plain: "{{ .Values.plain }}", bytes: "{{ index .Values "max bytes" }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: random}, data: {token: "{{ randAlphaNum 20 }}"}}`
	publish := func(version, bytes string) {
		r.publish(version, "releases: [{name: app, chart: limits, namespace: NS, values: {plain: 3000000, max bytes: "+bytes+"}}]",
			"charts/limits/Chart.yaml", "{apiVersion: v2, name: limits, version: 1.0.0}", "charts/limits/templates/all.yaml", chart)
	}
	publish("1.0.0", "2000000")
	r.apply()
	r.spec().Platform.Delivery = v1.DeliveryFlux
	r.requireRefused("would change ConfigMap NS/limits. ", "quote the numbers")

	r.spec().Platform.Delivery = v1.DeliveryDirect
	publish("1.1.0", `"2000000"`)
	r.apply()
	r.spec().Platform.Delivery = v1.DeliveryFlux
	r.apply()
	assert.Equal(t, "2000000", r.field(r.configMap("limits"), "data", "bytes"))
	assert.Equal(t, "3000000", r.field(r.configMap("limits"), "data", "plain"))
}
