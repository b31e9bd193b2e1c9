package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// networkStep is what the sandbox's nodes need to turn Ready.
const networkStep = `  - name: network
    bootstrap: true
    manifests:
      - apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: network, namespace: kube-system}
        spec:
          selector: {matchLabels: {app: network}}
          template:
            metadata: {labels: {app: network}}
            spec: {hostNetwork: true, tolerations: [{operator: Exists}], containers: [{name: agent, image: network}]}
`

// trigger calls a function when some text is written to it.
type trigger struct {
	strings.Builder
	text string
	fire func()
}

func (w *trigger) Write(p []byte) (int, error) {
	if strings.Contains(string(p), w.text) {
		w.fire()
	}
	return w.Builder.Write(p)
}

// WriteString keeps io.WriteString from going straight to the Builder.
func (w *trigger) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func TestCommandsOnOneCluster(t *testing.T) {
	namespace := harness.Namespace(t, harness.Admin(t))
	global := []string{"--kubeconfig", harness.AdminKubeconfig(t), "-n", namespace}
	slipway := func(stdin string, args ...string) outcome {
		return command(context.Background(), stdin, append(args, global...)...)
	}
	inScratchFolder(t, map[string]string{
		"shop.yaml":           shopRecord + "  platform: {delivery: Direct, values: {text: one}}\n",
		"p/platform.yaml":     strings.Replace(notePlatform, "notes", harness.Name("notes"), 1),
		"p/bundles/full.yaml": noteBundle + networkStep,
	})
	with := func(verb string, more ...string) []string {
		return append([]string{verb, "-f", "shop.yaml", "--platform", "p"}, more...)
	}
	slipway("", "init").succeeds(t)
	t.Cleanup(func() { slipway("", "delete", "shop", "--yes", "--ignore-not-found").succeeds(t) })

	t.Run("plan exits with 3 and stores nothing", func(t *testing.T) {
		plan := slipway("", with("plan", "--exit-code")...)
		assert.Equal(t, 3, plan.code, plan.stderr)
		assert.Contains(t, plan.stdout, "+ Cluster "+namespace+"/shop")
		assert.Contains(t, slipway("", "list").succeeds(t).stderr, "There are no clusters")
	})
	t.Run("an error from the driver names the record's line", func(t *testing.T) {
		slipway(shopRecord+"  variablesFrom: [{secretRef: {name: gone}}]\n", "apply", "-f-").isRefused(t, "<stdin>:10: spec.variablesFrom", "gone")
	})
	t.Run("an interrupted apply says that the next one continues, and it does", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stderr := &trigger{text: " ready in ", fire: cancel}
		assert.Equal(t, 1, cli.Main(ctx, with("apply", global...), nil, io.Discard, stderr))
		assert.Contains(t, stderr.String(), "run the same apply again, and it continues")

		applied := slipway("", with("apply", "--timeout", "3m")...).succeeds(t)
		assert.Equal(t, namespace+"/shop is ready\n", applied.stdout)
		assert.Contains(t, applied.stderr, "note  ready in")
		assert.NotContains(t, applied.stderr, "\x1b")
	})
	t.Run("the stored record plans no change, and a new value shows its diff", func(t *testing.T) {
		stored := slipway("", "status", "shop", "-o", "yaml").succeeds(t).stdout
		assert.Contains(t, slipway(stored, "plan", "-f-", "--exit-code").succeeds(t).stdout, "shop: no changes")
		assert.Regexp(t, `(?s)Step note.*- +text: one.*\+ +text: two`, slipway(stored, "plan", "-f-", "--set", "text=two").succeeds(t).stdout)

		var plans struct{ Items []struct{ Changed bool } }
		require.NoError(t, json.Unmarshal([]byte(slipway(stored, "plan", "-f-", "--set", "text=two", "-ojson").succeeds(t).stdout), &plans))
		assert.True(t, plans.Items[0].Changed)
	})
	t.Run("list, status and completion show the cluster and its hold", func(t *testing.T) {
		assert.Regexp(t, `shop +Ready +3/3 +v1.34.3 +local@1.0.0 +notes-\w+@1.0.0 +- `, slipway("", "list").succeeds(t).stdout)
		slipway("", "hold", "shop", "note", "--reason", "by hand").succeeds(t)
		assert.Regexp(t, namespace+` +shop .* note `, slipway("", "list", "-A").succeeds(t).stdout)
		assert.Regexp(t, `On hold\n.*note +by hand`, slipway("", "status", "shop").succeeds(t).stdout)
		assert.Equal(t, "note\n:4\n", command(t.Context(), "", slices.Concat([]string{"__complete", "unhold"}, global, []string{"shop", ""})...).stdout)
		slipway("", "unhold", "shop", "nope").isRefused(t, "the held steps are note")
		slipway("", "unhold", "shop", "note").succeeds(t)
		assert.NotContains(t, slipway("", "status", "shop").succeeds(t).stdout, "On hold")

		assert.Contains(t, command(t.Context(), "", append(append([]string{"__complete", "status"}, global...), "sh")...).stdout, "shop\n")
		slipway("", "status", "shoq").isRefused(t, `did you mean "shop"?`)
	})
	t.Run("kubeconfig prints the file itself", func(t *testing.T) {
		_, err := clientcmd.RESTConfigFromKubeConfig([]byte(slipway("", "kubeconfig", "shop").succeeds(t).stdout))
		assert.NoError(t, err)
	})
	t.Run("delete asks for the name, and a watch ends with the deletion", func(t *testing.T) {
		slipway("", "delete", "shop").isRefused(t, "--yes")
		slipway("yes\n", "delete", "shop").isRefused(t, "nothing was deleted")

		watching, started := context.WithCancel(t.Context())
		stdout, ended := &trigger{text: "shop is Ready", fire: started}, make(chan int, 1)
		go func() {
			defer started()
			ended <- cli.Main(t.Context(), append([]string{"status", "shop", "--watch"}, global...), nil, stdout, io.Discard)
		}()
		<-watching.Done()
		assert.Equal(t, namespace+"/shop is deleted\n", slipway("shop\n", "delete", "shop").succeeds(t).stdout)
		assert.Zero(t, <-ended)
		assert.Contains(t, stdout.String(), "shop is Deleting")
	})
}

