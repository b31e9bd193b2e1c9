package operator

import (
	"context"
	"slices"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/pacing"
	"slipway.dev/slipway/pkg/driver"
)

// pacingDelay gathers the changes to a namespace's records, since each verdict depends on them all.
const pacingDelay = 250 * time.Millisecond

// pacingReconciler lets the records that wait to apply a changed Secret go on. Its requests name only a namespace.
type pacingReconciler struct{ clusters *clusterReconciler }

func (r pacingReconciler) setupWithManager(mgr manager.Manager) error {
	enqueue := func(queue requestQueue, record *v1.WorkloadCluster) {
		queue.AddAfter(reconcile.Request{NamespacedName: driver.Key{Namespace: record.Namespace}}, pacingDelay)
	}
	// The records of other replicas count too.
	events := handler.TypedFuncs[*v1.WorkloadCluster, reconcile.Request]{
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.WorkloadCluster], queue requestQueue) {
			before, after := e.ObjectOld, e.ObjectNew
			if pacing.AffectsVerdicts(before, after) || len(before.Status.Secrets) > 0 && before.Labels[v1.ShardLabel] != after.Labels[v1.ShardLabel] {
				enqueue(queue, after)
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.WorkloadCluster], queue requestQueue) {
			if len(e.Object.Status.Secrets) > 0 {
				enqueue(queue, e.Object)
			}
		},
	}
	return builder.ControllerManagedBy(mgr).
		Named("pacing").
		WatchesRawSource(source.Kind(mgr.GetCache(), &v1.WorkloadCluster{}, events)).
		WithOptions(controller.Options{LogConstructor: logConstructor(mgr, "pacing", "namespace")}).
		Complete(r)
}

// Reconcile queues each record that waits to apply a changed Secret, if its verdict differs from the one in its status.
func (r pacingReconciler) Reconcile(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
	records := r.clusters.peers(request.Namespace)
	verdicts := pacing.NewQueue(records)
	for _, record := range records {
		if !pacing.Waiting(record) || !r.clusters.share.has(record) {
			continue
		}
		verdict := verdicts.Verdict(record.Name, record.Status.Secrets)
		// An offline cluster that may go ahead is left to its retries and its health probe.
		if verdict.Reason != pacing.Reason(record) && (verdict.Waits() || !pacing.Offline(record)) {
			r.clusters.enqueue(client.ObjectKeyFromObject(record), reconcileNow)
		}
	}
	return reconcile.Result{}, nil
}

// peers returns the shard's records in a namespace, whichever replica has them. The caller must not change them.
func (r *clusterReconciler) peers(namespace string) []*v1.WorkloadCluster {
	all := r.indexed(toolscache.NamespaceIndex, namespace)
	return slices.DeleteFunc(all, func(record *v1.WorkloadCluster) bool { return !r.share.inShard(record) })
}
