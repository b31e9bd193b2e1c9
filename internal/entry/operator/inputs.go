package operator

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// inputIndex is the cache's index of records by the keys of inputsOf, with the namespace of each input before it.
const inputIndex = "inputs"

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

func indexInputs(item any) (keys []string, _ error) {
	record := item.(*v1.WorkloadCluster)
	for input := range inputsOf(record) {
		namespace := record.Namespace
		switch kind, _, _ := strings.Cut(input, "/"); kind {
		case v1.PlatformKind, v1.ClusterTemplateKind:
			namespace = metav1.NamespaceNone
		case gvr.Channel.Kind:
			namespace = record.ChannelKey().Namespace
		}
		keys = append(keys, namespace+"/"+input)
	}
	return keys, nil
}

// watchInputs watches the kinds that records depend on. It returns once the watches are open, and the controller starts
// no worker before that, so no change after a reconcile's first read is missed.
func (r *clusterReconciler) watchInputs(ctx context.Context, _ requestQueue) error {
	onGap := func() {
		for _, record := range only(r.share, asRecords(r.records.List())) {
			r.enqueue(client.ObjectKeyFromObject(record), reconcileSoon)
		}
	}
	capiCluster := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}
	for _, kind := range []schema.GroupVersionKind{gvr.Secret, gvr.Platform, gvr.ClusterTemplate, capiCluster} {
		onChange := func(changed driver.Key) {
			r.inputs.Changed(object.NewRef(kind, changed.Namespace, changed.Name))
			r.enqueueDependents(kind, changed)
			if kind == gvr.Secret {
				r.enqueueStalledOn(changed)
			}
		}
		onOpen := func(open bool) { r.inputs.SetWatched(kind, open) }
		metadataWatch{admin: r.admin, log: r.options.Logger, kind: kind, onChange: onChange, onGap: onGap, onOpen: onOpen}.start(ctx)
	}
	return errors.Join(r.watchChannels(ctx), r.watchApprovals(ctx))
}

func (r *clusterReconciler) enqueueDependents(kind schema.GroupVersionKind, changed driver.Key) {
	input := kind.Kind + "/" + changed.Name
	for _, record := range only(r.share, r.indexed(inputIndex, changed.Namespace+"/"+input)) {
		r.enqueue(client.ObjectKeyFromObject(record), inputsOf(record)[input])
	}
}

// watchChannels queues the records that have yet to join a channel, when that has another revision to give them.
func (r *clusterReconciler) watchChannels(ctx context.Context) error {
	differ := func(before, after *v1.Channel) bool {
		return !equality.Semantic.DeepEqual(before.Status.Current, after.Status.Current)
	}
	return watchCached(ctx, r.share.all, &v1.Channel{}, differ, func(changed driver.Key) { r.enqueueDependents(gvr.Channel, changed) })
}

// watchApprovals keeps the engine's copies of rollouts current, from which it adds approvals to the clusters' histories.
func (r *clusterReconciler) watchApprovals(ctx context.Context) error {
	defer r.inputs.SetWatched(gvr.Rollout, true)
	differ := func(before, after *v1.Rollout) bool { return before.Generation != after.Generation }
	return watchCached(ctx, r.share.all, &v1.Rollout{}, differ, func(changed driver.Key) {
		r.inputs.Changed(object.NewRef(gvr.Rollout, changed.Namespace, changed.Name))
	})
}

// watchCached calls onChange for each object of a cached kind that is created, deleted, or updated so that it differs.
func watchCached[T client.Object](ctx context.Context, all cache.Cache, kind T, differ func(before, after T) bool, onChange func(driver.Key)) error {
	informer, err := informerOf(ctx, all, kind)
	if err != nil {
		return err
	}
	changed := func(o any) {
		name, _ := toolscache.DeletionHandlingObjectToName(o) // It has a name.
		onChange(name.AsNamespacedName())
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(old, o any) {
		if before, after := old.(T), o.(T); before.GetUID() != after.GetUID() || differ(before, after) {
			changed(o)
		}
	}})
	return err
}

// enqueueStalledOn queues the records that are stalled on a Secret, and sets secretChanged in the Secret's namespace.
// inputsOf cannot know the Secrets of chart sources, because the platform names those.
func (r *clusterReconciler) enqueueStalledOn(secret driver.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, state := range r.awaitingSecrets {
		if key.Namespace != secret.Namespace {
			continue
		}
		state.secretChanged = true
		if state.blockingSecret == secret.Name {
			r.enqueue(key, reconcileNow)
		}
	}
}
