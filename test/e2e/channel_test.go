package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const canaryFirst = "stages: [{name: canary, upTo: 1}, {name: rest, maxConcurrent: 2}]"

func (f *fleet) channelRef(name string) object.Ref {
	return object.NewRef(gvr.Channel, f.namespace, name)
}

func (f *fleet) channelYAML(name, spec string, a ...any) string {
	return fmt.Sprintf("apiVersion: slipway.dev/v1alpha1\nkind: Channel\nmetadata: {name: %s, labels: {slipway.dev/shard: %s}}\nspec: {%s}\n",
		name, f.shard, fmt.Sprintf(spec, a...))
}

// mainYAML is the channel "main", at a version and with a greeting.
func (f *fleet) mainYAML(version, greeting, strategy string) string {
	return f.channelYAML("main", "platform: {name: %s, version: %s, values: {greeting: %q}}, strategy: {%s}", f.platform.Name, version, greeting, strategy)
}

// followerYAML is a record that follows a channel. spec adds to its spec.
func (f *fleet) followerYAML(i int, channel, labels, spec string) string {
	return fmt.Sprintf(`
apiVersion: slipway.dev/v1alpha1
kind: WorkloadCluster
metadata: {name: %s, labels: {slipway.dev/shard: %s, %s}}
spec: {channel: {name: %s}, existing: {kubeconfigSecret: {name: %s}}, deletionPolicy: Delete, %s}
`, member(i), f.shard, labels, channel, f.servers[i].Name, spec)
}

// awaitChannel waits for a CEL expression over the status, as "it".
func (f *fleet) awaitChannel(name, expression string, a ...any) *v1.Channel {
	f.t.Helper()
	channel := &v1.Channel{}
	defer func() {
		if f.t.Failed() {
			f.t.Log(f.try("", "channel", "status", name).stdout)
		}
	}()
	await(f.t, f.admin, f.channelRef(name),
		"self.status.observedGeneration == self.metadata.generation && [self.status].exists(it, "+fmt.Sprintf(expression, a...)+")")
	require.NoError(f.t, f.admin.GetInto(f.t.Context(), f.channelRef(name), channel))
	return channel
}

func (f *fleet) awaitCurrent(name, version string, ready int) *v1.Channel {
	f.t.Helper()
	return f.awaitChannel(name, "it.phase == 'Succeeded' && it.current.versions.platform.version == %q && it.clusters.ready == %d", version, ready)
}

func (f *fleet) greetingsAt(version string, clusters ...int) string {
	f.t.Helper()
	var all []string
	for _, i := range clusters {
		var app corev1.ConfigMap
		require.NoError(f.t, f.clients[i].GetInto(f.t.Context(), appRef(version), &app))
		all = append(all, app.Data["greeting"])
	}
	return strings.Join(all, " ")
}

