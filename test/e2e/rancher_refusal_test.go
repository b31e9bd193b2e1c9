package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/rancherhost"
)

// This test has no operator, so its records get no machines. Its Clusters have no status subresource, as up to Rancher 2.14.
func TestRancherRefusesBeforeWriting(t *testing.T) {
	t.Parallel()
	r := newRancher(t, false)
	assert.Equal(t, "slipway", r.host.Name)
	cluster := r.host.NewCluster("shop", r.config(rancherhost.Config{"namespace": "default", "waitSeconds": 1}))

	t.Log("a record is made only once Rancher has called the driver, since it would not call for the deletion either")
	r.shows(t, cluster, metav1.ConditionUnknown, "Waiting for Rancher to start")
	require.ErrorContains(t, cluster.Reconcile(), "the cluster is not ready after 1s")
	r.shows(t, cluster, metav1.ConditionFalse, `^Slipway cannot make this cluster: namespace: "default" is not open to Rancher; use `+r.namespace)
	assert.ErrorContains(t, cluster.Reconcile(), "is not open to Rancher", "Rancher 2.14 shows the driver's error")

	r.apply(recordYAML("taken", "template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3, suspend: true"), "--no-wait")
	for want, changes := range map[string]rancherhost.Config{
		`did you mean "local-hosted"\?`:       {"template": "local-hostd"},
		"kubernetesVersion: must be a string": {"kubernetesVersion": 1.30},
		"nodePools: must be a string":         {"nodePools": []any{map[string]any{"name": "general"}}},
		"/taken belongs to another cluster":   {"recordName": "taken"},
	} {
		cluster.SetConfig(r.config(changes))
		r.shows(t, cluster, metav1.ConditionFalse, want)
	}
	require.Equal(t, []string{"taken"}, r.recordNames())

	t.Run("users may add only shared Secrets", func(t *testing.T) { r.checkSharedSecrets(t, cluster) })
	t.Run("the server answers no one but the driver, and deletes nothing for a cluster that Rancher keeps", func(t *testing.T) {
		server := connection.Client{URL: r.host.Env["SLIPWAY_SERVER_URL"]}
		for _, id := range []string{cluster.ID, "c-absent"} {
			_, err := server.Connect(t.Context(), connection.Metadata{ClusterID: id}.WithKey())
			assert.ErrorContains(t, err, "403")
			_, err = server.Remove(t.Context(), id)
			assert.ErrorContains(t, err, "409")
		}
		assert.Nil(t, r.record("shop").DeletionTimestamp)
	})
	t.Run("the server's account has no rights elsewhere", func(t *testing.T) {
		for ask, want := range map[authorizationv1.ResourceAttributes]bool{
			{Verb: "get", Resource: "secrets", Namespace: r.namespace}:                                             true,
			{Verb: "get", Resource: "secrets", Namespace: "default"}:                                               false,
			{Verb: "get", Resource: "secrets", Namespace: "slipway-system"}:                                        false,
			{Verb: "patch", Resource: "configmaps", Namespace: "slipway-system"}:                                   false,
			{Verb: "create", Resource: "pods", Namespace: r.namespace}:                                             false,
			{Verb: "create", Group: "slipway.dev", Resource: "platforms"}:                                          false,
			{Verb: "create", Group: "slipway.dev", Resource: "workloadclusters", Namespace: "default"}:             false,
			{Verb: "create", Group: "rbac.authorization.k8s.io", Resource: "rolebindings", Namespace: r.namespace}: false,
		} {
			review, err := kubernetes.NewForConfigOrDie(r.account).AuthorizationV1().SelfSubjectAccessReviews().Create(t.Context(),
				&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &ask}}, metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, want, review.Status.Allowed, "%+v", ask)
		}
	})

	t.Log("a record that an administrator deletes is not made again")
	r.slipway("delete", "shop", "--yes")
	r.shows(t, cluster, metav1.ConditionFalse, "this cluster's record is gone")
	assert.Equal(t, []string{"taken"}, r.recordNames())

	t.Run("check and uninstall", func(t *testing.T) { r.checkSetup(t, cluster) })
}

