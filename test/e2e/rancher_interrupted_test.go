package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/rancherhost"
)

func TestRancherInterrupted(t *testing.T) {
	t.Parallel()
	r, platform, metrics := newRancher(t, true), fixture.New(), freeAddress(t)
	r.startOperator("--metrics-address", metrics)
	r.publish(platform, "1.0.0")
	config := r.config(rancherhost.Config{"platform": platform.Name, "platformVersion": "1.0.0", "values": `{"gate": "open"}`})
	cluster, record := r.host.NewCluster("shop", config), r.recordRef("shop")
	interrupt := func(cluster *rancherhost.Cluster, status metav1.ConditionStatus, shown string, how func()) error {
		t.Helper()
		ended := make(chan error, 1)
		go func() { ended <- cluster.Reconcile() }()
		r.shows(t, cluster, status, shown)
		how()
		return <-ended
	}
	isFlagged := func(message string) {
		t.Helper()
		await(t, r.admin, record, fmt.Sprintf("self.status.conditions.exists(c, c.reason == 'RancherClusterGone' && c.message.contains(%q))", message))
	}

	t.Log("a slow create shows what it waits for; then Rancher dies, and the user renames the cluster")
	require.Error(t, interrupt(cluster, metav1.ConditionUnknown, `steps are done; gate: `, cluster.KillRancher))
	cluster.DisplayName = "renamed"
	cluster.Edit(rancherhost.Config{"waitSeconds": 2})
	require.ErrorContains(t, cluster.Reconcile(), "the cluster is not ready after 2s")

	t.Log("the cluster gets ready between Rancher's calls, and Rancher is told not to back off")
	inside := r.inside("shop")
	require.NoError(t, forceApply(t.Context(), inside, manifestOf(t, "{apiVersion: v1, kind: Namespace, metadata: {name: open}}")))
	await(t, r.local, cluster.Ref(), "!has(self.status.failedSpec)")
	cluster.Edit(rancherhost.Config{"waitSeconds": waitTimeout.Seconds()})
	require.NoError(t, cluster.Reconcile())
	nodes, _ := seenByRancher(t, cluster)
	assert.Equal(t, 1, nodes)
	assert.Equal(t, []string{"shop"}, r.recordNames())

	t.Log("removing Rancher's objects destroys nothing, and flags the record")
	metadata := fmt.Sprintf(`{"format":1,"clusterID":%q,"namespace":%q,"name":"shop","waitSeconds":1}`, cluster.ID, r.namespace)
	cluster.Forget()
	isFlagged(`destroy them with "slipway delete shop -n ` + r.namespace)
	assert.Contains(t, r.slipway("list").stdout, "Ready,RancherClusterGone")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		_, page := scrape(t, "http://"+metrics+"/metrics", "")
		require.Contains(t, page, `slipway_rancher_cluster_gone{record="`+r.namespace+`/shop"} 1`)
	}, time.Minute, 100*time.Millisecond)

	t.Log("someone who chooses the same ID does not get that cluster, and can delete theirs while Rancher waits for it")
	other := r.host.ApplyCluster(cluster.ID, "shop", config)
	assert.ErrorContains(t, interrupt(other, metav1.ConditionFalse, "belongs to another cluster", other.RequestDeletion), "was deleted before it was ready")
	require.NoError(t, other.Delete())
	require.Nil(t, r.record("shop").DeletionTimestamp)

	t.Log("a cluster that is restored with its state gets its record back, also with the metadata of v0.1.0")
	restore := func() *rancherhost.Cluster {
		r.stopServer()
		restored := r.host.ApplyCluster(cluster.ID, "shop", config)
		restored.SetMetadata(map[string]string{"slipwayMetadata": metadata})
		r.startServer()
		await(t, r.admin, record, "!self.status.conditions.exists(c, c.type == 'RancherSynced')")
		return restored
	}
	cluster = restore()

	t.Log("a record that an administrator has protected stays, and Rancher's account goes")
	setPolicy := func(policy v1.DeletionPolicy) {
		r.merge(r.admin, record, map[string]any{"spec": map[string]any{"deletionPolicy": policy}})
	}
	setPolicy(v1.DeletionProtect)
	cluster.SetMetadata(map[string]string{"slipwayMetadata": strings.Replace(metadata, `"waitSeconds":1`, `"waitSeconds":300`, 1)})
	require.NoError(t, cluster.Delete())
	isFlagged("its machines still run")
	_, err := inside.Get(t.Context(), object.NewRef(gvr.ServiceAccount, "kube-system", "slipway-rancher-access"))
	assert.True(t, object.IsAbsent(err), "%v", err)
	setPolicy(v1.DeletionDelete)

	t.Log("a deletion while the server is down fails in Rancher's log, and is flagged when the server is back")
	cluster = restore()
	r.stopServer()
	assert.ErrorContains(t, cluster.Delete(), "machines are still running")
	r.startServer()
	isFlagged("its machines still run")

	t.Log("a deletion that outlasts Rancher's call is flagged until the operator has finished it")
	cluster = restore()
	cluster.SetMetadata(map[string]string{"slipwayMetadata": strings.Replace(metadata, `"waitSeconds":1`, `"waitSeconds":5`, 1)})
	setFinalizers := func(finalizers ...string) {
		r.merge(r.admin, r.capiCluster("shop"), map[string]any{"metadata": map[string]any{"finalizers": finalizers}})
	}
	setFinalizers(append(mustGet(t, r.admin, r.capiCluster("shop")).GetFinalizers(), "example.com/slow")...)
	_ = cluster.Delete() // On a busy machine, only a later attempt stores the deletion.
	isFlagged("its removal has not finished")
	await(t, r.admin, r.capiCluster("shop"), `has(self.metadata.deletionTimestamp) && self.metadata.finalizers == ["example.com/slow"]`)
	setFinalizers()
	awaitCheck(t, r.admin, record, object.Gone)
}