func TestRecordsJoinAChannelAndFollowItsEdits(t *testing.T) {
	f := newFleet(t, 4)
	f.publish("1.0.0", "2.0.0", "3.0.0", "4.0.0")
	f.putSecret("own", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "greeting: secret"})
	own := []string{"", "values: {greeting: own}", "valuesFrom: [{secretRef: {name: own}}]"}
	for i, platform := range own {
		f.push(f.memberYAML(i, "", platform))
	}
	f.startOperator()
	for i := range own {
		f.awaitRunning(i, "1.0.0")
	}
	before := mustGet(t, f.clients[0], appRef("1.0.0")).GetResourceVersion()

	t.Log("records move onto a channel with no change to their clusters")
	f.push(f.channelYAML("main", "platform: {name: %s, version: 1.0.0}", f.platform.Name))
	for i, platform := range own {
		f.push(f.followerYAML(i, "main", "breaks: 3.0.0", "platform: {delivery: Direct, "+platform+"}"))
	}
	f.awaitCurrent("main", "1.0.0", 3)
	require.Equal(t, before, mustGet(t, f.clients[0], appRef("1.0.0")).GetResourceVersion())
	require.Contains(t, f.slipway("rollout", "list").stderr, "no rollouts")
	require.Contains(t, f.try("", "rollout", "plan", "--platform", f.platform.Name+"@2.0.0").stderr, "records that follow a channel are left out")

	t.Log("an edit reaches them, under their own values")
	f.push(f.mainYAML("2.0.0", "shared", canaryFirst))
	f.awaitCurrent("main", "2.0.0", 3)
	require.Equal(t, "shared own secret", f.greetingsAt("2.0.0", 0, 1, 2))
	require.Regexp(t, `rollout \S+/main-1-.*platform.values.greeting`, strings.ReplaceAll(f.slipway("history", member(0)).stdout, "\n", " "))

	t.Log("a bad one is taken back, values too, and the channel stays put")
	out := f.try(f.mainYAML("3.0.0", "bad", canaryFirst), "channel", "apply", "-f", "-")
	require.Equal(t, 1, out.code, out.stderr)
	require.Regexp(t, `is RolledBack: rollout main-2-.*stays put`, out.stdout)
	require.Equal(t, "shared own secret", f.greetingsAt("2.0.0", 0, 1, 2))

	t.Log("a new cluster gets the last revision that succeeded, and so does a record that loses its assignment")
	f.push(f.followerYAML(3, "main", "", ""))
	records, err := f.admin.Resource(f.memberRef(0))
	require.NoError(t, err)
	require.NoError(t, object.OnConflict(func() error {
		replaced := f.parse(f.followerYAML(0, "main", "breaks: 3.0.0", ""))
		replaced.SetResourceVersion(f.record(member(0)).ResourceVersion)
		_, err := records.Update(t.Context(), replaced, metav1.UpdateOptions{})
		return err
	}))
	f.awaitRunning(0, "2.0.0")
	f.awaitRunning(3, "2.0.0")
	require.Equal(t, "shared shared", f.greetingsAt("2.0.0", 0, 3))

	t.Log("a retry leaves out the record that pins its version, which catches up when it lets go")
	for i := range own {
		f.label(i, "breaks", "")
	}
	f.push(f.followerYAML(3, "main", "", fmt.Sprintf("platform: {name: %s, version: 2.0.0}", f.platform.Name)))
	f.awaitRunning(3, "2.0.0")
	require.Regexp(t, `c03 its record pins platform \S+ 2.0.0`, f.slipway("channel", "retry", "main").stdout)
	require.Equal(t, "3 3 3 2", f.installed())
	f.push(f.followerYAML(3, "main", "", ""))
	f.awaitCurrent("main", "3.0.0", 4)
	require.Equal(t, "bad", f.greetingsAt("3.0.0", 3))

	t.Log("an edit supersedes a rollout, and a revert takes its clusters back with no consent")
	f.push(f.mainYAML("4.0.0", "early", "stages: [{name: canary, upTo: 1, soak: 24h}, {name: rest}]"))
	soaking := f.awaitChannel("main", "it.phase == 'Soaking'").Status.Rollout
	require.Equal(t, "4 3 3 3", f.installed())
	f.push(f.mainYAML("3.0.0", "bad", canaryFirst))
	f.awaitCurrent("main", "3.0.0", 4)
	require.Equal(t, "3 3 3 3", f.installed())
	assert.Contains(t, f.awaitPhase(soaking, v1.RolloutAborted).Status.Message, "superseded")

	t.Log("a cluster that is rolled back by hand stays so")
	f.slipway("rollback", member(3), "--yes")
	f.awaitChannel("main", "it.phase == 'Succeeded' && it.differing.exists(c, c.message.contains('rolled it back'))")
	require.Equal(t, "shared", f.greetingsAt("2.0.0", 3))
}

