package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/test/harness"
)

const signingKey = "c2lnbmluZy1rZXktb2YtdGhlLXRlc3Q="

// receiver accepts signed webhooks on loopback, unless it is down.
type receiver struct {
	*httptest.Server
	down     atomic.Bool
	requests atomic.Int32
	mu       sync.Mutex
	accepted []string
}

func (f *fleet) newReceiver(name string) *receiver {
	r := &receiver{}
	verifier, err := webhooks.NewWebhook(signingKey)
	require.NoError(f.t, err)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if r.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		body, _ := io.ReadAll(request.Body)
		var event struct{ Type string }
		assert.NoError(f.t, verifier.Verify(body, request.Header))
		assert.NoError(f.t, json.Unmarshal(body, &event))
		r.mu.Lock()
		defer r.mu.Unlock()
		r.accepted = append(r.accepted, strings.TrimPrefix(event.Type, "rollout."))
	}))
	f.t.Cleanup(r.Close)
	f.putSecret(name, v1.EndpointSecretType, map[string]string{"url": r.URL + "/the-secret-part\n", "signingKey": signingKey + "\n"})
	return r
}

func (r *receiver) await(t *testing.T, want ...string) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		require.Equal(t, want, slices.Clone(r.accepted))
	}, waitTimeout, 50*time.Millisecond)
}

func (f *fleet) allowAddresses(urls ...string) {
	var list []map[string]any
	for _, url := range urls {
		list = append(list, map[string]any{"url": url, "namespaces": []string{f.namespace}})
	}
	text, _ := json.Marshal(list)
	f.push(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: slipway-system, name: slipway-allowed-addresses}, data: {addresses.yaml: %q}}", text))
}

func TestEachEventIsSentOnceAndAnInconclusiveQueryOnlyWaits(t *testing.T) {
	prometheus := harness.Prometheus(t)
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	operator := f.startAtV1()
	up, down, forbidden := f.newReceiver("up"), f.newReceiver("down"), f.newReceiver("forbidden")
	f.putSecret("opaque", corev1.SecretTypeOpaque, map[string]string{"url": up.URL, "signingKey": signingKey})
	down.down.Store(true)
	rollout := func(query string) string {
		return f.rolloutYAML("up", "2.0.0", fmt.Sprintf(`timeout: 20s, stages: [{name: canary, upTo: 1, soak: 1s}, {name: rest, soak: 1s, approval: true}],
  checks: [{name: errors, prometheus: {url: %q, query: %q, max: 0.01}}], notify: [{webhook: {secretRef: {name: up}}},
  {webhook: {secretRef: {name: down}}}, {webhook: {secretRef: {name: forbidden}}}, {webhook: {secretRef: {name: opaque}}}]`, prometheus, query))
	}

	f.allowAddresses(up.URL, down.URL)
	plan := f.try(rollout("0"), "rollout", "plan", "-f", "-")
	require.Equal(t, 2, plan.code)
	assert.Contains(t, plan.stderr, "cannot hold: namespace "+f.namespace+" may not reach this address at "+prometheus)
	assert.Contains(t, plan.stderr, "webhook/forbidden would not be notified")
	assert.Contains(t, plan.stderr, "has no Secret opaque of type slipway.dev/endpoint")
	f.allowAddresses(up.URL, down.URL, prometheus)
	assert.Contains(t, f.try(rollout("sum("), "rollout", "plan", "-f", "-").stderr, "cannot hold: Prometheus refuses the query")

	f.push(rollout("absent_total"))
	require.Contains(t, f.awaitPhase("up", v1.RolloutWaiting).Status.Message, "check errors is inconclusive: the query has no data")
	up.await(t, "Started", "Inconclusive")
	operator.stop()
	operator = f.startOperator()
	f.push(rollout("0"))
	up.await(t, "Started", "Inconclusive", "StagePassed", "AwaitingApproval")
	f.push(rollout(`label_replace(vector(0.5), "c", "${cluster}", "", "") and on(c) label_replace(vector(1), "c", "c01", "", "") or on() vector(0)`))
	f.slipway("rollout", "approve", "up")
	back := f.awaitPhase("up", v1.RolloutRolledBack)
	require.Contains(t, back.Status.Clusters[0].Message, "check errors: the value is 0.5, which is above the max of 0.01")

	all := []string{"Started", "Inconclusive", "StagePassed", "AwaitingApproval", "Failed", "RolledBack"}
	up.await(t, all...)
	operator.stop()
	down.down.Store(false)
	last := f.startOperator()
	down.await(t, all...)
	up.await(t, all...)
	assert.Zero(t, forbidden.requests.Load())

	events, err := f.admin.List(t.Context(), gvr.Event, f.namespace, "")
	require.NoError(t, err)
	text, _ := json.Marshal(events)
	assert.Contains(t, string(text), "answered with status 502")
	assert.NotContains(t, string(text)+operator.logged()+last.logged()+plan.stderr, "the-secret-part")
}

func TestATeamsChannelCannotCheckASecret(t *testing.T) {
	f := newFleet(t, 0)
	f.installOperator()
	member := f.asTeamMember()
	check := func(kind string) string {
		return f.mainYAML("1.0.0", "", fmt.Sprintf("checks: [{name: a, object: {apiVersion: v1, kind: %s, name: a}, expression: 'true'}, {name: b, job: {name: b}}]", kind))
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.NoError(c, forceApply(t.Context(), member.admin, f.parse(check("ConfigMap"))))
	}, waitTimeout, 100*time.Millisecond)
	require.ErrorContains(t, forceApply(t.Context(), member.admin, f.parse(check("Secret"))), "reads a Secret in each cluster")
}
