package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// gatedBundle makes the ConfigMap "after" once someone else has made the ConfigMap "gate".
const gatedBundle = `
waits: [{name: gate, namespace: default, object: {apiVersion: v1, kind: ConfigMap, name: gate}}]
objects: [{name: after, namespace: default, dependsOn: [gate], manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: after}}]}]`

func openGate(t *testing.T, inside *object.Client) {
	kubectlCreate(t, inside, manifestOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: gate, namespace: default}}"))
}

func (u *team) awaitGate(name string) {
	await(u.t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, name),
		"self.status.observedGeneration == self.metadata.generation && self.status.unfinished.exists(s, s.name == 'gate' && s.state == 'Running')")
}

// adminAccount makes an account with all rights, and returns a kubeconfig with its token.
func adminAccount(t *testing.T, cluster *harness.Cluster, name string) string {
	inside := clientFor(t, cluster.Config)
	kubectlCreate(t, inside, manifestOf(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: default}}", name))
	kubectlCreate(t, inside, manifestOf(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: default, name: %[1]s}]}`, name))
	token, err := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1().ServiceAccounts("default").
		CreateToken(t.Context(), name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	require.NoError(t, err)
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	text, err := clientcmd.Write(*config)
	require.NoError(t, err)
	return string(text)
}

func TestWorkGoesOnWhenTheKubeconfigIsRotatedAndRevoked(t *testing.T) {
	t.Parallel()
	u, cluster := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	inside, old := clientFor(t, cluster.Config), adminAccount(t, cluster, "old")
	u.putSecret("access", corev1.SecretTypeOpaque, map[string]string{"value": old})
	_, install := u.publishBundle(gatedBundle)
	result := make(chan outcome, 1)
	go func() {
		result <- u.try(recordYAML("c", "existing: {kubeconfigSecret: {name: access}}, %s", install), "apply", "-f", "-")
	}()
	u.awaitGate("c")

	u.putSecret("access", corev1.SecretTypeOpaque, map[string]string{"value": adminAccount(t, cluster, "new")})
	require.NoError(t, kubectlDelete(t, inside, object.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: "old"}))
	require.NoError(t, kubectlDelete(t, inside, object.NewRef(gvr.ServiceAccount, "default", "old")))
	openGate(t, inside)

	out := <-result
	require.Zero(t, out.code, out.stderr)
	mustGet(t, inside, object.NewRef(gvr.ConfigMap, "default", "after"))
}

func TestAnInterruptedRunIsTakenUpByOthersAtOnce(t *testing.T) {
	t.Parallel()
	u, cluster := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{APIOnly: true})
	_, install := u.publishBundle(gatedBundle)
	record := recordYAML("c", "%s, %s", u.existing(cluster), install)

	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var stderr bytes.Buffer
	first := u.command(ctx, record, "apply", "-f", "-")
	first.Stderr = &stderr
	require.NoError(t, first.Start())
	u.awaitGate("c")
	require.NoError(t, first.Process.Signal(os.Interrupt))
	require.Error(t, first.Wait())
	_, err := u.admin.Get(t.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, "cluster."+u.namespace+".c"))
	assert.True(t, object.IsAbsent(err), "the Lease is released\n%s", &stderr)
	ready := meta.FindStatusCondition(u.record("c").Status.Conditions, v1.ConditionReady)
	assert.Equal(t, v1.ReasonProgressing, ready.Reason)
	assert.Contains(t, ready.Message, "ConfigMap default/gate")

	t.Log("three runs compete for the Lease, and a change of the record reaches the one that waits")
	var all sync.WaitGroup
	for i := range 3 {
		all.Go(func() {
			out := u.try(strings.Replace(record, "spec: {", fmt.Sprintf("spec: {deletionPolicy: %s, ", []string{"Protect", "Orphan", "Delete"}[i]), 1), "apply", "-f", "-")
			assert.Zero(t, out.code, out.stderr)
		})
	}
	await(t, u.admin, object.NewRef(gvr.WorkloadCluster, u.namespace, "c"), "self.metadata.generation >= 3")
	u.awaitGate("c")
	openGate(t, clientFor(t, cluster.Config))
	all.Wait()
	assert.True(t, u.record("c").IsReady())
}

func TestASuspendedRecordIsStoredAndNothingElse(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	u.try(recordYAML("later", "%s, suspend: true", hostedSpec), "apply", "-f", "-")
	assert.Equal(t, v1.ReasonSuspended, meta.FindStatusCondition(u.record("later").Status.Conditions, v1.ConditionReady).Reason)
	assert.Equal(t, []string{"WorkloadCluster later"}, u.remains())
}

func TestAChainOfEightReleasesTakesSecondsThroughFlux(t *testing.T) {
	t.Parallel()
	u, cluster := newTeam(t), harness.NewCluster(t, harness.ClusterOptions{})
	bundle := "releases:\n- {name: r0, chart: demo-app, namespace: chain}\n"
	for i := 1; i < 8; i++ {
		bundle += fmt.Sprintf("- {name: r%d, chart: demo-app, namespace: chain, dependsOn: [r%d]}\n", i, i-1)
	}
	_, install := u.publishBundle(bundle)
	u.apply(recordYAML("c", "%s, %s", u.existing(cluster), strings.Replace(install, "Direct", "Flux", 1)))

	releases, err := clientFor(t, cluster.Config).List(t.Context(), helmReleaseKind, "", "")
	require.NoError(t, err)
	require.Len(t, releases, 8)
	for i := 1; i < 8; i++ {
		gap := releases[i].GetCreationTimestamp().Sub(releases[i-1].GetCreationTimestamp().Time)
		assert.Less(t, gap.Seconds(), 25.0, "Flux rechecks an unmet dependency after 30 s")
	}
}

func TestAnExpiredAssignmentStaysExpired(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	apply := func(version string) string {
		u.try(recordYAML("c", "template: {name: local-hosted, version: 1.0.0}, suspend: true, kubernetesVersion: %s", version), "apply", "-f", "-")
		return u.record("c").Spec.Target().KubernetesVersion
	}
	apply("v1.33.0")
	_, err := u.admin.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, u.namespace, "c"), map[string]any{"spec": map[string]any{
		"assigned": v1.Assignment{To: v1.Versions{KubernetesVersion: "v1.34.3"}, Overrides: v1.Versions{KubernetesVersion: "v1.33.0"}},
	}})
	require.NoError(t, err)
	assert.Equal(t, "v1.34.3", apply("v1.33.0"))
	assert.Equal(t, "v1.34.3", apply("v1.34.3"))
	assert.Equal(t, "v1.33.0", apply("v1.33.0"))
}

// A count past 32 bits would make the list of records unreadable, and so stop the operator for every team.
func TestTheAPIServerRefusesCountsThatGoCannotRead(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	for _, spec := range []string{"controlPlane: {replicas: 99999999999}", "nodePools: [{name: a, replicas: 99999999999}]",
		"nodePools: [{name: a, autoscaling: {min: 1, max: 99999999999}}]"} {
		record := manifestOf(t, "%s", recordYAML("c", "%s, %s", hostedSpec, spec))
		record.SetNamespace(u.namespace)
		_, err := u.admin.Diff(t.Context(), record, object.Owner{ID: "test"})
		assert.ErrorContains(t, err, "less than or equal to 1000000", spec)
	}
}

// GitOps tools label and apply again what they manage.
func TestAPublishedPlatformTakesLabelsAndNoOtherChange(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	platform, _ := u.publishBundle(gatedBundle)
	ref := object.NewRef(gvr.Platform, "", platform.Ref("1.0.0").ObjectName())
	_, err := u.admin.Merge(t.Context(), ref, map[string]any{"metadata": map[string]any{"labels": map[string]any{"team": "platform"}}})
	assert.NoError(t, err)
	_, err = u.admin.Merge(t.Context(), ref, map[string]any{"spec": map[string]any{"archive": "AAAA"}})
	assert.ErrorContains(t, err, "a published platform cannot change")
}

func TestAFailedPlatformEndsTheWaitForMachines(t *testing.T) {
	t.Parallel()
	u := newTeam(t)
	_, install := u.publishBundle(`
waits: [{name: gate, namespace: default, timeout: 1s, object: {apiVersion: v1, kind: ConfigMap, name: gate}}]
releases: [{name: network, chart: demo-network, namespace: network, privileged: true, dependsOn: [gate]}]`)
	out := u.try(recordYAML("c", "%s, %s, nodePools: [{name: general}]", hostedSpec, install), "apply", "-f", "-")
	assert.Equal(t, 1, out.code, out.stderr)
	assert.Contains(t, out.stderr, "timed out waiting for ConfigMap default/gate")
	assert.Contains(t, out.stderr, "machines:ready: stopped waiting")
	assert.Equal(t, v1.ReasonFailed, meta.FindStatusCondition(u.record("c").Status.Conditions, v1.ConditionReady).Reason)
}