func TestAChannelFollowsAnother(t *testing.T) {
	f := newFleet(t, 2)
	f.publish("1.0.0", "2.0.0")
	f.startOperator()
	prod := func(after string) string {
		return f.channelYAML("prod", "follows: {channel: main, after: %s, approval: true}, platform: {values: {greeting: prod}}, strategy: {%s}", after, canaryFirst)
	}
	f.push(f.followerYAML(1, "prod", "", ""))
	f.push(prod("0s"))
	f.push(f.mainYAML("1.0.0", "staging", canaryFirst))
	f.awaitChannel("prod", "it.message.contains('has clusters that run all of it')")
	await(t, f.admin, f.memberRef(1), "self.status.conditions.exists(c, c.message.contains('has no revision yet'))")
	f.push(f.followerYAML(0, "main", "", ""))
	f.awaitChannel("prod", "it.phase == 'AwaitingApproval'")
	f.slipway("channel", "approve", "prod")
	f.awaitCurrent("prod", "1.0.0", 1)
	require.Equal(t, "staging prod", f.greetingsAt("1.0.0", 0, 1))

	f.push(prod("48h"))
	f.push(f.mainYAML("2.0.0", "staging", canaryFirst))
	f.awaitChannel("prod", "it.message.contains('must run well in channel')")
	require.Contains(t, f.try("", "channel", "approve", "prod", "0123456789").stderr, "is now offered revision")
	f.slipway("channel", "approve", "prod")
	require.Equal(t, "2 1", f.installed(), "an approval does not cut the time short")
	f.push(prod("1s"))
	f.awaitCurrent("prod", "2.0.0", 1)
	require.Equal(t, "staging prod", f.greetingsAt("2.0.0", 0, 1))
}

func TestWithNoOperatorAChannelTakesKubernetesUpTwoMinorsAndRunsItsTestEachTime(t *testing.T) {
	f := newFleet(t, 0)
	publish := func(version, image string) {
		published, err := object.From(f.platform.Publish(t, version, map[string]string{"bundles/full.yaml": `
releases: [{name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}]
tests: [{name: smoke, namespace: tests, spec: {template: {spec: {containers: [{name: test, image: "` + image + `"}]}}}}]
`}))
		require.NoError(t, err)
		require.NoError(t, forceApply(t.Context(), f.admin, published))
	}
	publish("1.0.0", "example.com/smoke:1")
	publish("2.0.0", "example.com/smoke:broken")
	apply := func(platform, kubernetes, test string) outcome {
		return f.try(f.channelYAML("main", "platform: {name: %s, version: %s}, template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: %s, "+
			"strategy: {stages: [{name: all}], checks: [{name: works, job: {name: %s}}]}", f.platform.Name, platform, kubernetes, test), "channel", "apply", "-f", "-")
	}
	require.Zero(t, apply("1.0.0", "v1.32.0", "smoke").code)
	f.apply(recordYAML("shop", "channel: {name: main}, template: {name: local-hosted}, nodePools: [{name: general, replicas: 1}], deletionPolicy: Delete"))
	defer f.slipway("delete", "shop", "--yes")

	require.Contains(t, apply("1.0.0", "v1.34.3", "smoke").stderr, "add a version of v1.33 to spec.kubernetesVia")
	require.Contains(t, apply("1.0.0", "v1.34.3, kubernetesVia: [v1.33.1]", "smokes").stderr, `names the test "smokes"`)
	out := apply("1.0.0", "v1.34.3, kubernetesVia: [v1.33.1]", "smoke")
	require.Zero(t, out.code, out.stderr)
	require.Equal(t, "v1.34.3", f.record("shop").Status.Running.KubernetesVersion)
	require.Regexp(t, `(?s)Succeeded .*v1.33.1.*Succeeded .*v1.34.3`, f.slipway("rollout", "list").stdout)
	inside := f.inside("shop")
	events, err := inside.List(t.Context(), gvr.Event, "tests", "")
	require.NoError(t, err)
	runs := map[any]bool{}
	for _, event := range events {
		if about := event.Object["involvedObject"].(map[string]any); about["kind"] == "Job" {
			runs[about["uid"]] = true
		}
	}
	require.Len(t, runs, 2, "the test runs afresh for each move")

	out = apply("2.0.0", "v1.34.3", "smoke")
	require.Equal(t, 1, out.code, out.stderr)
	require.Regexp(t, `check works: Job tests/test-smoke failed: .*kubectl logs -n tests job/test-smoke`, out.stderr)
	require.Equal(t, "1.0.0", f.record("shop").Status.Running.Platform.Version)
}
