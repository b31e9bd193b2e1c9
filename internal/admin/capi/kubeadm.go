package capi

import (
	"context"
	"slices"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/pkg/object"
)

// WaitForKubeadm returns when a KubeadmControlPlane has initialized its cluster. The API server answers while `kubeadm init` is
// still writing to it, and a platform that began then would miss those objects in a lookup, or have its own overwritten.
// Cluster API says so a moment before kubeadm makes its add-ons. So if it had to wait, it returns the last object of those, for
// the caller to wait for in the cluster.
//
// It returns at once for any other control plane, since some are initialized only when the platform's cloud controller runs.
func WaitForKubeadm(ctx context.Context, admin *object.Client, namespace, name string) (lastAddOn *object.Ref, err error) {
	cluster, err := GetCluster(ctx, admin, namespace, name)
	if err != nil || contract.ControlPlane(cluster).Kind != "KubeadmControlPlane" || readiness.Initialized(cluster) {
		return nil, err
	}
	err = admin.WaitFrom(ctx, cluster, func(live contract.Object) (bool, string, error) {
		return live != nil && readiness.Initialized(live), "its control plane is not initialized yet", nil
	})
	if err != nil {
		return nil, err
	}
	controlPlane, err := admin.Find(ctx, resolve(namespace, contract.ControlPlane(cluster)))
	if controlPlane == nil {
		return nil, err
	}
	return lastAddOnOf(controlPlane), nil
}

// lastAddOnOf returns the last object that kubeadm makes for a KubeadmControlPlane, or nil if it makes no add-on.
func lastAddOnOf(controlPlane contract.Object) *object.Ref {
	skipped, _ := contract.Field(controlPlane, "spec.kubeadmConfigSpec.initConfiguration.skipPhases").([]any)
	makes := func(addOn string) bool {
		_, unmanaged := controlPlane.GetAnnotations()["controlplane.cluster.x-k8s.io/skip-"+addOn]
		return !unmanaged && !slices.Contains(skipped, any("addon")) && !slices.Contains(skipped, any("addon/"+addOn))
	}
	switch {
	case makes("kube-proxy"):
		return &object.Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "kube-system", Name: "kube-proxy"}
	case makes("coredns"):
		return &object.Ref{APIVersion: "v1", Kind: "Service", Namespace: "kube-system", Name: "kube-dns"}
	}
	return nil
}
