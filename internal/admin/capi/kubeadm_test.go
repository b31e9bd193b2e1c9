package capi

import (
	"cmp"
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestOnlyKubeadmIsWaitedForBeforeThePlatform(t *testing.T) {
	t.Parallel()
	config := harness.Admin(t)
	namespace := harness.Namespace(t, config)
	admin, err := object.NewClient(config)
	require.NoError(t, err)
	defer admin.Close()
	for kind, waits := range map[string]bool{"KubeadmControlPlane": true, "RKE2ControlPlane": false} {
		// The Cluster is paused, so that only this test writes its status.
		cluster := objectsOf(t, `{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: %s, namespace: %s},
  spec: {paused: true, controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: %s, name: a} } }`, harness.Name("shop"), namespace, kind)[0]
		_, err := admin.Apply(t.Context(), cluster, object.Owner{ID: "test"})
		require.NoError(t, err)
		waited := false
		ctx := object.WithReporter(t.Context(), func(ctx context.Context, _ string) {
			waited = true
			status := map[string]any{"initialization": map[string]any{"controlPlaneInitialized": true}}
			_, err := admin.Merge(ctx, object.RefOf(cluster), map[string]any{"status": status}, "status")
			require.NoError(t, err)
		})
		_, err = WaitForKubeadm(ctx, admin, namespace, cluster.GetName())
		require.NoError(t, err)
		assert.Equal(t, waits, waited, kind)
		_, err = admin.Merge(t.Context(), object.RefOf(cluster), map[string]any{"metadata": map[string]any{"finalizers": nil}})
		require.NoError(t, err)
	}
}

func TestKubeadmsLastAddOnIsOneThatItMakes(t *testing.T) {
	for skipped, want := range map[string]string{"": "kube-proxy", "addon/kube-proxy": "kube-dns", "addon": "", "addon/kube-proxy, addon/coredns": ""} {
		last := lastAddOnOf(objectsOf(t, `{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, metadata: {name: a},
  spec: {kubeadmConfigSpec: {initConfiguration: {skipPhases: [%s]} } } }`, skipped)[0])
		assert.Equal(t, want, cmp.Or(last, &object.Ref{}).Name, skipped)
	}
}
