package operator

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// reaction says how an event queues a record.
type reaction int

const (
	// reconcileSoon queues it at low priority after debounce.
	reconcileSoon reaction = iota + 1
	// reconcileNow queues it ahead of drift repairs and retries.
	reconcileNow
	// restartReconcile also cancels the reconcile under way, which has read an input that is now out of date.
	restartReconcile
)

// debounce gathers a burst of events, such as the changes of a Cluster's status, into one reconcile.
const debounce = 3 * time.Second

// enqueue queues a record. It locks r.mu only for restartReconcile.
func (r *clusterReconciler) enqueue(key driver.Key, how reaction) {
	var options priorityqueue.AddOpts
	switch how {
	case reconcileSoon:
		options = priorityqueue.AddOpts{After: debounce, Priority: new(handler.LowPriority)}
	case restartReconcile:
		// The cancellation comes first, or it could end the reconcile that this call queues.
		r.mu.Lock()
		if state := r.states[key]; state != nil {
			state.cancel()
		}
		r.mu.Unlock()
	}
	r.queue.AddWithOpts(options, reconcile.Request{NamespacedName: key})
}

// recordHandler handles the events of WorkloadClusters. A record that leaves the share gives a delete event.
func (r *clusterReconciler) recordHandler() handler.TypedEventHandler[*v1.WorkloadCluster, reconcile.Request] {
	return handler.TypedFuncs[*v1.WorkloadCluster, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.WorkloadCluster], _ requestQueue) {
			// A ready record is reconciled too, but last: its inputs may have changed while no operator ran.
			var options priorityqueue.AddOpts
			if e.Object.IsReady() {
				options.Priority = new(handler.LowPriority)
			}
			r.queue.AddWithOpts(options, requestFor(e.Object))
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.WorkloadCluster], _ requestQueue) {
			before, after := e.ObjectOld, e.ObjectNew
			switch {
			// Bundles read labels. The engine restarts a run by itself for a new generation, but not for a changed label.
			case before.UID != after.UID || !maps.Equal(before.Labels, after.Labels):
				r.enqueue(client.ObjectKeyFromObject(after), restartReconcile)
			case annotationsChanged(before.Annotations, after.Annotations), before.Generation != after.Generation && r.needsReconcile(after):
				r.enqueue(client.ObjectKeyFromObject(after), reconcileNow)
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.WorkloadCluster], _ requestQueue) {
			r.enqueue(client.ObjectKeyFromObject(e.Object), restartReconcile)
		},
	}
}

// needsReconcile reports whether a new generation must be queued now. A reconcile under way usually takes it up, and may have
// made it, so the generation is left for that reconcile to queue if it ends without it.
func (r *clusterReconciler) needsReconcile(record *v1.WorkloadCluster) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.states[client.ObjectKeyFromObject(record)]
	if state == nil {
		return true
	}
	state.newest = record.Generation
	return state.ended && state.reconciled < record.Generation
}

func requestFor(o client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(o)}
}

// annotationsChanged ignores kubectl's copy of the spec, and the ID annotation when the engine first adds it.
func annotationsChanged(before, after map[string]string) bool {
	if id := before[v1.IDAnnotation]; id != "" && id != after[v1.IDAnnotation] {
		return true
	}
	before, after = maps.Clone(before), maps.Clone(after)
	for _, ignored := range []string{v1.IDAnnotation, corev1.LastAppliedConfigAnnotation} {
		delete(before, ignored)
		delete(after, ignored)
	}
	return !maps.Equal(before, after)
}
