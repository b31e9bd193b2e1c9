package capi

import (
	"context"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
)

// WaitForKubeadm returns when a KubeadmControlPlane has initialized its cluster. The API server answers while `kubeadm init` is
// still writing to it, and a platform that began then would miss those objects in a lookup, or have its own overwritten.
//
// It returns at once for any other control plane, since some are initialized only when the platform's cloud controller runs.
func WaitForKubeadm(ctx context.Context, admin *object.Client, namespace, name string) error {
	cluster, err := GetCluster(ctx, admin, namespace, name)
	if err != nil || contract.ControlPlane(cluster).Kind != "KubeadmControlPlane" {
		return err
	}
	return admin.WaitFrom(ctx, cluster, func(live contract.Object) (bool, string, error) {
		return live != nil && readiness.Initialized(live), "its control plane is not initialized yet", nil
	})
}
