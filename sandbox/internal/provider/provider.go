// Package provider is the sandbox's Cluster API provider. A LocalCluster is a real control plane on this
// machine, and a LocalMachine is a simulated Node in it. provider.go lists the controllers.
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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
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

// Install creates the provider's CRDs and its admission policy.
func Install(ctx context.Context, admin *rest.Config) error {
	objects, err := manifest.Read(manifests, "config/*.yaml")
	if err != nil {
		return err
	}
	return manifest.Create(ctx, admin, objects)
}

type provider struct {
	client.Client
	clusters *cluster.Set
}

// Run reconciles until the context ends.
func Run(ctx context.Context, admin *rest.Config, clusters *cluster.Set) error {
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(
		corev1.AddToScheme, clusterv1.AddToScheme, bootstrapv1.AddToScheme, controlplanev1.AddToScheme, localv1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(admin, ctrl.Options{
		Scheme:     scheme,
		Metrics:    metrics.Options{BindAddress: "0"},
		Client:     client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
		Controller: config.Controller{MaxConcurrentReconciles: 16, CacheSyncTimeout: 10 * time.Minute},
	})
	if err != nil {
		return err
	}
	p := &provider{Client: mgr.GetClient(), clusters: clusters}
	controller := func(object client.Object) *ctrl.Builder { return ctrl.NewControllerManagedBy(mgr).For(object) }
	err = errors.Join(
		controller(&localv1.LocalCluster{}).
			Watches(&clusterv1.Cluster{}, enqueueNamed(func(c *clusterv1.Cluster) string { return c.Spec.InfrastructureRef.Name })).
			Complete(requeueOnConflict(p.reconcileCluster)),
		controller(&localv1.LocalControlPlane{}).
			Watches(&clusterv1.Cluster{}, enqueueNamed(func(c *clusterv1.Cluster) string { return c.Spec.ControlPlaneRef.Name })).
			Complete(requeueOnConflict(p.reconcileControlPlane)),
		controller(&localv1.LocalMachine{}).
			Watches(&clusterv1.Machine{}, enqueueNamed(func(m *clusterv1.Machine) string { return m.Spec.InfrastructureRef.Name })).
			Complete(requeueOnConflict(p.reconcileMachine)),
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

// running returns the control plane of a Cluster, if its API answers.
func (p *provider) running(namespace, name string) *cluster.Cluster {
	if c := p.clusters.Get(cluster.Key{Namespace: namespace, Name: name}); c != nil && c.State() == cluster.Running {
		return c
	}
	return nil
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