// checkSharedSecrets takes a cluster named shop that has no record yet.
func (r *rancher) checkSharedSecrets(t *testing.T, cluster *rancherhost.Cluster) {
	platform := fixture.New()
	r.publish(platform, "1.0.0")
	for _, name := range []string{"theirs", "shared"} {
		r.putSecret(name, "Opaque", map[string]string{"values.yaml": "greeting: hello", "other": "greeting: private"})
	}
	r.setShared("shared", "true")
	set := func(changes rancherhost.Config) {
		config := r.config(rancherhost.Config{"platform": platform.Name, "platformVersion": "1.0.0", "variablesFrom": "[]", "valuesFrom": "[]", "imagePullSecrets": "[]"})
		maps.Copy(config, changes)
		cluster.SetConfig(config)
	}
	refuseEach := func(name string) {
		t.Helper()
		for option, list := range map[string]string{
			"variablesFrom":    `[{"secretRef": {"name": "` + name + `"}}]`,
			"valuesFrom":       `[{"secretRef": {"name": "` + name + `", "key": "other"}}]`,
			"imagePullSecrets": `[{"name": "` + name + `"}]`,
		} {
			set(rancherhost.Config{option: list})
			r.shows(t, cluster, metav1.ConditionFalse, option+": Secret "+r.namespace+"/"+name+" does not exist or is not shared")
		}
	}
	accept := func(secret, greeting string) {
		t.Helper()
		set(rancherhost.Config{"valuesFrom": `[{"secretRef": {"name": "` + secret + `"}}]`, "values": "greeting: " + greeting})
		await(t, r.admin, r.recordRef("shop"), fmt.Sprintf("self.spec.platform.values.greeting == %q", greeting))
		r.shows(t, cluster, metav1.ConditionUnknown, "Waiting for Slipway's operator")
	}

	t.Log("a new cluster")
	refuseEach("theirs")
	refuseEach("absent")
	set(rancherhost.Config{"imagePullSecrets": `[{"name": "../theirs"}]`})
	r.shows(t, cluster, metav1.ConditionFalse, "is not the name of a Secret")
	require.NotContains(t, r.recordNames(), "shop")
	accept("shared", "first")

	t.Log("a reference that the record has outlasts the label, but allows no other use of that Secret")
	r.setShared("shared", "false")
	accept("shared", "second")
	refuseEach("shared")

	t.Log("a Secret that Slipway made for this cluster needs no label")
	r.merge(r.admin, r.recordRef("shop"), map[string]any{"metadata": map[string]any{"annotations": map[string]any{v1.IDAnnotation: "shop-id"}}})
	state := manifestOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster.%s.shop, namespace: slipway-system}, data: {format: "1", state.json: '{"id": "shop-id"}'}}`, r.namespace)
	require.NoError(t, forceApply(t.Context(), r.admin, state))
	own := manifestOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: made, namespace: %s}, stringData: {values.yaml: 'greeting: own'}}", r.namespace)
	_, err := r.admin.Apply(t.Context(), own, object.Owner{ID: "shop-id"})
	require.NoError(t, err)
	accept("made", "third")
}

// checkSetup takes a cluster that is not provisioned. No pod runs in the local cluster.
func (r *rancher) checkSetup(t *testing.T, cluster *rancherhost.Cluster) {
	oldToken := manifestOf(t, "{apiVersion: v1, kind: Secret, metadata: {name: slipway-rancher, namespace: slipway-system}}")
	require.NoError(t, forceApply(t.Context(), r.local, oldToken))
	out := r.inLocal("install", "--image", "registry.example.com/slipway:next", "--namespaces", "labs", "--timeout", "1s")
	assert.Equal(t, 1, out.code, out.stderr)
	assert.Regexp(t, regexp.MustCompile(`missing  Operator: .*\nmissing  Server: Deployment .* is not ready.*\nok       Driver\nok       Extension\n`+
		`missing  Cluster API: .*\nmissing  Users: .*"Use Slipway"\nok `), out.stdout)
	for _, ref := range []object.Ref{object.RefOf(oldToken), {APIVersion: "rbac.authorization.k8s.io/v1", Kind: "RoleBinding", Namespace: r.namespace, Name: "slipway-rancher"}} {
		_, err := r.local.Get(t.Context(), ref)
		assert.True(t, object.IsAbsent(err), "%s: %v", ref, err)
	}

	assert.Contains(t, r.inLocal("uninstall", "--yes").stderr, "Rancher is still making the cluster shop")
	r.stopServer()
	finishProvisioning := map[string]any{"driver": "slipway", "conditions": []any{map[string]any{"type": "Provisioned", "status": "True"}}}
	r.merge(r.local, cluster.Ref(), map[string]any{"status": finishProvisioning})
	assert.Contains(t, r.inLocal("uninstall").stderr, "pass --yes")
	out = r.inLocal("uninstall", "--yes")
	require.Zero(t, out.code, out.stderr)
	await(t, r.local, cluster.Ref(), "self.status.driver == 'imported' && !has(self.spec.genericEngineConfig)")
	for _, ref := range []object.Ref{rancherhost.Driver, rancherhost.Plugin, object.NewRef(gvr.ServiceAccount, v1.SystemNamespace, "slipway-rancher")} {
		_, err := r.local.Get(t.Context(), ref)
		assert.True(t, object.IsAbsent(err), "%s: %v", ref, err)
	}
	mustGet(t, r.local, object.NewRef(gvr.Deployment, v1.SystemNamespace, "slipway-operator"))
	assert.Contains(t, r.inLocal("check").stdout, `Server: it is not installed; run "slipway rancher install"`)
}
