package provider

import (
	"context"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/kubeadm"
)

func (p *realMachines) reconcileMachine(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	local, machine, owner := &localv1.LocalMachine{}, &clusterv1.Machine{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, local); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	owned, err := p.getOwner(ctx, local, "Machine", machine)
	if err == nil {
		err = p.Get(ctx, client.ObjectKey{Namespace: local.Namespace, Name: clusterName(local)}, owner)
	}
	if client.IgnoreNotFound(err) != nil || paused(owner, local) {
		return ctrl.Result{}, err
	}
	c := p.clusters.Get(cluster.Key{Namespace: local.Namespace, Name: clusterName(local)})
	report := func(reason, message string) error {
		return p.setReady(ctx, local, &local.Status.InfrastructureStatus, reason, message)
	}
	switch {
	case !local.DeletionTimestamp.IsZero():
		if c != nil && controllerutil.ContainsFinalizer(local, finalizer) {
			if err := c.DeleteMachine(local.Name); err != nil {
				return ctrl.Result{}, err
			}
		}
		return ctrl.Result{}, p.removeFinalizer(ctx, local)
	case !owned || !machine.DeletionTimestamp.IsZero():
		return ctrl.Result{}, nil
	case c == nil || machine.Spec.Bootstrap.DataSecretName == nil:
		return ctrl.Result{}, report(clusterv1.WaitingForBootstrapDataReason, "")
	}
	if patch := patchFrom(local); controllerutil.AddFinalizer(local, finalizer) {
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}

	running := c.Machine(local.Name)
	if running == nil && local.Spec.ProviderID != "" {
		return ctrl.Result{}, report("MachineGone", "the machine no longer exists; delete its Machine, and Cluster API makes another")
	} else if running == nil {
		if err := p.powerOn(ctx, c, machine, local); err != nil {
			return ctrl.Result{}, errors.Join(err, report("StartFailed", err.Error()))
		}
		return ctrl.Result{RequeueAfter: pollInterval}, nil
	}
	switch done, err := running.Bootstrapped(); {
	case err != nil:
		return ctrl.Result{}, report("BootstrapFailed", err.Error())
	case !done:
		return ctrl.Result{RequeueAfter: pollInterval}, report("Booting", "cloud-init is running the bootstrap data")
	case local.Spec.ProviderID == "":
		patch := patchFrom(local)
		local.Spec.ProviderID = providerID(local)
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}
	return ctrl.Result{}, report(clusterv1.ReadyReason, "")
}

func (p *realMachines) powerOn(ctx context.Context, c *kubeadm.Cluster, machine *clusterv1.Machine, local *localv1.LocalMachine) error {
	var bootstrap, kubeconfig corev1.Secret
	err := errors.Join(
		p.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: *machine.Spec.Bootstrap.DataSecretName}, &bootstrap),
		p.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName + "-kubeconfig"}, &kubeconfig),
	)
	if err != nil {
		return err
	}
	if string(bootstrap.Data["format"]) == "ignition" {
		return errors.New("the sandbox's machines run cloud-init; take format: ignition out of the template")
	}
	if err := os.WriteFile(c.Kubeconfig(), kubeconfig.Data["value"], 0o600); err != nil {
		return err
	}
	_, err = c.StartMachine(ctx, local.Name, kubeadm.MachineSpec{
		Hostname: machine.Name, ProviderID: providerID(local), Version: machine.Spec.Version,
		ControlPlane: isControlPlane(machine), UserData: bootstrap.Data["value"],
	})
	return err
}
