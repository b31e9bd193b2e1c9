package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/rancherhost"
)

// save edits a provisioned cluster as the form does. Rancher must get a success, and keep its connection.
func save(t *testing.T, cluster *rancherhost.Cluster, changes rancherhost.Config) {
	t.Helper()
	before, edit := cluster.Connection(), rancherhost.Config{"revision": rand.String(8)}
	maps.Copy(edit, changes)
	cluster.Edit(edit)
	require.NoError(t, cluster.Reconcile())
	assert.Equal(t, "Running", cluster.State().Status)
	assert.Equal(t, before, cluster.Connection())
}

// applied waits until a record is ready with a spec for which a CEL expression holds, and Rancher shows that.
func (r *rancher) applied(t *testing.T, cluster *rancherhost.Cluster, expression string) (nodes int, app map[string]string) {
	t.Helper()
	await(t, r.admin, r.recordRef("shop"), expression+" && self.status.observedGeneration == self.metadata.generation && "+isReady)
	r.shows(t, cluster, metav1.ConditionTrue, "^$")
	return seenByRancher(t, cluster)
}

func TestRancherLifecycle(t *testing.T) {
	t.Parallel()
	const marker = "marker-password"
	r, platform := newRancher(t, true), fixture.New()
	r.startOperator()
	for _, version := range []string{"1.0.0", "1.2.0"} {
		r.publish(platform, version)
	}
	r.putSecret("values", "Opaque", map[string]string{"values.yaml": "password: " + marker})
	r.setShared("values", "true")
	cluster := r.host.NewCluster("shop", r.config(rancherhost.Config{
		"platform": platform.Name, "platformVersion": "1.0.0", "values": `{"greeting": "1.30"}`,
		"valuesFrom": `[{"secretRef": {"name": "values"}}]`, "register": []string{"ClusterProfile"},
	}))
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}

	step("create", func(t *testing.T) {
		require.NoError(t, cluster.Reconcile())
		nodes, app := r.applied(t, cluster, "true")
		assert.Equal(t, 1, nodes)
		assert.Equal(t, "1.30", app["greeting"])

		claims, err := base64.RawURLEncoding.DecodeString(strings.Split(cluster.State().ServiceAccountToken, ".")[1])
		require.NoError(t, err)
		assert.NotContains(t, string(claims), `"exp"`, "Rancher never refreshes the token")
		assert.Equal(t, "false", mustGet(t, r.admin, r.capiCluster("shop")).GetLabels()["cluster-api.cattle.io/rancher-auto-import"], "Turtles would import it again")
	})
	step("scale", func(t *testing.T) {
		save(t, cluster, rancherhost.Config{"nodePools": `[{"name": "general", "replicas": 2}]`})
		nodes, _ := r.applied(t, cluster, "self.spec.nodePools[0].replicas == 2")
		assert.Equal(t, 2, nodes)
	})
	step("a refused edit shows on the cluster and on the record, and is applied once its cause has gone", func(t *testing.T) {
		before := r.record("shop")
		save(t, cluster, rancherhost.Config{"platformVersion": "1.1.0"})
		r.shows(t, cluster, metav1.ConditionFalse, "^The last edit was not applied: .*1.1.0 is not published")
		assert.Equal(t, before.Spec, r.record("shop").Spec)
		assert.Regexp(t, `RancherSynced +Invalid.*was not applied(?s:.*)1.1.0 is not published`, r.slipway("status", "shop").stdout)

		r.publish(platform, "1.1.0")
		_, app := r.applied(t, cluster, "self.spec.platform.version == '1.1.0'")
		assert.Equal(t, "1.1.0", app["platform"])
		assert.Empty(t, r.unsynced("shop"))
	})
	step("a slow edit shows what it waits for, and can be corrected", func(t *testing.T) {
		save(t, cluster, rancherhost.Config{"values": `{"gate": "never"}`})
		r.shows(t, cluster, metav1.ConditionUnknown, `^\d+ of \d+ steps are done; gate: .*never`)
		save(t, cluster, rancherhost.Config{"values": `{"greeting": "corrected"}`})
		_, app := r.applied(t, cluster, "self.spec.platform.values.greeting == 'corrected'")
		assert.Equal(t, "corrected", app["greeting"])
	})
	step("a values change undoes neither a rollout nor an administrator's edit", func(t *testing.T) {
		r.merge(r.admin, r.recordRef("shop"), map[string]any{"spec": map[string]any{
			"allow":    []v1.Consent{v1.AllowDeleteVolumes},
			"assigned": v1.Assignment{To: v1.Versions{Platform: new(platform.Ref("1.2.0"))}, Overrides: v1.Versions{Platform: new(platform.Ref("1.1.0"))}},
		}})
		save(t, cluster, rancherhost.Config{"values": `{"greeting": "changed"}`})
		_, app := r.applied(t, cluster, "self.spec.platform.values.greeting == 'changed'")
		assert.Equal(t, map[string]string{"greeting": "changed", "platform": "1.2.0"}, app)
		assert.True(t, r.record("shop").Spec.Allows(v1.AllowDeleteVolumes))
	})
	step("the calls that Rancher does not make", func(t *testing.T) {
		require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
			checkDirectCalls(ctx, t, driver, cluster.Info())
			return nil
		}))
	})
	step("no failed edit crashes Rancher", func(t *testing.T) { r.checkFailedEdits(t, cluster) })
	step("no secret reaches a log, the metadata or the cluster's object", func(t *testing.T) {
		require.Contains(t, r.host.Log(), "keeping the cluster's endpoint")
		seen := fmt.Sprint(r.host.Log(), r.serverLogged(), cluster.State().Metadata, mustGet(t, r.local, cluster.Ref()))
		for _, secret := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker)), cluster.State().ServiceAccountToken} {
			assert.NotContains(t, seen, secret)
		}
	})
	step("delete", func(t *testing.T) {
		require.NoError(t, cluster.Delete())
		assert.Empty(t, r.recordNames())
		_, err := r.admin.Get(t.Context(), r.capiCluster("shop"))
		assert.True(t, object.IsAbsent(err))
	})
}

