package e2e

import (
	"maps"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/rancherhost"
)

// save edits a provisioned cluster as the form does. Rancher must get a success, and keep its connection.
func save(t *testing.T, cluster *rancherhost.Cluster, changes rancherhost.Config) {
	t.Helper()
	before := cluster.Connection()
	cluster.Edit(changes)
	cluster.Edit(rancherhost.Config{"revision": rand.String(8)})
	require.NoError(t, cluster.Reconcile())
	assert.Equal(t, "Running", cluster.State().Status)
	assert.Equal(t, before, cluster.Connection())
}

// unsynced returns the message of a record's RancherSynced condition, or "" if it has none.
func (r *rancher) unsynced(name string) string {
	if c := meta.FindStatusCondition(r.record(name).Status.Conditions, v1.ConditionRancherSynced); c != nil {
		assert.Equal(r.t, metav1.ConditionFalse, c.Status)
		return c.Message
	}
	return ""
}

// holdLease takes a cluster's Lease. The driver can then store the record, but waits before it works on the cluster.
func (r *rancher) holdLease(name string) (release func()) {
	held, err := lease.Acquire(r.t.Context(), r.admin, lease.Options{Name: "cluster." + r.namespace + "." + name, Holder: "test", Duration: waitTimeout})
	require.NoError(r.t, err)
	return held.Release
}

// checkFailedEdits takes a provisioned cluster named shop, and leaves it as it was.
func (r *rancher) checkFailedEdits(t *testing.T, cluster *rancherhost.Cluster) {
	config, stored := maps.Clone(cluster.Config), r.record("shop")
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			defer func() { cluster.Config = maps.Clone(config) }()
			test(t)
			now := r.record("shop")
			assert.Equal(t, stored.Spec, now.Spec)
			assert.Equal(t, stored.Annotations["slipway.dev/rancher-options"], now.Annotations["slipway.dev/rancher-options"])
		})
	}
	noPools := rancherhost.Config{"nodePools": "[]"}

	run("an option that cannot be read", func(t *testing.T) {
		save(t, cluster, rancherhost.Config{"nodePools": "["})
		assert.Contains(t, r.unsynced("shop"), "nodePools:1")
	})
	run("damaged metadata", func(t *testing.T) {
		defer cluster.SetMetadata(cluster.State().Metadata)
		cluster.SetMetadata(map[string]string{"slipwayMetadata": `{"form`})
		save(t, cluster, noPools)
		assert.Contains(t, r.unsynced("shop"), "is damaged")
	})

	kubeconfig := r.host.Env["SLIPWAY_KUBECONFIG"]
	editKubeconfig := func(edit func(*clientcmdapi.Config)) string {
		loaded, err := clientcmd.Load([]byte(kubeconfig))
		require.NoError(t, err)
		edit(loaded)
		text, err := clientcmd.Write(*loaded)
		require.NoError(t, err)
		return string(text)
	}
	// This server's certificate is not signed by the admin cluster's CA, so no request to it succeeds.
	other := httptest.NewTLSServer(nil)
	defer other.Close()
	for _, c := range []struct{ name, kubeconfig, logged string }{
		{"no credential", "", "SLIPWAY_KUBECONFIG is not set"},
		{"a stale credential", editKubeconfig(func(c *clientcmdapi.Config) { c.AuthInfos["slipway-rancher"].Token = "stale" }), "401"},
		{"an admin cluster that cannot be reached", editKubeconfig(func(c *clientcmdapi.Config) { c.Clusters["admin"].Server = other.URL }), "does not answer"},
	} {
		run(c.name, func(t *testing.T) {
			defer func() { r.host.Env["SLIPWAY_KUBECONFIG"] = kubeconfig }()
			r.host.Env["SLIPWAY_KUBECONFIG"] = c.kubeconfig
			logged := len(r.host.Log())
			save(t, cluster, noPools)
			assert.Regexp(t, "the edit failed.*"+c.logged, r.host.Log()[logged:])
		})
	}

	run("a token that Rancher could not store", func(t *testing.T) {
		inside, secret := r.inside("shop"), object.NewRef(gvr.Secret, "kube-system", "slipway-rancher-access")
		setToken := func(token string) {
			_, err := inside.Merge(t.Context(), secret, map[string]any{"data": map[string][]byte{"token": []byte(token)}})
			require.NoError(t, err)
		}
		defer setToken(cluster.State().ServiceAccountToken)
		// JSON takes six bytes for this character, so the token fits in its own Secret but not in Rancher's.
		for _, token := range []string{"\xff", strings.Repeat("<", 200<<10)} {
			setToken(token)
			save(t, cluster, nil)
		}
		assert.Empty(t, r.unsynced("shop"), "these saves were stored")
	})
	run("a cluster that does not answer", func(t *testing.T) {
		harness.StopAPI(t, r.namespace, "shop")
		defer harness.StartAPI(t, r.namespace, "shop")
		save(t, cluster, rancherhost.Config{"waitSeconds": 1})
	})

	run("a crash of the worker process", func(t *testing.T) {
		release := r.holdLease("shop")
		err := r.reconcileUntilWorker(t, cluster, func(pid int) {
			defer release()
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
		})
		assert.NoError(t, err)
		assert.Contains(t, r.host.Log(), "worker process ended early")
	})
	run("only the loss of the driver's own process crashes Rancher", func(t *testing.T) {
		defer r.holdLease("shop")()
		defer func(fail func(error)) { r.host.OnCrash = fail }(r.host.OnCrash)
		var crash error
		r.host.OnCrash = func(err error) { crash = err }
		// KillDriver returns once the worker process has ended too, because it shares the driver's output.
		err := r.reconcileUntilWorker(t, cluster, func(int) { cluster.KillDriver() })
		assert.Error(t, err)
		assert.Equal(t, err, crash)
	})
}

// reconcileUntilWorker saves the cluster, calls interrupt with the ID of the Update's worker process, and returns
// how Rancher's pass ended. The caller holds the Lease, which keeps that process from ending.
func (r *rancher) reconcileUntilWorker(t *testing.T, cluster *rancherhost.Cluster, interrupt func(pid int)) error {
	// With a current status, an Update would leave the work to the Lease's holder and return.
	_, err := r.admin.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, r.namespace, "shop"), map[string]any{"status": map[string]any{"observedGeneration": -1}}, "status")
	require.NoError(t, err)
	cluster.Edit(rancherhost.Config{"revision": rand.String(8)})
	logged, ended := len(r.host.Log()), make(chan error, 1)
	go func() { ended <- cluster.Reconcile() }()

	started := regexp.MustCompile(`method=Update pid=(\d+)\n`)
	require.Eventually(t, func() bool { return started.MatchString(r.host.Log()[logged:]) }, waitTimeout, 20*time.Millisecond)
	pid, err := strconv.Atoi(started.FindStringSubmatch(r.host.Log()[logged:])[1])
	require.NoError(t, err)
	interrupt(pid)
	return <-ended
}
