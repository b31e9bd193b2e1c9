package capi_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
	"slipway.dev/slipway/test/harness"
)

func TestLifecycleOfAClusterFromAClusterctlTemplate(t *testing.T) {
	t.Parallel()
	f := newFixture(t, loadFile(t, "testdata/kubeadm.yaml"), "", strings.Repeat("long-", 12)+"one")
	// Another team's Cluster names a kind that is not installed, so it cannot be converted to the template's v1beta1.
	broken, err := templates.Objects("test", `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: a},
  spec: {paused: true, controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: AbsentControlPlane, name: a}}}`)
	require.NoError(t, err)
	broken[0].SetNamespace(harness.Namespace(t, harness.Admin(t)))
	_, err = f.admin.Apply(t.Context(), broken[0], object.Owner{ID: "test"})
	require.NoError(t, err)
	testLifecycle(f, "1 machine replaced")
}

func TestLifecycleOfAClusterFromAClusterClass(t *testing.T) {
	t.Parallel()
	testLifecycle(newFixture(t, builtin(t, "clusterclass"), "", strings.Repeat("long-", 12)+"two"), "up to 1 machine replaced, as the ClusterClass decides")
}

// testLifecycle takes a cluster with a real KubeadmControlPlane from creation to deletion. Its name is as long as one can be.
func testLifecycle(f *fixture, onImageChange string) {
	spec := &f.record.Spec
	spec.NodePools = []v1.NodePool{{Name: "general"}}
	f.secrets = map[string]string{"REGISTRY_TOKEN": "first"}
	assert.Equal(f, map[string]string{"control plane": "added with 1 machine", "general": "added with 1 machine"}, f.pools())
	assert.Contains(f, f.reconcile().Note(), "no network is installed")
	workload := f.installNetwork()

	f.Log("a new pool")
	spec.NodePools = append(spec.NodePools, v1.NodePool{
		Name: "gpu", Labels: map[string]string{"pool": "gpu"}, Taints: []v1.Taint{{Key: "gpu", Value: "true", Effect: "NoSchedule"}},
	})
	assert.Equal(f, map[string]string{"gpu": "added with 1 machine"}, f.pools())
	assert.Empty(f, f.reconcile().Note())
	nodes, err := workload.List(f.ctx, gvr.Node, "", "pool=gpu")
	require.NoError(f, err)
	require.Len(f, nodes, 1)
	assert.Contains(f, contract.Field(nodes[0], "spec.taints"), map[string]any{"key": "gpu", "value": "true", "effect": "NoSchedule"})
	count, err := capi.Count(f.ctx, f.admin, f.record.Namespace, f.record.Name)
	require.NoError(f, err)
	assert.Equal(f, v1.Count{Ready: 3, Total: 3}, count)

	f.Log("a repeat writes nothing, even with a changed Secret")
	f.secrets["REGISTRY_TOKEN"] = "second"
	before := f.writes()
	assert.Empty(f, f.reconcile().Plan().Changes)
	assert.Equal(f, before, f.writes())

	spec.NodePools[0].Replicas = new(int32(2))
	assert.Equal(f, map[string]string{"general": "scaled from 1 to 2"}, f.pools())
	spec.NodePools[0].Replicas = nil

	f.Log("an image change")
	old := f.names("Machine")
	spec.NodePools[1].Variables = map[string]string{"IMAGE": "cuda"}
	assert.Equal(f, map[string]string{"gpu": onImageChange}, f.pools())
	f.reconcile()
	assert.ElementsMatch(f, []any{"linux", "linux", "cuda"}, f.values("LocalMachine", "spec.image"))
	assert.Len(f, slices.DeleteFunc(f.names("Machine"), func(name string) bool { return slices.Contains(old, name) }), 1)

	f.Log("pool removal")
	spec.NodePools = spec.NodePools[:1]
	assert.Equal(f, map[string]string{"gpu": "removed with 1 machine"}, f.pools())
	if counted := f.reconcile().Count(); counted != nil {
		assert.EqualValues(f, 2, counted.Total, "status must not count the removed pool")
	}
	assert.Len(f, f.list("MachineDeployment"), 1)
	assert.Len(f, f.list("Machine"), 2)

	f.Log("an upgrade")
	spec.KubernetesVersion = "v1.34.3"
	assert.Equal(f, map[string]string{"control plane": "1 machine replaced", "general": "1 machine replaced"}, f.pools())
	work := f.apply()
	assert.Equal(f, "v1.33.5", work.RunningVersion())
	assert.Equal(f, []any{"v1.33.5"}, f.values("MachineDeployment", "spec.template.spec.version"), "pools wait for the control plane")
	require.NoError(f, f.work().Finish(f.within(testTimeout), f.store(), nil), "another run takes over")
	assert.Equal(f, []any{"v1.34.3", "v1.34.3"}, f.values("Machine", "spec.version"))

	if len(f.list("ClusterClass")) > 0 {
		f.Log("a class of another name")
		f.template.Spec.Patches = []v1.TemplatePatch{{Target: &v1.PatchTarget{Kind: "ClusterClass"}, Rename: "next"}}
		f.reconcile()
		assert.Equal(f, []string{"next"}, f.names("ClusterClass"))
	}

	f.Log("deletion")
	require.NoError(f, capi.Remove(f.within(testTimeout), f.admin, f.owner(), f.state))
	for _, kind := range []string{"Cluster", "Machine", "LocalCluster", "KubeadmControlPlane"} {
		assert.Empty(f, f.names(kind), kind)
	}
	for _, ref := range f.state.Objects {
		assert.NoError(f, f.admin.Wait(f.within(testTimeout), ref, object.Gone))
	}
}

