package operator

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/internal/reconcile/pacing"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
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

const (
	// debounce gathers a burst of events, such as the changes of a Cluster's status, into one reconcile.
	debounce = 3 * time.Second
	// inputIndex is the cache's index of records by the keys of inputsOf.
	inputIndex = "inputs"
)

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

// recordHandler handles the events of WorkloadClusters. A record that leaves the shard gives a delete event.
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
		UpdateFunc: func(ctx context.Context, e event.TypedUpdateEvent[*v1.WorkloadCluster], _ requestQueue) {
			before, after := e.ObjectOld, e.ObjectNew
			switch {
			// Bundles read labels. The engine restarts a run by itself for a new generation, but not for a changed label.
			case before.UID != after.UID || !maps.Equal(before.Labels, after.Labels):
				r.enqueue(client.ObjectKeyFromObject(after), restartReconcile)
			case before.Generation != after.Generation || annotationsChanged(before.Annotations, after.Annotations):
				r.enqueue(client.ObjectKeyFromObject(after), reconcileNow)
			}
			if pacing.AffectsVerdicts(before, after) {
				r.enqueuePaced(ctx, after.Namespace)
			}
		},
		DeleteFunc: func(ctx context.Context, e event.TypedDeleteEvent[*v1.WorkloadCluster], _ requestQueue) {
			r.enqueue(client.ObjectKeyFromObject(e.Object), restartReconcile)
			if len(e.Object.Status.Secrets) > 0 {
				r.enqueuePaced(ctx, e.Object.Namespace)
			}
		},
	}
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

// enqueuePaced queues each record that waits to apply a changed Secret, if its verdict differs from the one in its status.
func (r *clusterReconciler) enqueuePaced(ctx context.Context, namespace string) {
	records := listRecords(ctx, r.cache, client.InNamespace(namespace))
	verdicts := pacing.NewQueue(records)
	for _, record := range records {
		if !pacing.Waiting(record) {
			continue
		}
		verdict := verdicts.Verdict(record.Name, record.Status.Secrets)
		// An offline cluster that may go ahead is left to its retries and its health probe.
		if verdict.Reason != pacing.Reason(record) && (verdict.Waits() || !pacing.Offline(record)) {
			r.enqueue(client.ObjectKeyFromObject(record), reconcileNow)
		}
	}
}

// inputsOf maps each object that a record depends on, as "Kind/name", to the reaction to a change of that object.
func inputsOf(record *v1.WorkloadCluster) map[string]reaction {
	inputs := map[string]reaction{
		"Cluster/" + record.ClusterName():                reconcileSoon,
		"Secret/" + record.ClusterName() + "-kubeconfig": reconcileSoon, // Registrations hold a copy of it.
	}
	target := record.Spec.Target()
	if target.Platform != nil {
		inputs["Platform/"+target.Platform.ObjectName()] = reconcileNow
	}
	if target.Template != nil {
		inputs["ClusterTemplate/"+target.Template.ObjectName()] = reconcileNow
	}
	if record.Spec.Channel != nil && (record.AwaitsChannel() || record.Annotations[v1.IDAnnotation] == "") {
		inputs["Channel/"+record.Spec.Channel.Name] = reconcileSoon // After that, only a rollout changes its versions.
	}
	if existing := record.Spec.Existing; existing != nil && existing.KubeconfigSecret != nil {
		inputs["Secret/"+existing.KubeconfigSecret.Name] = reconcileNow // A reconcile under way reloads its kubeconfig.
	}
	if record.HasAgent() {
		inputs["Secret/"+tunnel.SecretRef(client.ObjectKeyFromObject(record)).Name] = reconcileSoon // Each connection changes it, perhaps to another cluster.
	}
	for _, name := range record.Spec.InputSecrets() {
		inputs["Secret/"+name] = restartReconcile
	}
	return inputs
}

// watchInputs watches the kinds that records depend on. It returns once the watches are open, and the controller starts
// no worker before that, so no change after a reconcile's first read is missed.
func (r *clusterReconciler) watchInputs(ctx context.Context, _ requestQueue) error {
	err := r.cache.IndexField(ctx, &v1.WorkloadCluster{}, inputIndex, func(o client.Object) []string {
		return slices.Collect(maps.Keys(inputsOf(o.(*v1.WorkloadCluster))))
	})
	if err != nil {
		return err
	}
	enqueueAll := func() {
		for _, record := range listRecords(ctx, r.cache) {
			r.enqueue(client.ObjectKeyFromObject(record), reconcileSoon)
		}
	}
	capiCluster := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}
	for _, kind := range []schema.GroupVersionKind{gvr.Secret, gvr.Platform, gvr.ClusterTemplate, gvr.Channel, capiCluster} {
		onChange := func(changed driver.Key) {
			input := kind.Kind + "/" + changed.Name
			if kind == gvr.Channel && changed.Namespace == v1.SystemNamespace {
				changed.Namespace = metav1.NamespaceAll
			}
			dependents := client.MatchingFields{inputIndex: input}
			for _, record := range listRecords(ctx, r.cache, client.InNamespace(changed.Namespace), dependents) {
				r.enqueue(client.ObjectKeyFromObject(record), inputsOf(record)[input])
			}
			if kind == gvr.Secret {
				r.enqueueStalledOn(changed)
			}
		}
		metadataWatch{admin: r.admin, log: r.options.Logger, kind: kind, onChange: onChange, onGap: enqueueAll}.start(ctx)
	}
	return nil
}

// enqueueStalledOn queues the records that are stalled on a Secret, and sets secretChanged in the Secret's namespace.
// inputsOf cannot know the Secrets of chart sources, because the platform names those.
func (r *clusterReconciler) enqueueStalledOn(secret driver.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, state := range r.states {
		if key.Namespace != secret.Namespace {
			continue
		}
		state.secretChanged = true
		if state.blockingSecret == secret.Name {
			r.enqueue(key, reconcileNow)
		}
	}
}
