package provider

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/kubeadm"
	"slipway.dev/slipway/sandbox/internal/network"
)

// realMachines finds clusters and machines by name, never by UID or status. So objects that were restored from a backup, or
// moved to another admin cluster, find what they had.
type realMachines struct {
	provider
	clusters *kubeadm.Set
}

// RunReal reconciles until the context ends. Several admin clusters may share the set.
func RunReal(ctx context.Context, admin *rest.Config, clusters *kubeadm.Set) error {
	mgr, err := newManager(admin)
	if err != nil {
		return err
	}
	p := &realMachines{provider{mgr.GetClient()}, clusters}
	if err := addInfrastructure(mgr, p.reconcileCluster, p.reconcileMachine); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (p *realMachines) reconcileCluster(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	local, owner := &localv1.LocalCluster{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, local); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	owned, err := p.getOwner(ctx, local, "Cluster", owner)
	if err != nil || paused(owner, local) {
		return ctrl.Result{}, err
	}
	key := cluster.Key{Namespace: local.Namespace, Name: clusterName(local)}
	c := p.clusters.Get(key)
	// A LocalCluster owns the load balancer whose port it names, and may take one that has no machines.
	ours := c != nil && (c.Port == int(local.Spec.ControlPlaneEndpoint.Port) || c.Empty())
	report := func(reason, message string) error { return p.setReady(ctx, local, &local.Status, reason, message) }
	switch {
	case !local.DeletionTimestamp.IsZero():
		if ours && controllerutil.ContainsFinalizer(local, finalizer) {
			if err := p.clusters.Delete(key); err != nil {
				return ctrl.Result{}, err
			}
		}
		return ctrl.Result{}, p.removeFinalizer(ctx, local)
	case !owned || key.Name != owner.Name:
		return ctrl.Result{}, nil
	case owner.Spec.ControlPlaneRef.Kind == "LocalControlPlane" || p.etcdOf(ctx, owner) == externalEtcd:
		return ctrl.Result{}, report("NeedsSimulatedMachines",
			"this sandbox's machines are real, and the cluster's template is for simulated ones; use the template local-real")
	case c != nil && !ours:
		return ctrl.Result{}, report("NameInUse", "another admin cluster of this sandbox made a cluster of this name; choose another name")
	}
	if patch := patchFrom(local); controllerutil.AddFinalizer(local, finalizer) {
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}
	if c == nil {
		if c, err = p.clusters.Create(key); err != nil {
			return ctrl.Result{}, errors.Join(err, report("StartFailed", err.Error()))
		}
	}
	if endpoint := (clusterv1.APIEndpoint{Host: network.SharedAddress, Port: int32(c.Port)}); local.Spec.ControlPlaneEndpoint != endpoint {
		patch := patchFrom(local)
		local.Spec.ControlPlaneEndpoint = endpoint
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}
	return ctrl.Result{}, report(clusterv1.ReadyReason, "")
}
