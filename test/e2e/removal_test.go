package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// kubectlDelete deletes an object as anyone might, with no regard for its owner.
func kubectlDelete(t *testing.T, client *object.Client, ref object.Ref, dryRun ...string) error {
	return client.Do(t.Context(), ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{DryRun: dryRun})
	})
}

// kubectlCreate creates an object as anyone might, with no owner.
func kubectlCreate(t *testing.T, client *object.Client, o *unstructured.Unstructured) {
	t.Helper()
	require.NoError(t, client.Do(t.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Create(ctx, o, metav1.CreateOptions{})
		return err
	}))
}

func manifestOf(t *testing.T, format string, a ...any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, a...), o))
	return o
}

func mustGet(t *testing.T, client *object.Client, ref object.Ref) *unstructured.Unstructured {
	t.Helper()
	o, err := client.Get(t.Context(), ref)
	require.NoError(t, err)
	return o
}

// publishBundle publishes a new platform with one bundle, and returns the part of a spec that installs it directly.
func (u *team) publishBundle(bundle string) (fixture.Platform, string) {
	platform := fixture.New()
	u.slipway("platform", "publish", platform.Dir(u.t, "1.0.0", fixture.Files{"bundles/full.yaml": bundle}), "--registry", platform.Registry(u.t))
	return platform, "platform: {name: " + platform.Name + ", version: 1.0.0, delivery: Direct}"
}

// awaitRefusal waits for an admission policy to see the object that makes it refuse a deletion.
func awaitRefusal(t *testing.T, client *object.Client, ref object.Ref, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.ErrorContains(c, kubectlDelete(t, client, ref, metav1.DryRunAll), want)
	}, time.Minute, 100*time.Millisecond)
	require.ErrorContains(t, kubectlDelete(t, client, ref), want)
}

func TestAPullSecretThatIsAlreadyGoneDoesNotKeepTheOthers(t *testing.T) {
	t.Parallel()
	u, cluster := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	inside, existing := clientFor(t, cluster.Config), u.existing(cluster)
	u.putPullSecret("pull")
	u.apply(recordYAML("c", "%s, imagePullSecrets: [{name: pull, namespaces: [default, kube-public, kube-system]}]", existing))
	require.NoError(t, kubectlDelete(t, inside, object.NewRef(gvr.Secret, "default", "pull")))
	mustGet(t, inside, object.NewRef(gvr.Secret, "kube-system", "pull"))

	u.apply(recordYAML("c", "%s", existing))
	for _, namespace := range []string{"kube-public", "kube-system"} {
		_, err := inside.Get(t.Context(), object.NewRef(gvr.Secret, namespace, "pull"))
		assert.True(t, object.IsAbsent(err), namespace)
	}
}

func TestStrayDeletionsDestroyNothing(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	platform, install := u.publishBundle(`objects: [{name: web, namespace: default, manifests: [{apiVersion: v1, kind: Service, metadata: {name: web},
  spec: {type: LoadBalancer, ports: [{port: 80}]}}]}]`)
	u.apply(recordYAML("shop", "%s, %s", hostedSpec, install))
	inside, cluster, service := u.inside("shop"), object.NewRef(capiClusterKind, u.namespace, "shop"), object.NewRef(gvr.Service, "default", "web")
	uids := func() [2]any {
		return [2]any{mustGet(t, u.admin, cluster).GetUID(), mustGet(t, inside, service).GetUID()}
	}
	before, writes := uids(), len(harness.Writes(t, u.namespace, "shop"))

	awaitRefusal(t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), "this record is protected")
	awaitRefusal(t, u.admin, object.NewRef(gvr.Namespace, "", u.namespace), "holds WorkloadCluster shop")
	awaitRefusal(t, u.admin, object.NewRef(gvr.Platform, "", platform.Ref("1.0.0").ObjectName()), "/shop runs this version")
	assert.NoError(t, kubectlDelete(t, u.admin, object.NewRef(gvr.Namespace, "", harness.Namespace(t, harness.Admin(t))), metav1.DryRunAll), "other namespaces are free to go")

	t.Log("Orphan leaves the cluster, and only a record that asks to may take it again")
	u.slipway("delete", "shop", "--yes", "--orphan")
	assert.Empty(t, harness.Writes(t, u.namespace, "shop")[writes:])
	assert.Contains(t, u.try(recordYAML("shop", "%s, %s", hostedSpec, install), "apply", "-f", "-").stderr, "Adopt")

	t.Log("deleting an existing record leaves the cluster, whatever its policy")
	u.apply(recordYAML("view", "existing: {cluster: {name: shop}}, %s, allow: [Adopt], deletionPolicy: Delete", install))
	writes = len(harness.Writes(t, u.namespace, "shop"))
	u.slipway("delete", "view", "--yes")
	assert.Empty(t, harness.Writes(t, u.namespace, "shop")[writes:])

	adopting := recordYAML("shop", "%s, %s, allow: [Adopt]", hostedSpec, install)
	plan := u.try(adopting, "plan", "-f", "-")
	assert.Contains(t, plan.stdout, "Adopt: take the cluster over", "the plan must include the platform")
	assert.NotContains(t, plan.stderr, "unchecked")
	u.apply(adopting)
	assert.Equal(t, before, uids())
	assert.Nil(t, mustGet(t, u.admin, cluster).GetDeletionTimestamp())
}

