// Package provider is the sandbox's Cluster API provider. This file has what its two forms share. In simulated.go, a
// LocalCluster is a control plane of local programs, and a LocalMachine is a simulated Node in it. In real.go, a
// LocalCluster is a load balancer, and a LocalMachine is a machine that boots from its bootstrap data.
package provider

import (
	"context"
	"embed"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/manifest"
)

const (
	finalizer = localv1.Group + "/provider"

	// pollInterval is the requeue delay while waiting for a workload cluster, where the provider has no watches.
	pollInterval = time.Second
	// requestTimeout bounds work in a workload cluster, whose API server may be hung at any moment.
	requestTimeout = 30 * time.Second
)

//go:embed config
var manifests embed.FS

// Install creates the provider's CRDs, its admission policy, and the operator's rights to its kinds.
func Install(ctx context.Context, admin *rest.Config) error {
	objects, err := manifest.Read(manifests, "config/*.yaml")
	if err != nil {
		return err
	}
	for _, object := range objects {
		// `clusterctl move` looks only at kinds with this label, which `clusterctl init` adds.
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"clusterctl.cluster.x-k8s.io": ""}))
	}
	return manifest.Create(ctx, admin, objects)
}

// provider is a client of the admin cluster.
type provider struct {
	client.Client
}

func newManager(admin *rest.Config) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(
		corev1.AddToScheme, clusterv1.AddToScheme, bootstrapv1.AddToScheme, controlplanev1.AddToScheme, localv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return ctrl.NewManager(admin, ctrl.Options{
		Scheme:     scheme,
		Metrics:    metrics.Options{BindAddress: "0"},
		Client:     client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
		Controller: config.Controller{MaxConcurrentReconciles: 16, CacheSyncTimeout: 10 * time.Minute, SkipNameValidation: new(true)},
	})
}

// addInfrastructure adds the controllers of LocalClusters and LocalMachines.
func addInfrastructure(mgr manager.Manager, reconcileCluster, reconcileMachine reconcile.Func) error {
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).For(&localv1.LocalCluster{}).
			Watches(&clusterv1.Cluster{}, enqueueNamed(func(c *clusterv1.Cluster) string { return c.Spec.InfrastructureRef.Name })).
			Complete(requeueOnConflict(reconcileCluster)),
		ctrl.NewControllerManagedBy(mgr).For(&localv1.LocalMachine{}).
			Watches(&clusterv1.Machine{}, enqueueNamed(func(m *clusterv1.Machine) string { return m.Spec.InfrastructureRef.Name })).
			Complete(requeueOnConflict(reconcileMachine)),
	)
}

// enqueueNamed maps a changed object to the object that it names in its own namespace.
func enqueueNamed[T client.Object](name func(T) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
		if target := name(object.(T)); target != "" {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: target}}}
		}
		return nil
	})
}

// requeueOnConflict requeues after a Conflict without logging it, because it only means that the cache was stale.
func requeueOnConflict(run reconcile.Func) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		result, err := run(ctx, req)
		if apierrors.IsConflict(err) {
			return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}
		return result, err
	}
}

// patchFrom returns a patch of the changes that the caller makes to object afterwards. An update would drop the fields
// that the user set to their zero value, and the user's next apply would have to write them again.
func patchFrom(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

func clusterName(object client.Object) string { return object.GetLabels()[clusterv1.ClusterNameLabel] }

// getOwner loads the Cluster or Machine that owns an object. It reports false until Cluster API has set one.
func (p *provider) getOwner(ctx context.Context, object client.Object, kind string, into client.Object) (bool, error) {
	for _, ref := range object.GetOwnerReferences() {
		if ref.Kind == kind {
			err := p.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: ref.Name}, into)
			return err == nil, client.IgnoreNotFound(err)
		}
	}
	return false, nil
}

// setReady writes an object's status if its Ready condition changes.
func (p *provider) setReady(
	ctx context.Context, object client.Object, status *localv1.InfrastructureStatus, reason, message string,
) error {
	condition := metav1.Condition{
		Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason, Message: message,
		ObservedGeneration: object.GetGeneration(),
	}
	if reason == clusterv1.ReadyReason {
		condition.Status = metav1.ConditionTrue
		status.Initialization.Provisioned = true
	}
	if !meta.SetStatusCondition(&status.Conditions, condition) {
		return nil
	}
	return p.Status().Update(ctx, object)
}

func paused(owner *clusterv1.Cluster, object client.Object) bool {
	_, annotated := object.GetAnnotations()[clusterv1.PausedAnnotation]
	return annotated || owner.Spec.Paused != nil && *owner.Spec.Paused
}

func (p *provider) removeFinalizer(ctx context.Context, object client.Object) error {
	if patch := patchFrom(object); controllerutil.RemoveFinalizer(object, finalizer) {
		return client.IgnoreNotFound(p.Patch(ctx, object, patch))
	}
	return nil
}

// etcdKind tells a template for simulated machines, which cannot run etcd, from one for real machines.
type etcdKind int

const (
	unknownEtcd etcdKind = iota
	externalEtcd
	stackedEtcd
)

// etcdOf returns unknownEtcd unless the cluster has a KubeadmControlPlane.
func (p *provider) etcdOf(ctx context.Context, owner *clusterv1.Cluster) etcdKind {
	var controlPlane controlplanev1.KubeadmControlPlane
	switch ref := owner.Spec.ControlPlaneRef; {
	case ref.Kind != "KubeadmControlPlane" || p.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: ref.Name}, &controlPlane) != nil:
		return unknownEtcd
	case len(controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.Endpoints) > 0:
		return externalEtcd
	}
	return stackedEtcd
}
