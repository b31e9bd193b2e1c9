package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestRegistrationsAreSkippedMadeAndRemoved(t *testing.T) {
	t.Parallel()
	corpus := filepath.Join(harness.Corpus(t), "platform")
	bare, cluster := harness.NewCluster(t, harness.ClusterOptions{APIOnly: true}), harness.NewCluster(t, harness.ClusterOptions{})
	u := newTeamOn(t, bare.Config, bare.Kubeconfig)
	existing := u.existing(cluster)
	record := recordYAML("shop", "%s, register: [ClusterProfile, ArgoCD, Verrazzano]", existing)
	managedKind := schema.GroupVersionKind{Group: "clusters.verrazzano.io", Version: "v1alpha1", Kind: "VerrazzanoManagedCluster"}

	u.apply(record)
	registered := meta.FindStatusCondition(u.record("shop").Status.Conditions, v1.ConditionRegistered)
	assert.Equal(t, v1.ReasonSkipped, registered.Reason)
	assert.Contains(t, registered.Message, "Application.argoproj.io is not installed")
	assert.True(t, u.record("shop").IsReady())

	harness.InstallCRDs(t, bare.Config, filepath.Join(corpus, "clusterprofile/crds"), filepath.Join(corpus, "verrazzano/crds"))
	argo := manifestOf(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: applications.argoproj.io},
  spec: {group: argoproj.io, scope: Namespaced, names: {kind: Application, plural: applications},
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	kubectlCreate(t, u.admin, argo)
	awaitCheck(t, u.admin, object.RefOf(argo), object.Ready)
	for _, namespace := range []string{"argocd", "verrazzano-mc"} {
		kubectlCreate(t, u.admin, manifestOf(t, "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace))
	}
	u.apply(record)
	assert.Contains(t, meta.FindStatusCondition(u.record("shop").Status.Conditions, v1.ConditionRegistered).Message, "is not allowed for namespace")
	requireAll(t, u.admin, gvr.Secret, "argocd", 0, "true")

	t.Log("an administrator chooses the project, and which labels a team may set")
	kubectlCreate(t, u.admin, manifestOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: slipway-argocd, namespace: slipway-system},
  data: {%s: "{project: shop, labels: {tier: team}, recordLabels: [region]}"}}`, u.namespace))
	label := func(labels map[string]any) {
		_, err := u.admin.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), map[string]any{"metadata": map[string]any{"labels": labels}})
		require.NoError(t, err)
	}
	for _, region := range []string{"eu", "us"} { // A registration that exists keeps its labels.
		label(map[string]any{"env": "prod", "tier": "admin", "region": region})
		u.apply(record)
		requireAll(t, u.admin, gvr.Secret, "argocd", 1,
			"!has(self.metadata.labels.env) && self.metadata.labels.tier == 'team' && self.metadata.labels.region == 'eu' && self.data.project == 'c2hvcA=='")
	}
	assert.True(t, meta.IsStatusConditionTrue(u.record("shop").Status.Conditions, v1.ConditionRegistered))
	requireAll(t, u.admin, clusterProfileKind, u.namespace, 1, "self.spec.clusterManager.name == 'slipway' && "+conditionTrue("ControlPlaneHealthy")+
		" && self.status.accessProviders[0].cluster.extensions[0].extension.name == '"+cluster.Name+"'")
	requireAll(t, u.admin, managedKind, "verrazzano-mc", 1, "self.metadata.name.startsWith('shop-')")

	t.Log("Argo CD's Secret opens the cluster")
	secrets, err := u.admin.List(t.Context(), gvr.Secret, "argocd", "argocd.argoproj.io/secret-type=cluster")
	require.NoError(t, err)
	require.Len(t, secrets, 1)
	var (
		secret corev1.Secret
		config struct {
			BearerToken     string
			TLSClientConfig struct{ CAData []byte }
		}
	)
	require.NoError(t, object.Into(secrets[0], &secret))
	require.NoError(t, json.Unmarshal(secret.Data["config"], &config))
	asArgo := clientFor(t, &rest.Config{Host: string(secret.Data["server"]), BearerToken: config.BearerToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: config.TLSClientConfig.CAData}})
	requireAll(t, asArgo, gvr.Node, "", 1, "true")

	requireRevoked := func() {
		t.Helper()
		requireAll(t, u.admin, gvr.Secret, "argocd", 0, "true")
		_, err = clientFor(t, cluster.Config).Get(t.Context(), object.NewRef(gvr.ServiceAccount, v1.SystemNamespace, "slipway-argocd"))
		require.True(t, object.IsAbsent(err))
	}
	t.Log("dropping one revokes its access, also while the record's runs fail")
	_, err = u.admin.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), map[string]any{"spec": map[string]any{
		"register": []string{"ClusterProfile", "Verrazzano"}, "imagePullSecrets": []any{map[string]any{"name": "absent"}},
	}})
	require.NoError(t, err)
	require.NotZero(t, u.try(recordYAML("shop", "%s, register: [ClusterProfile, Verrazzano], imagePullSecrets: [{name: absent}]", existing), "apply", "-f", "-").code)
	requireRevoked()

	t.Log("so does leaving the cluster, which takes the rest too")
	_, err = u.admin.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, u.namespace, "shop"), map[string]any{"spec": map[string]any{"imagePullSecrets": nil}})
	require.NoError(t, err)
	u.apply(record)
	requireAll(t, u.admin, gvr.Secret, "argocd", 1, "true")
	u.slipway("delete", "shop", "--yes")
	requireRevoked()
	requireAll(t, u.admin, clusterProfileKind, "", 0, "true")
	requireAll(t, u.admin, managedKind, "", 0, "true")
}

func TestRegisteringWithRancherSetsTurtlesLabel(t *testing.T) {
	t.Parallel()
	harness.InstallCRDs(t, harness.Admin(t), filepath.Join(harness.Corpus(t), "platform/rancher/crds"))
	u := newTeam(t)
	const label = "'cluster-api.cattle.io/rancher-auto-import'"
	u.apply(recordYAML("shop", "%s, register: [Rancher]", hostedSpec))
	requireAll(t, u.admin, capiClusterKind, u.namespace, 1, "self.metadata.labels["+label+"] == 'true'")
	u.apply(recordYAML("shop", hostedSpec))
	requireAll(t, u.admin, capiClusterKind, u.namespace, 1, "!("+label+" in self.metadata.?labels.orValue({}))")
}
