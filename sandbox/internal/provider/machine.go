package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
)

// reconcileMachine needs no finalizer: a LocalMachine creates only a Node, which Cluster API deletes.
func (p *simulated) reconcileMachine(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	local, machine, owner := &localv1.LocalMachine{}, &clusterv1.Machine{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, local); err != nil || local.Status.Initialization.Provisioned {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if owned, err := p.getOwner(ctx, local, "Machine", machine); !owned || !machine.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	if err := p.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName}, owner); err != nil || paused(owner, local) {
		return ctrl.Result{}, err
	}
	report := func(reason, message string) error {
		return p.setReady(ctx, local, &local.Status.InfrastructureStatus, reason, message)
	}
	switch {
	case local.Spec.ProviderID == providerID(local):
		return ctrl.Result{}, report(clusterv1.ReadyReason, "")
	case machine.Spec.Bootstrap.DataSecretName == nil:
		return ctrl.Result{}, report(clusterv1.WaitingForBootstrapDataReason, "")
	case local.Spec.Image == "broken":
		return ctrl.Result{}, report("QuotaExceeded", `cannot start an instance of image "broken": the vCPU quota is exceeded`)
	case local.Status.PoweredOn == nil && local.Spec.BootTime.Value() > 0:
		local.Status.PoweredOn = new(metav1.NowMicro())
		return ctrl.Result{}, p.Status().Update(ctx, local)
	case local.Status.PoweredOn != nil:
		if remaining := time.Until(local.Status.PoweredOn.Add(local.Spec.BootTime.Value())); remaining > 0 {
			return ctrl.Result{RequeueAfter: remaining}, report("Booting", fmt.Sprint("booting takes ", local.Spec.BootTime))
		}
	}

	c := p.running(owner.Namespace, owner.Name)
	if c == nil {
		return ctrl.Result{RequeueAfter: pollInterval}, report("WaitingForAPIServer", "the cluster's API server does not answer")
	}
	if err := p.boot(ctx, c, owner, machine, local); err != nil {
		return ctrl.Result{}, errors.Join(err, report("JoinFailed", err.Error()))
	}
	before := local.DeepCopy()
	local.Spec.ProviderID = providerID(local)
	return ctrl.Result{}, p.Patch(ctx, local, client.MergeFrom(before))
}

func (p *simulated) boot(
	ctx context.Context, c *cluster.Cluster, owner *clusterv1.Cluster, machine *clusterv1.Machine, local *localv1.LocalMachine,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	infrastructure := &localv1.LocalCluster{}
	if err := p.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.InfrastructureRef.Name}, infrastructure); err != nil {
		return err
	}
	return p.join(ctx, c, machine, func(config bootstrapv1.KubeadmConfigSpec) *corev1.Node {
		return nodeFor(machine, local, config, infrastructure.Spec.ExternalCloudProvider)
	})
}

// join registers a Machine's Node, which it makes from the Machine's KubeadmConfig if there is one.
func (p *simulated) join(
	ctx context.Context, c *cluster.Cluster, machine *clusterv1.Machine, node func(bootstrapv1.KubeadmConfigSpec) *corev1.Node,
) error {
	config, ref := &bootstrapv1.KubeadmConfig{}, machine.Spec.Bootstrap.ConfigRef
	if ref.Kind == "KubeadmConfig" {
		if err := p.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}, config); err != nil {
			return err
		}
	}
	if ref.Kind == "KubeadmConfig" && isControlPlane(machine) {
		// Without this, KubeadmControlPlane port-forwards to the API server's pod to read its certificate.
		expiry := time.Now().AddDate(1, 0, 0).UTC().Format(time.RFC3339)
		if err := p.annotate(ctx, config, clusterv1.MachineCertificatesExpiryDateAnnotation, expiry); err != nil {
			return err
		}
	}
	return Join(ctx, c.Client, node(config.Spec))
}

func (p *simulated) annotate(ctx context.Context, object client.Object, key, value string) error {
	if current, ok := object.GetAnnotations()[key]; ok && current == value {
		return nil
	}
	return p.Patch(ctx, object, client.RawPatch(client.Merge.Type(), fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value)))
}

func providerID(local *localv1.LocalMachine) string {
	return "sandbox://" + local.Namespace + "/" + local.Name
}

func isControlPlane(machine *clusterv1.Machine) bool {
	_, ok := machine.Labels[clusterv1.MachineControlPlaneLabel]
	return ok
}
