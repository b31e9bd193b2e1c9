package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// newFleetWithNodes returns a fleet of one cluster that runs pods.
func newFleetWithNodes(t *testing.T) *fleet {
	f, cluster := newFleet(t, 0), harness.NewCluster(t, harness.ClusterOptions{})
	f.servers, f.clients = []*harness.Cluster{cluster}, []*object.Client{clientFor(t, cluster.Config)}
	f.existing(cluster)
	return f
}

func (f *fleet) publishVersion(version, bundle string) {
	published, err := object.From(f.platform.Publish(f.t, version, fixture.Files{"bundles/full.yaml": bundle}))
	require.NoError(f.t, err)
	require.NoError(f.t, forceApply(f.t.Context(), f.admin, published))
}

// readyReasons returns each reason that Ready takes, from now until stop is called.
func (f *fleet) readyReasons() (stop func() []string) {
	records, err := f.admin.Resource(f.memberRef(0))
	require.NoError(f.t, err)
	watch, err := records.Watch(f.t.Context(), metav1.ListOptions{})
	require.NoError(f.t, err)
	all := make(chan []string, 1)
	go func() {
		var reasons []string
		for event := range watch.ResultChan() {
			var record v1.WorkloadCluster
			if live, ok := event.Object.(*unstructured.Unstructured); ok && object.Into(live, &record) == nil && record.Name != "" {
				reasons = append(reasons, meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady).Reason)
			}
		}
		all <- reasons
	}()
	return func() []string {
		watch.Stop()
		return <-all
	}
}

