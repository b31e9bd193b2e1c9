package flux_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
)

func TestFluxKeepsAnAutoscalersReplicas(t *testing.T) {
	b := newBench(t, oci)
	first := b.Release(releasetest.With(releasetest.Deployment("replicas: 1,", ""), releasetest.Autoscaler))
	b.apply(first)
	b.Edit(gvr.Deployment, "web", "spec: {replicas: 3}")
	b.requireInSync(first)
	assert.Contains(t, b.Field(helmRelease, "app", "spec.driftDetection.ignore"),
		map[string]any{"paths": []any{"/spec/replicas"}, "target": map[string]any{"kind": "Deployment", "name": "(web)"}})

	next := b.Release(releasetest.With(releasetest.Deployment("replicas: 1,", "workingDir: /a,"), releasetest.Autoscaler))
	b.apply(next)
	assert.EqualValues(t, 3, b.Field(gvr.Deployment, "web", "spec.replicas"))
	b.Edit(gvr.Deployment, "web", "spec: {replicas: 2}")
	b.requireInSync(next)
	assert.Equal(t, []string{"1 superseded", "2 deployed"}, b.History())
}

func TestFluxRemovesAKeyThatIsDroppedFromStringData(t *testing.T) {
	t.Parallel()
	for name, policy := range map[string]string{"server-side": "", "client-side": releasetest.ClientSide} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, oci)
			b.apply(b.Release(releasetest.With(releasetest.Secret("{a: x, b: x}")), policy))
			next := b.Release(releasetest.With(releasetest.Secret("{a: x}")), policy)
			b.apply(next)
			assert.Equal(t, map[string]any{"a": "eA=="}, b.Field(gvr.Secret, "login", "data"))
			b.requireInSync(next)
		})
	}
}

func TestFluxPrintsLargeIntegersAsDirectDeliveryDoes(t *testing.T) {
	b := newBench(t, oci)
	b.Chart = b.Repo.Add(t, "app", "2.0.0", releasetest.App(map[string]string{"templates/limit.yaml": releasetest.FloatTemplate}))
	for _, number := range []int{1000000, 2000000} {
		r := b.Release(values{"maxBytes": 1048576, "data": values{"a.b": number}, "extra": []string{}, "unused": []any{values{"n": number}}})
		b.apply(r)
		assert.Equal(t, map[string]any{"message": "default", "a.b": fmt.Sprint(number)}, b.Field(gvr.ConfigMap, "app", "data"))
		assert.Equal(t, "1048576", b.Field(gvr.ConfigMap, "limit", "data.maxBytes"))
		b.requireInSync(r)
	}
}

func TestFluxIsNotGivenAnUpgradeThatWouldFailPartway(t *testing.T) {
	b := newBench(t, oci)
	good := b.Release(releasetest.With(releasetest.Deployment("replicas: 1,", "")))
	b.apply(good)
	bad := b.Release(values{"data": values{"message": "new"}, "extra": []string{releasetest.Deployment("replcias: 1,", "")}})
	assert.ErrorContains(t, b.delivery().Apply(t.Context(), bad), "replcias")
	assert.Equal(t, "default", b.Said())
	b.requireInSync(good)
}
