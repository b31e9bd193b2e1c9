package provider

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
)

func (p *simulated) reconcileControlPlane(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	hosted, owner := &localv1.LocalControlPlane{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, hosted); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if owned, err := p.getOwner(ctx, hosted, "Cluster", owner); !owned || paused(owner, hosted) || !owner.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, err
	}
	c := p.clusters.Get(cluster.Key{Namespace: owner.Namespace, Name: owner.Name})
	if c == nil || !owner.Spec.ControlPlaneEndpoint.IsValid() {
		return ctrl.Result{}, nil
	}
	if err := p.ensureKubeconfig(ctx, owner, c, "kubeconfig"); err != nil {
		return ctrl.Result{}, err
	}
	var result ctrl.Result
	if lifetime := hosted.Spec.TokenLifetime.Value(); lifetime > 0 {
		if err := errors.Join(p.ensureKubeconfig(ctx, owner, c, "user-kubeconfig"), p.rotateToken(ctx, owner, c, lifetime)); err != nil {
			return ctrl.Result{}, err
		}
		result.RequeueAfter = max(time.Second, lifetime/10)
	}

	before := hosted.Status.DeepCopy()
	status := &hosted.Status
	status.Initialization.ControlPlaneInitialized = true
	status.ExternalManagedControlPlane = true
	status.Version = hosted.Spec.Version
	status.ObservedGeneration = hosted.Generation
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: clusterv1.AvailableCondition, Status: metav1.ConditionTrue, Reason: clusterv1.AvailableReason, ObservedGeneration: hosted.Generation,
	})
	if equality.Semantic.DeepEqual(before, status) {
		return result, nil
	}
	return ctrl.Result{}, p.Status().Update(ctx, hosted)
}
