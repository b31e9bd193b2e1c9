package provider

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/kubelet"
)

func (p *simulated) reconcileCluster(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	local, owner := &localv1.LocalCluster{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, local); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	owned, err := p.getOwner(ctx, local, "Cluster", owner)
	switch {
	case err != nil || paused(owner, local):
		return ctrl.Result{}, err
	case !local.DeletionTimestamp.IsZero():
		return p.deleteCluster(ctx, local)
	case !owned || clusterName(local) != owner.Name:
		// deleteCluster finds the control plane by the cluster-name label, so wait until Cluster API has set that.
		return ctrl.Result{}, nil
	case p.etcdOf(ctx, owner) == stackedEtcd:
		return ctrl.Result{}, p.setReady(ctx, local, &local.Status, "NeedsRealMachines",
			"a simulated machine cannot run etcd; use the template local, or start the sandbox with --real")
	}
	if patch := patchFrom(local); controllerutil.AddFinalizer(local, finalizer) {
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}

	c, err := p.ensureControlPlane(ctx, owner)
	if err != nil {
		return ctrl.Result{}, errors.Join(err, p.setReady(ctx, local, &local.Status, "StartFailed", err.Error()))
	}
	c.Options.Kubelet.SetPodStartup(local.Spec.PodStartup.Value())
	if endpoint := (clusterv1.APIEndpoint{Host: "127.0.0.1", Port: int32(c.Port)}); local.Spec.ControlPlaneEndpoint != endpoint {
		patch := patchFrom(local)
		local.Spec.ControlPlaneEndpoint = endpoint
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}
	// Cluster API connects as soon as status.initialization.provisioned is true, and waits 30 s if that fails. So the API
	// server must run and the kubeconfig must exist by then, although there is no control plane Machine yet.
	if !local.Status.Initialization.Provisioned {
		if err := p.ensureKubeconfig(ctx, owner, c, "kubeconfig"); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, p.setReady(ctx, local, &local.Status, clusterv1.ReadyReason, "")
}

// ensureControlPlane finds a control plane by name and certificate authority, never by UID, so that objects
// restored from a backup find the one that they had.
func (p *simulated) ensureControlPlane(ctx context.Context, owner *clusterv1.Cluster) (*cluster.Cluster, error) {
	key := cluster.Key{Namespace: owner.Namespace, Name: owner.Name}
	existing := p.clusters.Get(key)
	ca, err := p.ensureCertificates(ctx, owner, existing)
	if err != nil {
		return nil, err
	}
	if existing != nil && bytes.Equal(existing.Options.CA.Cert, ca.Cert) {
		return existing, nil
	}
	if err := p.clusters.Delete(key); err != nil {
		return nil, err
	}
	return p.clusters.Create(ctx, key, cluster.Options{
		CA:          ca,
		ServiceCIDR: strings.Join(owner.Spec.ClusterNetwork.Services.CIDRBlocks, ","),
		Kubelet:     &kubelet.Settings{NeedsNetwork: true},
		Setup:       func(ctx context.Context, c *cluster.Cluster) error { return kubelet.CreateStorageClass(ctx, c.Client) },
	})
}

func (p *simulated) deleteCluster(ctx context.Context, local *localv1.LocalCluster) (ctrl.Result, error) {
	if !controllerutil.ContainsFinalizer(local, finalizer) {
		return ctrl.Result{}, nil
	}
	if c := p.running(local.Namespace, clusterName(local)); c != nil {
		names, err := loadBalancers(ctx, c)
		if err != nil {
			return ctrl.Result{}, err
		}
		if len(names) > 0 {
			message := "the network is still used by the load balancers of these Services: " + strings.Join(names, ", ")
			return ctrl.Result{RequeueAfter: 2 * time.Second}, p.setReady(ctx, local, &local.Status, "LoadBalancersExist", message)
		}
	}
	if err := p.clusters.Delete(cluster.Key{Namespace: local.Namespace, Name: clusterName(local)}); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, p.removeFinalizer(ctx, local)
}

func loadBalancers(ctx context.Context, c *cluster.Cluster) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	services, err := c.Client.CoreV1().Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			names = append(names, service.Namespace+"/"+service.Name)
		}
	}
	return names, nil
}
