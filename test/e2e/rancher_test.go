package e2e

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/rancherhost"
)

func (r *rancher) capiCluster(name string) object.Ref {
	return object.NewRef(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Cluster"}, r.namespace, name)
}

func TestRancherLifecycle(t *testing.T) {
	t.Parallel()
	const marker = "marker-password"
	r, platform := newRancher(t), fixture.New()
	for _, version := range []string{"1.0.0", "1.2.0"} {
		r.publish(platform, version)
	}
	r.putSecret("values", "Opaque", map[string]string{"values.yaml": "password: " + marker})
	r.setShared("values", "true")
	record := object.NewRef(gvr.WorkloadCluster, r.namespace, "shop")
	cluster := r.newCluster("shop", rancherhost.Config{
		"platform": platform.Name, "platformVersion": "1.0.0", "values": `{"greeting": "1.30"}`,
		"valuesFrom": `[{"secretRef": {"name": "values"}}]`, "register": []string{"ClusterProfile"},
	})
	step := func(name string, run func(*testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	edit := func(t *testing.T, changes rancherhost.Config) (nodes int, app map[string]string) {
		cluster.Edit(changes)
		require.NoError(t, cluster.Reconcile())
		assert.Equal(t, "Running", cluster.State().Status)
		return seenByRancher(t, cluster)
	}

	step("create", func(t *testing.T) {
		nodes, app := edit(t, nil)
		assert.Equal(t, 1, nodes)
		assert.Equal(t, "1.30", app["greeting"])
		assert.True(t, r.record("shop").IsReady())

		claims, err := base64.RawURLEncoding.DecodeString(strings.Split(cluster.State().ServiceAccountToken, ".")[1])
		require.NoError(t, err)
		assert.NotContains(t, string(claims), `"exp"`, "Rancher never refreshes the token")
		capi, err := r.admin.Get(t.Context(), r.capiCluster("shop"))
		require.NoError(t, err)
		assert.Equal(t, "false", capi.GetLabels()["cluster-api.cattle.io/rancher-auto-import"], "Turtles would import it again")
	})
	step("scale", func(t *testing.T) {
		token := cluster.State().ServiceAccountToken
		nodes, _ := edit(t, rancherhost.Config{"nodePools": `[{"name": "general", "replicas": 2}]`})
		assert.Equal(t, 2, nodes)
		assert.Equal(t, token, cluster.State().ServiceAccountToken)
	})
	step("a refused edit is reported on the record, and the next save applies it", func(t *testing.T) {
		before := r.record("shop")
		save(t, cluster, rancherhost.Config{"platformVersion": "1.1.0"})
		assert.Equal(t, before.Spec, r.record("shop").Spec)
		assert.Regexp(t, `RancherSynced +Invalid.*was not applied(?s:.*)1.1.0 is not published`, r.slipway("status", "shop").stdout)

		r.publish(platform, "1.1.0")
		save(t, cluster, nil)
		_, app := seenByRancher(t, cluster)
		assert.Equal(t, "1.1.0", app["platform"])
		assert.Empty(t, r.unsynced("shop"))
	})
	step("no failed edit crashes Rancher", func(t *testing.T) { r.checkFailedEdits(t, cluster) })
	step("an edit that outlasts waitSeconds is stored, and can be corrected", func(t *testing.T) {
		save(t, cluster, rancherhost.Config{"values": `{"gate": "never"}`, "waitSeconds": 1})
		assert.JSONEq(t, `{"gate": "never"}`, string(r.record("shop").Spec.Platform.Values.Raw))
		assert.False(t, r.record("shop").IsReady())
		assert.Empty(t, r.unsynced("shop"))

		_, app := edit(t, rancherhost.Config{"values": `{"greeting": "corrected"}`, "waitSeconds": waitTimeout.Seconds()})
		assert.Equal(t, "corrected", app["greeting"])
	})
	step("a values change undoes neither a rollout nor an administrator's edit", func(t *testing.T) {
		_, err := r.admin.Merge(t.Context(), record, map[string]any{"spec": map[string]any{
			"allow":    []v1.Consent{v1.AllowDeleteVolumes},
			"assigned": v1.Assignment{To: v1.Versions{Platform: new(platform.Ref("1.2.0"))}, Overrides: v1.Versions{Platform: new(platform.Ref("1.1.0"))}},
		}})
		require.NoError(t, err)
		_, app := edit(t, rancherhost.Config{"values": `{"greeting": "changed"}`})
		assert.Equal(t, map[string]string{"greeting": "changed", "platform": "1.2.0"}, app)
		assert.True(t, r.record("shop").Spec.Allows(v1.AllowDeleteVolumes))
	})
	step("the calls that Rancher does not make", func(t *testing.T) {
		require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
			checkDirectCalls(ctx, t, driver, cluster.Info())
			return nil
		}))
	})
	step("no secret reaches Rancher's log or metadata", func(t *testing.T) {
		require.Contains(t, r.host.Log(), "machines:ready")
		for _, secret := range []string{marker, base64.StdEncoding.EncodeToString([]byte(marker)), cluster.State().ServiceAccountToken} {
			assert.NotContains(t, r.host.Log(), secret)
			for _, value := range cluster.State().Metadata {
				assert.NotContains(t, value, secret)
			}
		}
	})
	step("delete", func(t *testing.T) {
		info, token := cluster.Info(), cluster.State().ServiceAccountToken
		require.NoError(t, cluster.Delete())
		assert.Empty(t, r.recordNames())
		_, err := r.admin.Get(t.Context(), r.capiCluster("shop"))
		assert.True(t, object.IsAbsent(err))

		require.NoError(t, r.host.Call(func(ctx context.Context, driver types.Driver) error {
			_, err := driver.Update(ctx, info, rancherhost.Options(cluster.ID, "shop", cluster.Config))
			assert.ErrorContains(t, err, "is gone", "a lost record must not create a second cluster")
			assert.NoError(t, driver.Remove(ctx, info))

			info.ServiceAccountToken = token
			reply, err := driver.Update(ctx, info, rancherhost.Options(cluster.ID, "shop", cluster.Config))
			assert.Equal(t, token, reply.GetServiceAccountToken(), "a lost record must not crash Rancher")
			return err
		}))
	})
}

