package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/operator"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/rancherhost"
)

// rancher is a test host in which Slipway is installed for one team's namespace. It has a local cluster of its own, so that
// tests do not see each other's clusters. The records are in the sandbox's admin cluster.
type rancher struct {
	*fleet
	host         *rancherhost.Host
	localCluster *harness.Cluster
	local        *object.Client
	// serverArgs start the server with the chart's rights in both clusters, and account is its connection to the admin cluster.
	serverArgs []string
	account    *rest.Config
	serverLog  string
	stopServer func()
}

func newRancher(t *testing.T, statusSubresource bool) *rancher {
	r := &rancher{fleet: &fleet{team: newTeam(t), shard: harness.Name("shard")}, serverLog: filepath.Join(t.TempDir(), "server.log")}
	r.localCluster = harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	r.local = clientFor(t, r.localCluster.Config)
	rancherhost.Prepare(t, r.local, statusSubresource)
	out := r.inLocal("install", "--image", "registry.example.com/slipway:test", "--namespaces", r.namespace, "--no-wait")
	require.Zero(t, out.code, out.stderr)

	r.installOperator()
	objects, err := operator.Manifests(map[string]any{"rancher": map[string]any{"namespaces": []any{r.namespace}}})
	require.NoError(t, err)
	for _, o := range objects {
		isRight := o.GetKind() == "ServiceAccount" || strings.HasPrefix(o.GetAPIVersion(), "rbac.")
		if isRight && strings.HasPrefix(o.GetName(), "slipway-rancher") && o.GetNamespace() != "cattle-system" {
			require.NoError(t, forceApply(t.Context(), r.admin, o))
		}
	}
	extension, address := t.TempDir(), freeAddress(t)
	require.NoError(t, os.CopyFS(extension, fstest.MapFS{
		"files.txt": {Data: []byte("plugin/package.json")}, "plugin/package.json": {Data: []byte(`{"version": "1.2.3"}`)},
	}))
	var inAdmin string
	r.account, inAdmin = r.signIn(v1.SystemNamespace, "slipway-rancher")
	_, inLocal := r.signInTo(r.localCluster.Config, v1.SystemNamespace, "slipway-rancher")
	r.serverArgs = []string{
		"rancher", "serve", "--kubeconfig", inLocal, "--admin-kubeconfig", inAdmin, "--namespaces", r.namespace,
		"--extension", extension, "--address", address, "--url", "http://" + address,
	}
	r.startServer()
	t.Cleanup(func() {
		r.stopServer()
		assert.NotContains(t, r.serverLogged(), "is forbidden: User", "the chart's rights must be enough")
		if t.Failed() {
			t.Logf("the server's log:\n%s", r.serverLogged())
		}
	})
	r.host = rancherhost.Activate(t, r.local, map[string]string{"CATTLE_WHITELIST_ENVVARS": "SLIPWAY_SERVER_URL", "SLIPWAY_SERVER_URL": "http://" + address})
	return r
}

// inLocal runs a subcommand of "slipway rancher" against Rancher's local cluster.
func (r *rancher) inLocal(args ...string) outcome {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(harness.Slipway(r.t), append([]string{"rancher", "--kubeconfig", r.localCluster.Kubeconfig}, args...)...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	_ = cmd.Run()
	return outcome{stdout: stdout.String(), stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
}

func (r *rancher) startServer() {
	log, err := os.OpenFile(r.serverLog, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(r.t, err)
	server := exec.Command(harness.Slipway(r.t), r.serverArgs...)
	server.Stderr = log
	require.NoError(r.t, server.Start())
	require.NoError(r.t, log.Close())
	r.stopServer = sync.OnceFunc(func() {
		assert.NoError(r.t, server.Process.Signal(syscall.SIGTERM))
		assert.NoError(r.t, server.Wait(), "the server must stop cleanly")
	})
}

func (r *rancher) serverLogged() string {
	text, err := os.ReadFile(r.serverLog)
	require.NoError(r.t, err)
	return string(text)
}

// publish publishes a platform whose one app shows the greeting and the platform's version. With the value
// gate, its step of that name waits until the cluster has that namespace.
func (r *rancher) publish(platform fixture.Platform, version string) {
	r.slipway("platform", "publish", "--registry", platform.Registry(r.t), platform.Dir(r.t, version, fixture.Files{
		"platform.yaml": "values: {greeting: none, gate: ''}\n",
		"bundles/default.yaml": `releases:
  - {name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}
  - name: app
    chart: demo-app
    namespace: app
    dependsOn: [network]
    values:
      data: {greeting: {{ quote .Values.greeting }}, platform: "` + version + `"}
{{- if .Values.gate }}
waits:
  - {name: gate, namespace: {{ .Values.gate }}}
{{- end }}
`,
	}))
}

// config returns the options for a cluster of one worker, which the test's own operator serves.
func (r *rancher) config(more rancherhost.Config) rancherhost.Config {
	config := rancherhost.Config{
		"driverName": "slipway", "template": "local-hosted", "templateVersion": "1.0.0", "kubernetesVersion": "v1.34.3",
		"nodePools": `[{"name": "general", "replicas": 1}]`, "waitSeconds": waitTimeout.Seconds(), "recordLabels": v1.ShardLabel + ": " + r.shard,
	}
	maps.Copy(config, more)
	return config
}

// shows waits until Slipway's condition on a cluster in Rancher has a status, and a message that matches a pattern.
func (r *rancher) shows(t *testing.T, cluster *rancherhost.Cluster, status metav1.ConditionStatus, pattern string) {
	t.Helper()
	await(t, r.local, cluster.Ref(), fmt.Sprintf(
		"self.status.conditions.exists(c, c.type == 'Reconciled' && c.status == %q && c.?message.orValue('').matches(%q))", status, pattern))
}

// unsynced returns the reason and message of a record's RancherSynced condition, or "" if it has none.
func (r *rancher) unsynced(name string) string {
	c := cmp.Or(meta.FindStatusCondition(r.record(name).Status.Conditions, v1.ConditionRancherSynced), &metav1.Condition{})
	return strings.TrimSpace(c.Reason + " " + c.Message)
}

func (r *rancher) recordRef(name string) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, r.namespace, name)
}

func (r *rancher) capiCluster(name string) object.Ref {
	return object.NewRef(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Cluster"}, r.namespace, name)
}

// setShared gives a Secret the label that lets Rancher's users name it, with "true" or another value.
func (r *rancher) setShared(name, value string) {
	r.merge(r.admin, object.NewRef(gvr.Secret, r.namespace, name), map[string]any{"metadata": map[string]any{"labels": map[string]any{v1.SharedLabel: value}}})
}

func (r *rancher) recordNames() (names []string) {
	records, err := r.admin.List(r.t.Context(), gvr.WorkloadCluster, r.namespace, "")
	require.NoError(r.t, err)
	for _, record := range records {
		names = append(names, record.GetName())
	}
	return names
}

// seenByRancher uses only the endpoint, CA and token that the driver returned.
func seenByRancher(t *testing.T, cluster *rancherhost.Cluster) (nodes int, app map[string]string) {
	t.Helper()
	client, err := kubernetes.NewForConfig(cluster.Connection())
	require.NoError(t, err)
	list, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	config, err := client.CoreV1().ConfigMaps("app").Get(t.Context(), "app", metav1.GetOptions{})
	require.NoError(t, err)
	return len(list.Items), config.Data
}
