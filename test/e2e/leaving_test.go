package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func deleteAndWait(t *testing.T, client *object.Client, ref object.Ref) {
	t.Helper()
	require.NoError(t, client.Do(t.Context(), ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
	}))
	awaitCheck(t, client, ref, object.Gone)
}

func TestAnOrphanedClustersFluxReleasesNeedNothingOfSlipways(t *testing.T) {
	t.Parallel()
	u, cluster, platform := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{}), fixture.New()
	inside := clientFor(t, cluster.Config)
	u.slipway("platform", "publish", platform.Dir(t, "1.0.0", fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: demo-app, namespace: shop}]"}),
		"--registry", platform.Registry(t))
	record := recordYAML("shop", "%s, platform: {name: %s, version: 1.0.0, delivery: Flux}, allow: [Adopt]", u.existing(cluster), platform.Name)
	release := object.Ref{APIVersion: "helm.toolkit.fluxcd.io/v2", Kind: "HelmRelease", Namespace: "shop", Name: "app"}
	const settled = "self.status.observedGeneration == self.metadata.generation && self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')"
	chartNamespaces := func() (namespaces []string) {
		all, err := inside.List(t.Context(), schema.FromAPIVersionAndKind("source.toolkit.fluxcd.io/v1", "HelmChart"), "", "")
		require.NoError(t, err)
		for _, o := range all {
			if o.GetDeletionTimestamp() == nil {
				namespaces = append(namespaces, o.GetNamespace())
			}
		}
		return namespaces
	}

	u.apply(record)
	u.slipway("delete", "shop", "--yes")
	assert.Equal(t, []string{"flux-system"}, chartNamespaces())
	u.apply(record)
	assert.Equal(t, []string{v1.SystemNamespace}, chartNamespaces(), "a new record takes the cluster back")
	u.slipway("delete", "shop", "--yes")

	deleteAndWait(t, inside, object.NewRef(gvr.Namespace, "", v1.SystemNamespace))
	await(t, inside, release, settled+" && self.status.history[0].version == 1")
	_, err := inside.Merge(t.Context(), release, map[string]any{"spec": map[string]any{"values": map[string]any{"data": map[string]string{"after": "slipway"}}}})
	require.NoError(t, err)
	await(t, inside, release, settled+" && self.status.history[0].version == 2")
}

// everything lists a cluster's objects, apart from those that come and go by themselves.
func everything(t *testing.T, client *object.Client) (all []string) {
	lists, err := client.Discovery().ServerPreferredResources()
	require.NoError(t, err)
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			found, err := client.List(t.Context(), schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind), "", "")
			require.NoError(t, object.IgnoreAbsent(err))
			for _, o := range found {
				if resource.Kind != "Event" && o.GetNamespace() != "kube-system" && o.GetNamespace() != "kube-node-lease" {
					all = append(all, object.RefOf(o).String())
				}
			}
		}
	}
	return slices.Sorted(slices.Values(all))
}

func TestUninstallLeavesNothingAndTouchesNoCluster(t *testing.T) {
	t.Parallel()
	home, cluster := harness.NewCluster(t, harness.ClusterOptions{}), harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	u := &team{t: t, namespace: "default", kubeconfig: home.Kubeconfig, admin: clientFor(t, home.Config)}
	admin, existing := &team{t: t, kubeconfig: home.Kubeconfig}, u.existing(cluster)
	await(t, u.admin, object.NewRef(gvr.ConfigMap, "default", "kube-root-ca.crt"), "true")
	before := everything(t, u.admin)
	f := &fleet{team: u, shard: "none", platform: fixture.New(), clients: []*object.Client{clientFor(t, cluster.Config)}}
	admin.slipway("init", "--operator", "--image", "registry.example.com/slipway:test")
	f.publish("1.0.0")
	u.apply(f.mainYAML("1.0.0", "hello", "") + "---\n" + recordYAML("shop", "%s, channel: {name: main}", existing))
	written := len(harness.Writes(t, "", cluster.Name))

	out := admin.try("no\n", "uninstall")
	assert.Equal(t, 2, out.code)
	assert.Contains(t, out.stderr, "with 1 record")
	require.True(t, u.record("shop").IsReady())

	t.Log("the namespace stays while it holds something that is not Slipway's")
	own := object.NewRef(gvr.Secret, v1.SystemNamespace, "mine")
	f.push("{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: slipway-system}}")
	out = admin.try("uninstall\n", "uninstall")
	require.Zero(t, out.code, out.stderr)
	assert.Regexp(t, `stays, because deleting it would delete these:\n  Secret slipway-system/mine\n$`, out.stdout)

	deleteAndWait(t, u.admin, own)
	admin.slipway("uninstall", "--yes")
	awaitCheck(t, u.admin, object.NewRef(gvr.Namespace, "", v1.SystemNamespace), object.Gone)
	assert.Equal(t, before, everything(t, u.admin))
	assert.Len(t, harness.Writes(t, "", cluster.Name), written)
	assert.Equal(t, "hello", f.greetingsAt("1.0.0", 0))
}