func TestSeveralRecordsAreAppliedTogether(t *testing.T) {
	namespace := harness.Namespace(t, harness.Admin(t))
	slipway := func(stdin string, args ...string) outcome {
		return command(context.Background(), stdin, append(args, "--kubeconfig", harness.AdminKubeconfig(t), "-n", namespace)...)
	}
	// Suspended records make no machines.
	record := func(name string) string {
		return "---\n" + strings.Replace(shopRecord, "shop", name, 1) + "  suspend: true\n"
	}
	slipway("", "init").succeeds(t)
	t.Cleanup(func() {
		for _, name := range []string{"one", "two", "three", "bad"} {
			slipway("", "delete", name, "--yes", "--ignore-not-found").succeeds(t)
		}
	})

	mixed := slipway(record("one")+"---\n"+strings.NewReplacer("shop", "bad", "local", "locl").Replace(shopRecord), "apply", "-f-")
	assert.Equal(t, 2, mixed.code)
	assert.Contains(t, mixed.stdout, namespace+"/one is stored but suspended")
	assert.Contains(t, mixed.stderr, namespace+"/bad: <stdin>:18: spec.template")

	var list struct{ Items []struct{ Kind string } }
	require.NoError(t, json.Unmarshal([]byte(slipway(record("one")+record("two"), "apply", "-f-", "--no-wait", "-ojson").succeeds(t).stdout), &list))
	assert.Equal(t, []struct{ Kind string }{{"WorkloadCluster"}, {"WorkloadCluster"}}, list.Items)

	assert.Contains(t, slipway("one\n", "delete", "one", "--orphan").succeeds(t).stdout, "no longer managed")
	assert.Regexp(t, `^NAME .*\ntwo +Suspended .*\n$`, slipway("", "list").succeeds(t).stdout)

	slipway(record("three"), "apply", "-f-").succeeds(t)
	slipway("", "delete", "two", "three", "four", "--yes").isRefused(t, `no cluster "four"`)
	slipway("three\nno\n", "delete", "two", "three").isRefused(t, "nothing was deleted")
	assert.Equal(t, namespace+"/three is deleted\n"+namespace+"/two is deleted\n", slipway("three\ntwo\n", "delete", "two", "three").succeeds(t).stdout)
}