// TestDayTwo shares one cluster with a hosted control plane between its cases.
func TestDayTwo(t *testing.T) {
	t.Parallel()
	f := newFixture(t, builtin(t, "local-hosted"), "", "hosted")
	spec := &f.record.Spec
	spec.NodePools = []v1.NodePool{{Name: "general", Replicas: new(int32(2))}}
	pool := &spec.NodePools[0]
	f.reconcile()
	workload := f.installNetwork()
	f.reconcile()
	step := func(name string, run func()) {
		if !t.Run(name, func(sub *testing.T) { f.T = sub; defer func() { f.T = t }(); run() }) {
			t.FailNow()
		}
	}

	step("PlanSaysWhichMachinesAreReplacedAndWritesNothing", func() {
		before := f.writes()
		pool.Labels = map[string]string{"node-role.kubernetes.io/worker": ""}
		assert.Equal(f, map[string]string{"general": "changed in place"}, f.pools())
		pool.Labels = map[string]string{"team": "shop"}
		assert.Equal(f, map[string]string{"general": "2 machines replaced"}, f.pools())
		pool.Labels, pool.Variables = nil, map[string]string{"IMAGE": "next"}
		assert.Equal(f, []capi.PoolChange{{Name: "general", Summary: "2 machines replaced", Replaced: 2}}, f.work().Plan().Pools)
		pool.Variables, pool.Replicas = nil, new(int32(1))
		assert.Equal(f, map[string]string{"general": "scaled from 2 to 1"}, f.pools())
		assert.Equal(f, before, f.writes())

		f.reconcile()
		old := f.names("Machine")
		pool.Labels = map[string]string{"node-role.kubernetes.io/worker": ""}
		f.reconcile()
		require.NoError(f, workload.WaitAll(f.within(testTimeout), gvr.Node, "", "node-role.kubernetes.io/worker", func(nodes []contract.Object) (bool, string, error) {
			return len(nodes) == 1, "not labelled", nil
		}))
		assert.Equal(f, old, f.names("Machine"))
	})

	step("OneTemplatePerContentAndOldOnesGo", func() {
		first := f.names("LocalMachineTemplate")
		pool.Variables = map[string]string{"IMAGE": "broken"}
		work := f.apply()
		err := f.await("broken", func(ctx context.Context) error { return work.Finish(ctx, f.store(), nil) })
		assert.ErrorContains(f, err, "MachineDeployment hosted-general: 0 of 1 machines ready, 1 to replace (hosted-general-", "the wait gives the provider's reason")
		assert.Len(f, f.names("LocalMachineTemplate"), 2, "the old one is in use")

		pool.Variables["IMAGE"] = "next"
		f.reconcile()
		second := f.names("LocalMachineTemplate")
		assert.Len(f, second, 1)
		assert.NotEqual(f, first, second)
		assert.Empty(f, f.reconcile().Plan().Changes)

		pool.Variables = nil
		f.reconcile()
		assert.Equal(f, first, f.names("LocalMachineTemplate"))
	})

	step("JumpsAndDowngradesAreRefusedBeforeAnyWrite", func() {
		defer func() { spec.KubernetesVersion = "v1.33.5" }()
		before := f.writes()
		for version, want := range map[string]string{"v1.35.0": "go one at a time: v1.34, then v1.35.0", "v1.32.9": "cannot be downgraded"} {
			spec.KubernetesVersion = version
			_, err := f.prepare()
			assert.ErrorContains(f, err, want)
			assert.True(f, problem.Is(err))
		}
		assert.Equal(f, before, f.writes())
	})

	step("AnotherControlPlaneIsRefused", func() {
		defer func(template *v1.ClusterTemplate) { f.template = template }(f.template)
		for name, want := range map[string]string{"local": "would drop the cluster's LocalControlPlane hosted", "clusterclass": "between a ClusterClass and plain objects"} {
			f.template = builtin(f.T, name)
			_, err := f.prepare()
			assert.ErrorContains(f, err, want)
		}
	})

	step("APausedClusterIsLeftAlone", func() {
		f.merge(*f.state.Cluster, "spec.paused", true)
		before := f.writes()
		pool.Replicas = new(int32(3))
		assert.True(f, f.reconcile().Paused())
		assert.ErrorContains(f, capi.StartRemoval(f.ctx, f.admin, f.owner(), f.state), "is paused")
		assert.Equal(f, before, f.writes())
		f.merge(*f.state.Cluster, "spec.paused", nil)
	})

	// The machines themselves are not waited for: only the count is tested.
	step("TheAutoscalersCountIsLeftAlone", func() {
		count := func() any { return f.values("MachineDeployment", "spec.replicas")[0] }
		f.merge(f.ref("MachineDeployment", "hosted-general"), "metadata.annotations", map[string]any{contract.PausedAnnotation: ""})
		pool.Replicas = new(int32(4))
		f.apply()
		pool.Replicas, pool.Autoscaling = nil, &v1.Autoscaling{Min: 2, Max: 10}
		assert.Equal(f, map[string]string{"general": "changed in place"}, f.pools())
		f.apply()
		assert.EqualValues(f, 4, count(), "autoscaling is switched on")

		f.merge(f.ref("MachineDeployment", "hosted-general"), "spec.replicas", 7, "scale")
		assert.Empty(f, f.work().Plan().Changes)
		spec.KubernetesVersion = "v1.34.3"
		assert.Equal(f, map[string]string{"control plane": "changed in place", "general": "7 machines replaced"}, f.pools())
		work := f.apply()
		assert.ErrorIs(f, f.await("0 of 7 machines", func(ctx context.Context) error { return work.Finish(ctx, f.store(), nil) }), context.Canceled)
		assert.Equal(f, []any{"v1.34.3"}, f.values("MachineDeployment", "spec.template.spec.version"))
		assert.EqualValues(f, 7, count())

		pool.Replicas, pool.Autoscaling = new(int32(0)), nil
		f.apply()
		assert.EqualValues(f, 0, count())
		f.merge(f.ref("MachineDeployment", "hosted-general"), "metadata.annotations", map[string]any{contract.PausedAnnotation: nil})
	})

	step("RemovalNamesItsBlockerAndKeepsCredentials", func() {
		f.template = f.template.DeepCopy()
		f.template.Spec.Patches = []v1.TemplatePatch{{Add: "{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {key: x}}"}}
		f.apply()
		pool.Replicas = new(int32(1))
		late := f.work() // As when the platform goes first, and the Cluster is deleted meanwhile.
		infrastructure := f.list("LocalCluster")[0]
		f.merge(object.RefOf(infrastructure), "metadata.finalizers", append(infrastructure.GetFinalizers(), "example.com/hold"))

		const blocker = "LocalCluster hosted is held by the finalizer example.com/hold"
		err := f.await(blocker, func(ctx context.Context) error { return capi.Remove(ctx, f.admin, f.owner(), f.state) })
		assert.ErrorContains(f, err, blocker)
		assert.Contains(f, f.names("Secret"), "cloud")

		f.merge(object.RefOf(infrastructure), "metadata.finalizers", nil)
		require.NoError(f, capi.Remove(f.within(testTimeout), f.admin, f.owner(), f.state))
		assert.NotContains(f, f.names("Secret"), "cloud")
		_, err = f.prepare()
		assert.ErrorContains(f, err, "once existed and is gone")
		assert.ErrorContains(f, late.Apply(f.ctx, f.store()), "once existed and is gone")
		assert.Empty(f, f.names("MachineDeployment"))
	})
}

func TestANewClusterIsRefusedAnotherClustersKubeconfig(t *testing.T) {
	t.Parallel()
	f := newFixture(t, builtin(t, "local-hosted"), "", "shop")
	f.work()
	secret := &unstructured.Unstructured{}
	secret.SetGroupVersionKind(gvr.Secret)
	secret.SetNamespace(f.record.Namespace)
	secret.SetName("shop-kubeconfig")
	_, err := f.admin.Apply(f.ctx, secret, object.Owner{ID: "test"})
	require.NoError(t, err)
	_, err = f.prepare()
	assert.ErrorContains(t, err, "shop-kubeconfig exists, and would be taken for the kubeconfig of the new cluster")

	f.state.Created = true // As in a restore that has brought back the Secrets, and not yet the Cluster.
	_, err = f.prepare()
	require.ErrorContains(t, err, "once existed and is gone")
	assert.NotContains(t, err.Error(), "rename that Secret")
}
