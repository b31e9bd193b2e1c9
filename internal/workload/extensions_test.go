package workload

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// takeDown makes the API server look as if policy/v1 were an aggregated API whose server does not answer, while down returns true.
func (r *rig) takeDown(down func() bool) {
	cluster := *r.cluster
	cluster.Config = rest.CopyConfig(cluster.Config)
	cluster.Config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/api" || req.URL.Path == "/apis" {
				req = req.Clone(req.Context())
				req.Header.Set("Accept", "application/json") // Each group must then answer its own discovery.
			}
			if !strings.HasPrefix(req.URL.Path, "/apis/policy/v1") || !down() {
				return next.RoundTrip(req)
			}
			recorder := httptest.NewRecorder()
			http.Error(recorder, "service unavailable", http.StatusServiceUnavailable)
			return recorder.Result(), nil
		})
	})
	r.cluster = &cluster
}

func TestAReleaseWaitsForAnAggregatedAPIThatAnEarlierStepRepairs(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	const budget = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {minAvailable: {{ .Values.replicas }}}}`
	const asks = `{apiVersion: v1, kind: ConfigMap, metadata: {name: asked}, data: {a: "{{ .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}"}}`
	publish := func(version, replicas, timeout string) {
		r.publish(version, `
objects: [{name: server, namespace: NS, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: server}, data: {v: "`+version+`"}}]}]
releases:
  - {name: uses, chart: uses, namespace: NS, dependsOn: [server], timeout: `+timeout+`, values: {replicas: `+replicas+`}}
  - {name: asks, chart: asks, namespace: NS, dependsOn: [server], timeout: `+timeout+`, values: {replicas: `+replicas+`}}`,
			"charts/uses/Chart.yaml", "{apiVersion: v2, name: uses, version: 1.0.0}", "charts/uses/templates/a.yaml", budget,
			"charts/asks/Chart.yaml", "{apiVersion: v2, name: asks, version: 1.0.0}", "charts/asks/templates/a.yaml", asks)
	}
	publish("1.0.0", "1", "1m")
	r.apply()

	t.Log("while the API is down for good, a plan says so, and a run fails within each release's timeout")
	var repairs atomic.Bool
	var refusals atomic.Int32
	r.takeDown(func() bool {
		server, _ := r.user.Get(context.Background(), object.NewRef(gvr.ConfigMap, r.ns, "server"))
		return !repairs.Load() || server.Object["data"].(map[string]any)["v"] != "1.2.0" || refusals.Add(1) < 10
	})
	publish("1.1.0", "2", "1s")
	planned := r.plan()
	for _, step := range []string{"uses", "asks"} {
		assert.Equal(t, object.Unchecked, planned[step][0].Action, step)
	}
	r.spec().Allow = []v1.Consent{v1.AllowAdopt}
	require.Error(t, r.try())
	require.Empty(t, r.writes, "an adoption is checked in full, or not made")
	r.spec().Allow = nil
	err := r.try()
	require.NotEmpty(t, r.writes)
	require.True(t, object.IsExtensionDown(err), err)
	require.False(t, errors.Is(err, context.DeadlineExceeded), err)

	repairs.Store(true)
	publish("1.2.0", "3", "1m")
	r.apply()
	assert.Equal(t, map[string]any{"a": "true"}, r.get(object.NewRef(gvr.ConfigMap, r.ns, "asked")).Object["data"])
	budgets := r.get(object.Ref{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: r.ns, Name: "a"})
	assert.EqualValues(t, 3, budgets.Object["spec"].(map[string]any)["minAvailable"])
}