func TestDeleteKeepsAClusterThatItSaidItWouldKeep(t *testing.T) {
	namespace := harness.Namespace(t, harness.Admin(t))
	global := []string{"--kubeconfig", harness.AdminKubeconfig(t), "-n", namespace}
	apply := func(policy string) {
		record := shopRecord + "  suspend: true\n  deletionPolicy: " + policy + "\n"
		command(t.Context(), record, append([]string{"apply", "-f-"}, global...)...).succeeds(t)
	}
	command(t.Context(), "", append([]string{"init"}, global...)...).succeeds(t)
	apply("Orphan")
	records := dynamic.NewForConfigOrDie(harness.Admin(t)).Resource(v1.GroupVersion.WithResource("workloadclusters")).Namespace(namespace)
	stored, err := records.Get(t.Context(), "shop", metav1.GetOptions{})
	require.NoError(t, err)
	events, err := records.Watch(t.Context(), metav1.ListOptions{ResourceVersion: stored.GetResourceVersion(), TimeoutSeconds: new(int64(60))})
	require.NoError(t, err)
	defer events.Stop()

	// A GitOps controller restores deletionPolicy while the prompt is on the screen.
	stderr := &trigger{text: "Type its name", fire: func() { apply("Protect") }}
	code := cli.Main(t.Context(), append([]string{"delete", "shop"}, global...), strings.NewReader("shop\n"), io.Discard, stderr)
	require.Zero(t, code, stderr.String())
	assert.Contains(t, stderr.String(), "The cluster keeps running")

	var policy string
	for event := range events.ResultChan() {
		if event.Type == watch.Deleted {
			policy, _, _ = unstructured.NestedString(event.Object.(*unstructured.Unstructured).Object, "spec", "deletionPolicy")
			break
		}
	}
	assert.Equal(t, "Orphan", policy)
}

func TestARefusedApplyPushesNoChart(t *testing.T) {
	namespace, f := harness.Namespace(t, harness.Admin(t)), fixture.New()
	dir := f.Dir(t, "1.0.0", fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: demo-app, namespace: ns}]"})
	slipway := func(stdin string, args ...string) outcome {
		return command(context.Background(), stdin, append(args, "--kubeconfig", harness.AdminKubeconfig(t), "-n", namespace)...)
	}
	apply := []string{"apply", "-f-", "--platform", dir, "--registry", f.Registry(t)}
	pushed := func() bool {
		_, err := chart.NewFetcher().Resolve(t.Context(), chart.Ref{Source: chart.Source{URL: f.Registry(t), PlainHTTP: true}, Name: "demo-app"})
		return err == nil
	}
	slipway("", "init").succeeds(t)
	t.Cleanup(func() { slipway("", "delete", "shop", "--yes", "--ignore-not-found").succeeds(t) })

	slipway(shopRecord+"  variablesFrom: [{secretRef: {name: gone}}]\n", apply...).isRefused(t, "gone")
	assert.False(t, pushed())
	slipway(shopRecord+"  suspend: true\n", apply...).succeeds(t)
	assert.True(t, pushed())
}
