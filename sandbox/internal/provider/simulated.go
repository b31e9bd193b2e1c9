package provider

import (
	"context"
	"errors"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
)

type simulated struct {
	provider
	clusters *cluster.Set
}

// RunSimulated reconciles until the context ends, and serves the provider's webhook on a port of the loopback address.
func RunSimulated(ctx context.Context, admin *cluster.Cluster, clusters *cluster.Set, webhookPort int) error {
	mgr, err := newManager(admin.Config)
	if err != nil {
		return err
	}
	p := &simulated{provider{mgr.GetClient()}, clusters}
	controller := func(object client.Object) *ctrl.Builder { return ctrl.NewControllerManagedBy(mgr).For(object) }
	err = errors.Join(
		addInfrastructure(mgr, p.reconcileCluster, p.reconcileMachine),
		controller(&localv1.LocalControlPlane{}).
			Watches(&clusterv1.Cluster{}, enqueueNamed(func(c *clusterv1.Cluster) string { return c.Spec.ControlPlaneRef.Name })).
			Complete(requeueOnConflict(p.reconcileControlPlane)),
		controller(&localv1.LocalMachinePool{}).
			Watches(&clusterv1.MachinePool{}, enqueueNamed(func(m *clusterv1.MachinePool) string { return m.Spec.Template.Spec.InfrastructureRef.Name })).
			Complete(requeueOnConflict(p.reconcilePool)),
		addWebhook(ctx, mgr, admin, webhookPort),
		controller(&clusterv1.Machine{}).Complete(requeueOnConflict(p.drainEarly)),
		mgr.Add(manager.RunnableFunc(p.deleteOrphans)),
		controller(&clusterv1.Cluster{}).
			Watches(&controlplanev1.KubeadmControlPlane{}, enqueueNamed(clusterName)).
			Watches(&clusterv1.MachineSet{}, enqueueNamed(clusterName)).
			Complete(requeueOnConflict(p.requeueWorkers)),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// running returns the control plane of a Cluster, if its API answers.
func (p *simulated) running(namespace, name string) *cluster.Cluster {
	if c := p.clusters.Get(cluster.Key{Namespace: namespace, Name: name}); c != nil && c.State() == cluster.Running {
		return c
	}
	return nil
}
