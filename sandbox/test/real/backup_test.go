package real

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/test/harness"
)

// identities lists a cluster's nodes, and the pods and containers that run on them.
func identities(inside cluster) (ids []string) {
	for _, node := range inside.nodes() {
		ids = append(ids, node.Name+" "+string(node.UID))
	}
	for _, pod := range append(inside.pods("shop"), inside.pods("network")...) {
		ids = append(ids, pod.Name+" "+string(pod.UID)+" "+pod.Status.ContainerStatuses[0].ContainerID)
	}
	return ids
}

// backUp copies objects as backup tools do: with no UID, owners or status.
func (a admin) backUp(args ...string) string {
	a.t.Helper()
	var list unstructured.UnstructuredList
	require.NoError(a.t, list.UnmarshalJSON([]byte(a.kubectl(append([]string{"get", "-o", "json", "--show-managed-fields"}, args...)...))))
	require.NotEmpty(a.t, list.Items, args)
	for _, item := range list.Items {
		delete(item.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"} {
			unstructured.RemoveNestedField(item.Object, "metadata", field)
		}
	}
	data, err := json.Marshal(&list)
	require.NoError(a.t, err)
	return string(data)
}

func (a admin) machines() string {
	return a.kubectl("get", "machines,machinesets,localmachines", "-o", "name")
}

// requireCarriesOn checks that an admin cluster has taken a cluster over as it is, and can then add a machine to it.
func (a admin) requireCarriesOn(r *record, machines string, before []string) {
	a.t.Helper()
	a.apply(*r)
	a.requireNoChange(*r)
	inside := a.inside(*r)
	require.Equal(a.t, machines, a.machines())
	require.Equal(a.t, before, identities(inside))
	assert.Contains(a.t, a.slipway("history", r.name), "1.0.0")

	r.workers++
	a.apply(*r)
	assert.Len(a.t, inside.nodes(), r.workers+1)
	assert.Subset(a.t, identities(inside), before)
	assert.Subset(a.t, strings.Fields(a.machines()), strings.Fields(machines))
}

func TestTheAdminClusterIsRestoredAndMoved(t *testing.T) {
	lostName, r := harness.Name("lost"), newRecord("kept")
	lost := newAdmin(t, lostName)
	lost.slipway("init")
	lost.publish(r.name, "1.0.0", storefront("greeting: Hello"), nil)
	lost.apply(r)
	machines, before := lost.machines(), identities(lost.inside(r))

	// This is the order of docs/operate/backup.md.
	clusterAPI := strings.Fields(lost.kubectl("api-resources", "--categories=cluster-api", "-o", "name"))
	backup := []string{
		lost.backUp("secrets", "--field-selector=metadata.name!=sandbox-registry"),
		lost.backUp("platforms"),
		lost.backUp(strings.Replace(strings.Join(clusterAPI, ","), "clusters.cluster.x-k8s.io,", "", 1)),
		lost.backUp("clusters.cluster.x-k8s.io"),
		lost.backUp("configmaps", "-n", "slipway-system", "-l", "slipway.dev/inventory"),
		lost.backUp("workloadclusters"),
	}
	sandbox(t, "cluster", "delete", lostName)

	t.Log("a new admin cluster is restored from the backup")
	restored := newAdmin(t, harness.Name("restored"))
	restored.slipway("init")
	for _, objects := range backup {
		restored.must(objects, "kubectl", "create", "-f", "-")
	}
	restored.requireCarriesOn(&r, machines, before)

	t.Log("clusterctl moves all of it to a third")
	machines, before = restored.machines(), identities(restored.inside(r))
	target := newAdmin(t, harness.Name("target"))
	target.slipway("init")
	for _, namespace := range []string{"slipway-system", "default"} {
		restored.must("", "env", "CLUSTERCTL_DISABLE_VERSIONCHECK=true", "XDG_CONFIG_HOME="+t.TempDir(),
			built(t, "real/clusterctl"), "move", "-n", namespace, "--to-kubeconfig", target.kubeconfig)
	}
	target.deleteAtEnd(r)
	assert.Empty(t, restored.kubectl("get", "workloadclusters,clusters,machines", "-o", "name"))
	target.requireCarriesOn(&r, machines, before)
}