func checkDirectCalls(ctx context.Context, t *testing.T, driver types.Driver, info *types.ClusterInfo) {
	capabilities, err := driver.GetCapabilities(ctx)
	require.NoError(t, err)
	assert.True(t, capabilities.HasGetVersionCapability() && capabilities.HasSetVersionCapability())
	assert.True(t, capabilities.HasGetClusterSizeCapability() && capabilities.HasSetClusterSizeCapability())
	assert.False(t, capabilities.HasEtcdBackupCapability())
	_, err = driver.ETCDRestore(ctx, info, nil, "a")
	for _, err := range []error{err, driver.ETCDSave(ctx, info, nil, "a"), driver.ETCDRemoveSnapshot(ctx, info, nil, "a")} {
		assert.ErrorContains(t, err, "not supported")
	}
	flags, err := driver.GetDriverUpdateOptions(ctx)
	require.NoError(t, err)
	assert.Contains(t, flags.Options, "values")
	assert.NotContains(t, flags.Options, "namespace")

	require.NoError(t, driver.SetClusterSize(ctx, info, &types.NodeCount{Count: 1}))
	size, err := driver.GetClusterSize(ctx, info)
	require.NoError(t, err)
	assert.EqualValues(t, 1, size.Count)

	require.NoError(t, driver.SetVersion(ctx, info, &types.KubernetesVersion{Version: "v1.34.4"}))
	version, err := driver.GetVersion(ctx, info)
	require.NoError(t, err)
	assert.Equal(t, "v1.34.4", version.Version)
}
