package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/rancherhost"
)

func TestRancherInterrupted(t *testing.T) {
	t.Parallel()
	r, platform := newRancher(t), fixture.New()
	r.publish(platform, "1.0.0")
	cluster := r.newCluster("shop", rancherhost.Config{"platform": platform.Name, "platformVersion": "1.0.0", "delivery": "Direct", "values": `{"gate": "open"}`})
	record := object.NewRef(gvr.WorkloadCluster, r.namespace, "shop")
	killWhen := func(expression string, kill func()) {
		moment, err := object.Expression(expression)
		require.NoError(t, err)
		reconciling, stop := context.WithCancel(t.Context())
		var killer errgroup.Group
		killer.Go(func() error {
			defer kill()
			return r.admin.Wait(reconciling, record, moment)
		})
		err = cluster.Reconcile()
		stop()
		require.NoError(t, killer.Wait(), "Rancher's pass ended before that moment, with: %v", err)
		require.Error(t, err)
	}

	t.Log("Rancher dies during Create, so it keeps no metadata; then the user renames the cluster")
	release := r.holdLease("shop")
	killWhen("true", cluster.KillRancher)
	release()
	require.Equal(t, "Creating", cluster.State().Status)
	require.Empty(t, cluster.State().Metadata)
	cluster.DisplayName = "renamed"

	t.Log("the driver dies during PostCheck")
	killWhen(`self.status.unfinished.exists(s, s.name == "gate" && s.state == "Running")`, cluster.KillDriver)
	require.Equal(t, "Error", cluster.State().Status)
	// The Lease of the dead process would only delay the next attempt.
	leases, err := r.admin.Resource(object.NewRef(gvr.Lease, v1.SystemNamespace, ""))
	require.NoError(t, err)
	require.NoError(t, leases.Delete(t.Context(), "cluster."+r.namespace+".shop", metav1.DeleteOptions{}))

	t.Log("a create that outlasts waitSeconds says what it waits for")
	// On a busy machine, a short attempt ends before it reaches the step.
	for wait := 2 * time.Second; ; wait *= 2 {
		require.Less(t, wait, waitTimeout)
		cluster.Edit(rancherhost.Config{"waitSeconds": wait.Seconds()})
		err := cluster.Reconcile()
		require.ErrorContains(t, err, "/shop is not ready after "+wait.String())
		if strings.Contains(err.Error(), "Step gate: ") {
			break
		}
	}

	gate, err := object.From(&corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: "open"}})
	require.NoError(t, err)
	_, err = r.inside("shop").Apply(t.Context(), gate, object.Owner{ID: "test"})
	require.NoError(t, err)
	cluster.Edit(rancherhost.Config{"waitSeconds": waitTimeout.Seconds()})
	require.NoError(t, cluster.Reconcile())
	nodes, _ := seenByRancher(t, cluster)
	assert.Equal(t, 1, nodes)
	assert.Equal(t, []string{"shop"}, r.recordNames())

	t.Log("a record that an administrator has protected stays")
	setPolicy := func(policy string) {
		_, err := r.admin.Merge(t.Context(), record, map[string]any{"spec": map[string]any{"deletionPolicy": policy}})
		require.NoError(t, err)
	}
	setPolicy("Protect")
	assert.ErrorContains(t, r.host.Call(func(ctx context.Context, driver types.Driver) error { return driver.Remove(ctx, cluster.Info()) }), "has protected")
	assert.Nil(t, r.record("shop").DeletionTimestamp)
	access, err := r.admin.Get(t.Context(), object.NewRef(gvr.Secret, record.Namespace, "shop-kubeconfig"))
	require.NoError(t, err)
	var kubeconfig corev1.Secret
	require.NoError(t, object.Into(access, &kubeconfig))
	config, err := remote.Parse(kubeconfig.Data["value"])
	require.NoError(t, err)
	_, err = clientFor(t, config).Get(t.Context(), object.NewRef(gvr.ServiceAccount, "kube-system", "slipway-rancher-access"))
	assert.True(t, object.IsAbsent(err), "Rancher forgets the cluster, so its token must go: %v", err)
	setPolicy("Delete")
	cluster.Edit(rancherhost.Config{"revision": "with a new token"})
	require.NoError(t, cluster.Reconcile())

	t.Log("a deletion that outlasts Remove is under way when Rancher forgets the cluster")
	save(t, cluster, rancherhost.Config{"waitSeconds": 2})
	setFinalizers := func(patch ...string) {
		_, err := r.admin.Merge(context.Background(), r.capiCluster("shop"), map[string]any{"metadata": map[string]any{"finalizers": patch}})
		assert.NoError(t, err)
	}
	capi, err := r.admin.Get(t.Context(), r.capiCluster("shop"))
	require.NoError(t, err)
	func() {
		setFinalizers(append(capi.GetFinalizers(), "example.com/slow")...)
		defer setFinalizers()
		require.NoError(t, cluster.Delete())
		assert.NotNil(t, r.record("shop").DeletionTimestamp)
		await(t, r.admin, r.capiCluster("shop"), `has(self.metadata.deletionTimestamp) && self.metadata.finalizers == ["example.com/slow"]`)
	}()

	t.Log("a new cluster of that name finishes the removal first")
	successor := r.newCluster("shop", rancherhost.Config{"suspend": true})
	require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
		_, err := driver.Create(ctx, rancherhost.Options(successor.ID, "shop", successor.Config), nil)
		return err
	}))
	assert.Equal(t, successor.ID, r.record("shop").Annotations["slipway.dev/rancher-cluster"])

	t.Log("so does one that also has the same ID")
	_, err = r.admin.Merge(t.Context(), record, map[string]any{"metadata": map[string]any{"finalizers": []string{v1.Finalizer}}, "spec": map[string]any{"suspend": false}})
	require.NoError(t, err)
	records, err := r.admin.Resource(record)
	require.NoError(t, err)
	require.NoError(t, records.Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	earlier := r.record("shop").UID
	require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
		_, err := driver.Create(ctx, rancherhost.Options(successor.ID, "shop", successor.Config), nil)
		return err
	}))
	assert.NotEqual(t, earlier, r.record("shop").UID)
}
