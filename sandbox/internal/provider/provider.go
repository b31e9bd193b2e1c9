// Package provider is the sandbox's Cluster API provider. A LocalCluster is a real control plane on this
// machine, and a LocalMachine is a simulated Node in it.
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

	// recheck is how soon to look again at something in a workload cluster, where the provider watches nothing.
	recheck = time.Second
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
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, clusterv1.AddToScheme, bootstrapv1.AddToScheme, controlplanev1.AddToScheme, localv1.AddToScheme)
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
			Watches(&clusterv1.Cluster{}, follow(func(c *clusterv1.Cluster) string { return c.Spec.InfrastructureRef.Name })).
			Complete(retryStale(p.reconcileCluster)),
		controller(&localv1.LocalControlPlane{}).
			Watches(&clusterv1.Cluster{}, follow(func(c *clusterv1.Cluster) string { return c.Spec.ControlPlaneRef.Name })).
			Complete(retryStale(p.reconcileControlPlane)),
		controller(&localv1.LocalMachine{}).
			Watches(&clusterv1.Machine{}, follow(func(m *clusterv1.Machine) string { return m.Spec.InfrastructureRef.Name })).
			Complete(retryStale(p.reconcileMachine)),
		controller(&clusterv1.Machine{}).Complete(retryStale(p.hastenDrain)),
		mgr.Add(manager.RunnableFunc(p.sweep)),
		controller(&clusterv1.Cluster{}).
			Watches(&controlplanev1.KubeadmControlPlane{}, follow(clusterName)).
			Watches(&clusterv1.MachineSet{}, follow(clusterName)).
			Complete(retryStale(p.hastenWorkers)),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// follow reconciles the object that a changed one names in its own namespace.
func follow[T client.Object](name func(T) string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []ctrl.Request {
		if target := name(object.(T)); target != "" {
			return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: target}}}
		}
		return nil
	})
}

// retryStale keeps out of the log the errors that only mean that the cache was behind.
func retryStale(run reconcile.Func) reconcile.Func {
	return func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
		result, err := run(ctx, req)
		if apierrors.IsConflict(err) {
			return ctrl.Result{RequeueAfter: 50 * time.Millisecond}, nil
		}
		return result, err
	}
}

// changesTo returns a patch of what is changed in an object from now on. An update would drop the fields that the
// user set to their zero value, and the user's next apply would have to write them again.
func changesTo(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

func clusterName(object client.Object) string { return object.GetLabels()[clusterv1.ClusterNameLabel] }

// owner loads the Cluster or Machine that owns an object. It reports false until Cluster API has set one.
func (p *provider) owner(ctx context.Context, object client.Object, kind string, into client.Object) (bool, error) {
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
func (p *provider) setReady(ctx context.Context, object client.Object, status *localv1.InfrastructureStatus, reason, message string) error {
	condition := metav1.Condition{
		Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: object.GetGeneration(),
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
