//go:build linux

package rancher

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const namespace = "rancher-clusters"

func TestSlipwayInRancher(t *testing.T) {
	began := time.Now()
	w := startRancher(t)
	if os.Getenv("SLIPWAY_TEST_RANCHER") == "keep" {
		defer func() {
			t.Logf("Rancher keeps running until Ctrl-C; \"nsenter -t %d -n\" reaches it, and the logs are in %s", os.Getpid(), w.dir)
			interrupted := make(chan os.Signal, 1)
			signal.Notify(interrupted, os.Interrupt)
			<-interrupted
		}()
	}
	step := func(name string) { t.Logf("%4.0f s  %s", time.Since(began).Seconds(), name) }

	step("one command installs Slipway")
	w.install()
	user := w.must(http.MethodPost, "/v3/users", map[string]any{"username": "ada", "password": password})
	for _, role := range []string{"user", "slipway-user"} {
		w.must(http.MethodPost, "/v3/globalrolebindings", map[string]any{"userId": user["id"], "globalRoleId": role})
	}
	assert.NotContains(t, w.slipway("rancher", "check"), "missing")
	w.publishPlatform()
	w.write(w.dir, map[string]string{"channel.yaml": `{apiVersion: slipway.dev/v1alpha1, kind: Channel, metadata: {name: stable, namespace: slipway-system},
  spec: {platform: {name: base, version: 1.0.0}, template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3}}`})
	w.slipway("channel", "apply", "-f", filepath.Join(w.dir, "channel.yaml"))

	step("a standard user creates a cluster, which is refused, and then slow")
	w.browse("create")
	gate := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": "licences"}}}
	_, err := w.inside("shop-eu").Apply(t.Context(), gate, object.Owner{ID: "test"})
	require.NoError(t, err)
	stopAgent := w.runAgent("shop-eu")

	step("it gets Active, and has an edit, a refused edit and a slow edit")
	w.browse("edit")
	nodes, err := w.inside("shop-eu").List(t.Context(), gvr.Node, "", "")
	require.NoError(t, err)
	assert.Len(t, nodes, 3)

	step("the user deletes it")
	protected, kept := w.postCluster("lab"), w.postCluster("kept")
	w.browse("delete")
	stopAgent()
	assert.NotContains(t, w.slipway("list", "-n", namespace), "shop-eu")

	step("a record that outlasts its cluster is shown")
	w.await(w.local, protected, "self.status.conditions.exists(c, c.type == 'Provisioned' && c.status == 'True')")
	_, err = w.local.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, namespace, "lab"), map[string]any{"spec": map[string]any{"deletionPolicy": "Protect"}})
	require.NoError(t, err)
	w.must(http.MethodDelete, "/v3/clusters/"+protected.Name, nil)
	w.browse("left")
	w.run("kubectl", "-n", namespace, "annotate", "workloadcluster", "lab", "slipway.dev/rancher-cluster-")
	w.await(w.local, object.NewRef(gvr.WorkloadCluster, namespace, "lab"), "!self.status.conditions.exists(c, c.type == 'RancherSynced')")

	step("after an uninstall, a cluster is an imported one, and stays Active")
	stopAgent = w.runAgent("kept")
	w.awaitActive(kept)
	assert.Contains(t, w.slipway("rancher", "uninstall", "--yes"), "kept is now an imported cluster")
	w.must(http.MethodPut, "/v3/clusters/"+kept.Name, map[string]any{"name": "kept", "description": "Rancher looks for the driver when a cluster changes."})
	stopAgent()
	w.runAgent("kept")
	w.awaitActive(kept)
	require.Never(t, func() bool {
		cluster, err := w.call(http.MethodGet, "/v3/clusters/"+kept.Name, nil)
		return err == nil && (cluster["driver"] != "imported" || cluster["transitioning"] == "error" && cluster["state"] != "unavailable")
	}, 30*time.Second, time.Second)
	w.awaitActive(kept)
	w.await(w.local, object.NewRef(gvr.WorkloadCluster, namespace, "kept"), "self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')")

	assert.Regexp(t, `kept .*base@1.0.0 .*channel:stable`, w.slipway("list", "-n", namespace, "-o", "wide"))

	assert.NotContains(t, w.log("rancher"), "panic:")
	for _, name := range []string{"slipway-operator", "slipway-rancher"} {
		assert.NotContains(t, w.log(name), "is forbidden: User", "the chart's rights must be enough")
	}
	step("done")
}

func (w *world) install() {
	var output bytes.Buffer
	install := exec.CommandContext(w.t.Context(), harness.Slipway(w.t),
		"rancher", "install", "--image", "registry.example.com/slipway:test", "--kubeconfig", harness.AdminKubeconfig(w.t))
	install.Stdout, install.Stderr = &output, &output
	require.NoError(w.t, install.Start())
	w.runDeployment("slipway-operator", "--metrics-address=127.0.0.1:9090") // Rancher has the chart's port.
	w.runDeployment("slipway-rancher", "--extension", filepath.Join(harness.Root(w.t), "dist", "ui"))
	require.NoError(w.t, install.Wait(), "%s", &output)
	w.t.Logf("%s", &output)
}

// publishPlatform publishes a platform that waits for the namespace that its value "needs" names.
func (w *world) publishPlatform() {
	platform := fixture.Platform{Name: "base"}
	w.slipway("platform", "publish", "--registry", platform.Registry(w.t), platform.Dir(w.t, "1.0.0", fixture.Files{
		"platform.yaml": "description: A network and a shop\nvalues: {needs: default}\n",
		"bundles/default.yaml": `releases:
  - {name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}
  - {name: shop, chart: demo-app, namespace: shop, dependsOn: [network]}
waits:
  - {name: prerequisites, namespace: {{ .Values.needs }}}
`,
	}))
}

// browse runs one part of the user's journey in Chromium.
func (w *world) browse(part string) {
	w.t.Helper()
	w.run("node", filepath.Join(harness.Root(w.t), "ui", "test", "rancher.mjs"), part, serverURL, password)
}

// postCluster makes a cluster that follows the channel, through Rancher's API.
func (w *world) postCluster(name string) object.Ref {
	cluster := w.must(http.MethodPost, "/v3/clusters", map[string]any{"name": name, "slipwayEngineConfig": map[string]any{
		"driverName": "slipway", "channel": "stable", "channelNamespace": "slipway-system",
		"template": "local-hosted", "nodePools": `[{"name": "general", "replicas": 1}]`,
	}})
	return object.Ref{APIVersion: "management.cattle.io/v3", Kind: "Cluster", Name: fmt.Sprint(cluster["id"])}
}

func (w *world) awaitActive(cluster object.Ref) {
	w.t.Helper()
	require.EventuallyWithT(w.t, func(t *assert.CollectT) {
		seen, err := w.call(http.MethodGet, "/v3/clusters/"+cluster.Name, nil)
		require.NoError(t, err)
		require.Equal(t, "active", seen["state"], seen["transitioningMessage"])
		_, err = w.call(http.MethodGet, "/k8s/clusters/"+cluster.Name+"/api/v1/nodes", nil)
		require.NoError(t, err)
	}, waitTimeout, time.Second)
}