func TestAnOutageShowsUntilItEnds(t *testing.T) {
	f := newFleetWithNodes(t)
	inside, web := f.clients[0], object.NewRef(gvr.Deployment, "shop", "web")
	// The timeout is short only while a quota exists, so a slow machine fails no other run.
	f.publishVersion("1.0.0", `releases: [{name: web, chart: demo-app, namespace: shop, values: {replicas: 3},
  timeout: {{ if lookup "v1" "ResourceQuota" "shop" "full" }}8s{{ else }}5m{{ end }} }]`)
	f.apply(f.memberYAML(0, "", ""))
	assert.Regexp(t, `Checked +\ds ago`, f.slipway("status", "c00").stdout)

	// With no operator, only a live look finds the outage, and it writes nothing.
	f.merge(inside, web, map[string]any{"spec": map[string]any{"replicas": 0}})
	stored := f.record("c00").ResourceVersion
	live := f.slipway("status", "c00", "--live").stdout
	assert.Contains(t, live, "c00 is Degraded")
	assert.Contains(t, live, "web: Deployment shop/web is scaled to 0")
	assert.Equal(t, stored, f.record("c00").ResourceVersion)

	metrics := freeAddress(t)
	f.startOperator("--metrics-address", metrics)
	shows := func(series string) {
		t.Helper()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			_, page := scrape(t, "http://"+metrics+"/metrics", "")
			require.Regexp(t, series, page)
		}, time.Minute, 100*time.Millisecond)
	}
	shows(`slipway_replicas\{shard="` + f.shard + `"\} 1`)
	await(t, f.admin, f.memberRef(0), isReady+" && self.status.drift.corrected && self.status.drift.message == 'Deployment shop/web: spec.replicas'")
	assert.Regexp(t, `DRIFT.*\n.*corrected\(\d+s\)`, f.slipway("list").stdout)

	// An idle cluster costs no write, and its workloads are found again without a reconcile.
	stored = f.record("c00").ResourceVersion
	require.Never(t, func() bool { return f.record("c00").ResourceVersion != stored }, 5*time.Second, time.Second)
	quota := f.parse(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: full, namespace: shop}, spec: {hard: {pods: "0"}}}`)
	require.NoError(t, forceApply(t.Context(), inside, quota))
	await(t, inside, object.RefOf(quota), "has(self.status.used)")
	require.NoError(t, inside.Do(t.Context(), object.NewRef(gvr.Pod, "shop", ""), func(ctx context.Context, pods dynamic.ResourceInterface) error {
		return pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	}))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonDegraded)+
		" && self.status.conditions.exists(c, c.type == 'Ready' && c.message.matches('0 of 3 pods available.*exceeded quota'))")
	stop := f.readyReasons()
	shows(`slipway_cluster_not_ready\{reason="Degraded",record="` + f.namespace + `/c00"\} 1`)
	t.Log(f.slipway("status", "c00").stdout)

	await(t, f.admin, f.memberRef(0), "self.status.failure.attempts >= 2 && self.status.failure.message.contains('exceeded quota')")
	shows(`slipway_cluster_failed_attempts\{record="` + f.namespace + `/c00"\} [2-9]`)
	failed := f.slipway("status", "c00").stdout
	t.Log(failed)
	assert.Regexp(t, `Failures +\d attempts`, failed)
	assert.Regexp(t, `c00 +Failed .*attempts have failed`, f.slipway("list", "-o", "wide").stdout)

	// A team holds its own step, under its own name only, and that does not end the failure.
	member := f.asTeamMember()
	unknown := member.try("", "hold", "c00", "wbe")
	assert.Equal(t, 2, unknown.code, unknown.stderr)
	member.slipway("hold", "c00", "web", "--reason", "the quota is full", "--for", "1h")
	hold := f.record("c00").Spec.Holds[0]
	assert.Equal(t, "system:serviceaccount:"+f.namespace+":member", hold.By)
	assert.WithinDuration(t, hold.Since.Add(time.Hour), hold.Until.Time, 5*time.Second)
	_, err := member.admin.Merge(t.Context(), f.memberRef(0), map[string]any{"spec": map[string]any{"holds": []v1.Hold{{Step: "web", By: "root"}}}})
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionPlatformReady, v1.ReasonHeld))
	shows(`slipway_hold\{record="` + f.namespace + `/c00",step="web"\} 1`)
	t.Log(f.slipway("status", "c00").stdout)
	member.slipway("unhold", "c00", "web")
	reasons := stop()
	assert.Subset(t, []string{v1.ReasonDegraded, v1.ReasonFailed}, reasons)
	assert.Greater(t, len(reasons), 4)

	require.NoError(t, inside.Do(t.Context(), object.RefOf(quota), func(ctx context.Context, quotas dynamic.ResourceInterface) error {
		return quotas.Delete(ctx, "full", metav1.DeleteOptions{})
	}))
	// The ReplicaSet's controller has backed off, and an edit makes it try again at once.
	f.merge(inside, web, map[string]any{"metadata": map[string]any{"annotations": map[string]any{"retry": "now"}}})
	await(t, f.admin, f.memberRef(0), isReady+" && !has(self.status.failure) && !self.status.conditions.exists(c, c.type == 'Healthy')")
}

func TestTheStatusNamesTheRootCause(t *testing.T) {
	f := newFleetWithNodes(t)
	workload := func(step, kind, podSpec string, more ...string) string {
		return fmt.Sprintf(`
  - name: %[1]s
    namespace: %[1]s
    timeout: 12s
    manifests:
      - {apiVersion: apps/v1, kind: %[2]s, metadata: {name: app}, spec: {selector: {matchLabels: {app: app}},
         template: {metadata: {labels: {app: app}}, spec: {containers: [{name: app, image: example.com/app:1}], %[3]s} } } }