// The shared admin cluster's CRD cannot be deleted, nor can a Cluster there be restored without losing its API server.
// So this admin cluster has Cluster API's kinds and none of its controllers.
func TestRestoringTheClusterAndDeletingOurCRDDestroyNothing(t *testing.T) {
	t.Parallel()
	u := newTeamWithoutControllers(t)
	record := recordYAML("shop", "%s, deletionPolicy: Delete", hostedSpec)
	u.apply(record, "--no-wait")
	id := u.record("shop").Annotations[v1.IDAnnotation]

	for _, ref := range []object.Ref{
		object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"),
		object.NewRef(capiClusterKind, u.namespace, "shop"),
		{APIVersion: sandboxGroup + "/v1alpha1", Kind: "LocalCluster", Namespace: u.namespace, Name: "shop"},
		{APIVersion: sandboxGroup + "/v1alpha1", Kind: "LocalControlPlane", Namespace: u.namespace, Name: "shop"},
	} {
		restore(t, u.admin, ref, nil)
	}
	assert.Zero(t, u.try(record, "plan", "-f", "-", "--exit-code").code)
	awaitRefusal(t, u.admin, object.NewRef(gvr.Namespace, "", u.namespace), "holds WorkloadCluster shop")

	t.Log("a namesake of a record that lost its finalizer gets the cluster only with Adopt, and cannot delete it")
	stored := object.NewRef(gvr.WorkloadCluster, u.namespace, "shop")
	_, err := u.admin.Merge(t.Context(), stored, map[string]any{"metadata": map[string]any{"finalizers": nil}})
	require.NoError(t, err)
	require.NoError(t, kubectlDelete(t, u.admin, stored))
	assert.Contains(t, u.try(record, "apply", "-f", "-", "--no-wait").stderr, "the state of an earlier record of this name")
	namesake := manifestOf(t, "%s", record)
	namesake.SetNamespace(u.namespace)
	namesake.SetFinalizers([]string{v1.Finalizer})
	kubectlCreate(t, u.admin, namesake)
	assert.Contains(t, u.try("", "delete", "shop", "--yes").stderr, "set spec.deletionPolicy to Orphan")
	u.slipway("delete", "shop", "--yes", "--orphan")
	u.apply(recordYAML("shop", "%s, deletionPolicy: Delete, allow: [Adopt]", hostedSpec), "--no-wait")
	assert.True(t, object.OwnedBy(mustGet(t, u.admin, object.NewRef(capiClusterKind, u.namespace, "shop")), id))

	crd := object.NewRef(gvr.CRD, "", "workloadclusters.slipway.dev")
	require.NoError(t, kubectlDelete(t, u.admin, crd))
	await(t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), "has(self.metadata.deletionTimestamp)")
	u.slipway("delete", "shop", "--yes")
	awaitCheck(t, u.admin, crd, object.Gone)
	assert.Nil(t, mustGet(t, u.admin, object.NewRef(capiClusterKind, u.namespace, "shop")).GetDeletionTimestamp())
}