// checkFailedEdits takes a provisioned cluster named shop. The host fails the test if a pass would crash Rancher.
func (r *rancher) checkFailedEdits(t *testing.T, cluster *rancherhost.Cluster) {
	t.Run("an option that cannot be read", func(t *testing.T) {
		pools := cluster.Config["nodePools"]
		save(t, cluster, rancherhost.Config{"nodePools": "["})
		r.shows(t, cluster, metav1.ConditionFalse, "nodePools:1")
		save(t, cluster, rancherhost.Config{"nodePools": pools})
		r.shows(t, cluster, metav1.ConditionTrue, "")
	})
	t.Run("damaged metadata is written anew", func(t *testing.T) {
		cluster.SetMetadata(map[string]string{"slipwayMetadata": `{"form`})
		save(t, cluster, nil)
		assert.Contains(t, cluster.State().Metadata["slipwayMetadata"], `"name":"shop"`)
	})
	t.Run("an edit waits for a server that is down", func(t *testing.T) {
		r.stopServer()
		save(t, cluster, rancherhost.Config{"values": `{"greeting": "later"}`})
		r.startServer()
		_, app := r.applied(t, cluster, "self.spec.platform.values.greeting == 'later'")
		assert.Equal(t, "later", app["greeting"])
	})
	t.Run("a token that Rancher could not store", func(t *testing.T) {
		inside, secret := r.inside("shop"), object.NewRef(gvr.Secret, "kube-system", "slipway-rancher-access")
		setToken := func(token string) {
			r.merge(inside, secret, map[string]any{"data": map[string][]byte{"token": []byte(token)}})
		}
		defer setToken(cluster.State().ServiceAccountToken)
		for _, token := range []string{"\xff", strings.Repeat("<", 200<<10)} {
			setToken(token)
			save(t, cluster, nil)
		}
	})
	t.Run("a cluster that does not answer", func(t *testing.T) {
		harness.StopAPI(t, r.namespace, "shop")
		defer harness.StartAPI(t, r.namespace, "shop")
		began := time.Now()
		save(t, cluster, rancherhost.Config{"revision": cluster.Config["revision"], "waitSeconds": 301})
		assert.Less(t, time.Since(began), waitTimeout, "an edit does not wait for waitSeconds")
	})
}

func checkDirectCalls(ctx context.Context, t *testing.T, driver types.Driver, info *types.ClusterInfo) {
	capabilities, err := driver.GetCapabilities(ctx)
	require.NoError(t, err)
	assert.True(t, capabilities.HasGetVersionCapability() && capabilities.HasGetClusterSizeCapability())
	assert.False(t, capabilities.HasSetVersionCapability() || capabilities.HasSetClusterSizeCapability() || capabilities.HasEtcdBackupCapability())
	_, err = driver.ETCDRestore(ctx, info, nil, "a")
	for _, err := range []error{
		err, driver.ETCDSave(ctx, info, nil, "a"), driver.ETCDRemoveSnapshot(ctx, info, nil, "a"),
		driver.SetClusterSize(ctx, info, &types.NodeCount{Count: 1}), driver.SetVersion(ctx, info, &types.KubernetesVersion{Version: "v1.34.4"}),
	} {
		assert.ErrorContains(t, err, "not supported")
	}
	flags, err := driver.GetDriverUpdateOptions(ctx)
	require.NoError(t, err)
	assert.Contains(t, flags.Options, "values")
	assert.NotContains(t, flags.Options, "namespace")

	size, err := driver.GetClusterSize(ctx, info)
	require.NoError(t, err)
	assert.EqualValues(t, 2, size.Count)
	version, err := driver.GetVersion(ctx, info)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3", version.Version)
}