%[4]s`, step, kind, podSpec, strings.Join(more, "\n"))
	}
	for _, text := range []string{
		`{apiVersion: v1, kind: Namespace, metadata: {name: denied, labels: {pod-security.kubernetes.io/enforce: restricted}}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: quota}}`,
		`{apiVersion: v1, kind: ResourceQuota, metadata: {name: full, namespace: quota}, spec: {hard: {pods: "0"}}}`,
	} {
		require.NoError(t, forceApply(t.Context(), f.clients[0], f.parse(text)))
	}
	await(t, f.clients[0], object.Ref{APIVersion: "v1", Kind: "ResourceQuota", Namespace: "quota", Name: "full"}, "has(self.status.used)")
	f.publishVersion("1.0.0", "objects:"+workload("quota", "StatefulSet", "")+workload("denied", "Deployment", "")+
		workload("no-node", "Deployment", "nodeSelector: {disk: none}")+
		workload("unbound", "Deployment", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
			`      - {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
         spec: {storageClassName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }`))
	f.startOperator()
	f.push(f.memberYAML(0, "", ""))
	await(t, f.admin, f.memberRef(0), "size(self.status.unfinished) > 4")

	// The operator has the Lease, so the command relays its steps.
	relayed := f.try(f.memberYAML(0, "", ""), "apply", "-f", "-", "--timeout=7s")
	assert.Regexp(t, `(?m)^ +\S+s  no-node  Deployment no-node/app: `, relayed.stderr)
	assert.NotContains(t, relayed.stderr, "record:lease")

	await(t, f.admin, f.memberRef(0), "has(self.status.failure)")
	message := f.record("c00").Status.Failure.Message
	t.Log(message)
	for _, want := range []string{
		`quota: .*exceeded quota: full`, `denied: .*violates PodSecurity`, `no-node: .*didn't match Pod's node affinity/selector`,
		`unbound: .*PersistentVolumeClaim unbound/data: .*"absent" not found`,
	} {
		assert.Regexp(t, want, message)
	}
}

// No container runs here, so the log is asked for and cannot be read. sandbox/test/real reads real ones.
func TestAFailedPodIsNamedAndOnlyItsCallerGetsItsLog(t *testing.T) {
	f := newFleetWithNodes(t)
	f.publishVersion("1.0.0", `jobs:
  - {name: seed, namespace: shop, spec: {backoffLimit: 0, template: {spec: {containers: [{name: main, image: "example.com/seed:broken"}]} } } }
  - name: secret
    namespace: shop
    spec: {backoffLimit: 0, template: {spec: {containers: [{name: main, image: "example.com/seed:broken", args: [{{ secretValue "key" }}]}]} } }
secrets: [{name: key, namespace: shop}]`)
	applied := f.try(f.memberYAML(0, "", ""), "apply", "-f", "-")
	assert.Contains(t, applied.stderr, "step seed: reading the log of Pod shop/seed-")
	assert.Contains(t, applied.stderr, "step secret: a pod failed, and its log may quote a Secret")
	assert.Regexp(t, `seed: Job shop/seed: failed: .*exit code 1`, applied.stderr)

	pods := map[string]string{}
	for _, step := range f.record("c00").Status.Unfinished {
		pods[step.Name] = step.FailedPod
	}
	assert.Regexp(t, `^shop/seed-\w+$`, pods["seed"])
	assert.Empty(t, pods["secret"])
	assert.Contains(t, f.slipway("status", "c00").stderr, "--live")
	assert.Contains(t, f.slipway("status", "c00", "--live").stderr, "step seed: reading the log of Pod "+pods["seed"])
}

func TestAHoldKeepsAClusterFromItsVersionUntilItExpires(t *testing.T) {
	f := newFleet(t, 1)
	f.publish("1.0.0", "2.0.0")
	f.startAtV1()
	f.slipway("hold", "c00", "app", "--for", "1h")
	f.awaitRunning(0, "1.0.0")
	f.push(strings.Replace(f.memberYAML(0, "", ""), "1.0.0", "2.0.0", 1))
	await(t, f.admin, f.memberRef(0), hasReason(v1.ConditionReady, v1.ReasonHeld))
	assert.Equal(t, "1.0.0", f.record("c00").Status.Running.Platform.Version)
	assert.Equal(t, "1", f.installed())

	f.slipway("hold", "c00", "app", "--for", "4s")
	f.awaitRunning(0, "2.0.0")
	assert.Empty(t, f.record("c00").Spec.Holds)
	assert.Contains(t, f.slipway("history", "c00").stdout, "app: the hold expired")
}