// restore replaces an object with a copy that has a new UID and no status, as restoring a backup does.
func restore(t *testing.T, client *object.Client, ref object.Ref, between func()) {
	t.Helper()
	backup := mustGet(t, client, ref)
	_, err := client.Merge(t.Context(), ref, map[string]any{"metadata": map[string]any{"finalizers": nil}})
	require.NoError(t, err)
	require.NoError(t, kubectlDelete(t, client, ref))
	awaitCheck(t, client, ref, object.Gone)
	if between != nil {
		between()
	}
	delete(backup.Object, "status")
	backup.SetUID("")
	backup.SetResourceVersion("")
	backup.SetOwnerReferences(nil)
	backup.SetManagedFields(nil)
	kubectlCreate(t, client, backup)
}

func TestARestoreChangesNothingAndALostClusterIsNotCreatedAgain(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	_, install := u.publishBundle(`
releases: [{name: network, chart: demo-network, namespace: network, privileged: true, bootstrap: true}]
secrets: [{name: key, namespace: default, type: random}]`)
	record := recordYAML("shop", "%s, %s, nodePools: [{name: general}], deletionPolicy: Delete", hostedSpec, install)
	u.apply(record)
	machineKind := capiClusterKind.GroupVersion().WithKind("Machine")
	machines, err := u.admin.List(t.Context(), machineKind, u.namespace, "")
	require.NoError(t, err)
	require.Len(t, machines, 1)
	writes, cluster := len(harness.Writes(t, u.namespace, "shop")), object.NewRef(capiClusterKind, u.namespace, "shop")
	stalls := func(want string) {
		out := u.try(record, "apply", "-f", "-")
		assert.Equal(t, 2, out.code, out.stderr)
		assert.Contains(t, out.stderr, want)
		assert.True(t, meta.IsStatusConditionTrue(u.record("shop").Status.Conditions, v1.ConditionStalled))
	}

	t.Log("restore the record, its state and its templates")
	restore(t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), nil)
	restore(t, u.admin, object.NewRef(gvr.ConfigMap, v1.SystemNamespace, "cluster."+u.namespace+".shop"), func() { stalls("is missing; restore it") })
	for _, kind := range []schema.GroupVersionKind{
		{Group: "infrastructure.sandbox.slipway.dev", Version: "v1alpha1", Kind: "LocalMachineTemplate"},
		{Group: "bootstrap.cluster.x-k8s.io", Version: "v1beta2", Kind: "KubeadmConfigTemplate"},
	} {
		templates, err := u.admin.List(t.Context(), kind, u.namespace, "")
		require.NoError(t, err)
		require.Len(t, templates, 1)
		restore(t, u.admin, object.RefOf(templates[0]), nil)
	}
	u.apply(record)
	assert.Empty(t, harness.Writes(t, u.namespace, "shop")[writes:])
	requireAll(t, u.admin, machineKind, u.namespace, 1, fmt.Sprintf("self.metadata.uid == %q && !has(self.metadata.deletionTimestamp)", machines[0].GetUID()))
	restored := u.record("shop")
	assert.Equal(t, restored.Spec.Target(), restored.Status.Running)

	t.Log("take the Cluster away")
	require.NoError(t, kubectlDelete(t, u.admin, cluster))
	awaitCheck(t, u.admin, cluster, object.Gone)
	stalls("Cluster " + u.namespace + "/shop")
	requireAll(t, u.admin, capiClusterKind, u.namespace, 0, "true")
}

func TestARecordCanManageTheAdminClusterFromSlipwaysNamespace(t *testing.T) {
	t.Parallel()
	bare := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	u := &team{t: t, namespace: v1.SystemNamespace, kubeconfig: bare.Kubeconfig, admin: clientFor(t, bare.Config)}
	u.slipway("init")
	u.putPullSecret("pull")
	u.apply(recordYAML("admin", "existing: {adminCluster: true}, imagePullSecrets: [{name: pull, namespaces: [default]}]"))
	awaitRefusal(t, u.admin, object.NewRef(gvr.Namespace, "", v1.SystemNamespace), "this namespace holds")
	u.slipway("delete", "admin", "--yes")
	mustGet(t, u.admin, object.NewRef(gvr.Secret, "default", "pull"))
}
