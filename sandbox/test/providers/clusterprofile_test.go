//go:build linux

package providers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	inventoryv1 "sigs.k8s.io/cluster-inventory-api/apis/v1alpha1"
	inventory "sigs.k8s.io/cluster-inventory-api/client/clientset/versioned"
	"sigs.k8s.io/cluster-inventory-api/pkg/access"

	"slipway.dev/slipway/test/harness"
)

func TestTheInventoryAPIsOwnLibraryOpensAClusterProfile(t *testing.T) {
	t.Parallel()
	u := newTeam(t, harness.Namespace(t, harness.Admin(t)))
	u.slipway(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: shop},
  spec: {template: {name: local-hosted, version: 1.0.0}, kubernetesVersion: v1.34.3, register: [ClusterProfile]}}`, "apply", "-f", "-")
	defer u.slipway("", "delete", "shop", "--yes")
	profile, err := inventory.NewForConfigOrDie(harness.Admin(t)).ApisV1alpha1().ClusterProfiles(u.namespace).Get(t.Context(), "shop", metav1.GetOptions{})
	require.NoError(t, err)
	assert.True(t, meta.IsStatusConditionTrue(profile.Status.Conditions, inventoryv1.ClusterConditionControlPlaneHealthy))

	cfg, err := access.New([]access.Provider{{Name: "kubeconfig-secretreader", ExecConfig: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", Command: built(t, "kubeconfig-secretreader"), ProvideClusterInfo: true,
		Env: []clientcmdapi.ExecEnvVar{{Name: "KUBECONFIG", Value: harness.AdminKubeconfig(t)}},
	}}}).BuildConfigFromCP(profile)
	require.NoError(t, err)
	_, err = kubernetes.NewForConfigOrDie(cfg).CoreV1().Namespaces().Get(t.Context(), "kube-system", metav1.GetOptions{})
	assert.NoError(t, err)
}
