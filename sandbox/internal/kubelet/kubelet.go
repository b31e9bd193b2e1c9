// Package kubelet simulates the kubelets, the cloud controller and the volume driver of one cluster. It runs no
// container: it decides from the cluster's objects what each node and pod would report, and writes that.
package kubelet

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// Settings says how a cluster's nodes behave.
type Settings struct {
	// NeedsNetwork keeps nodes NotReady until a network DaemonSet runs.
	NeedsNetwork bool

	podStartup atomic.Int64
}

// SetPodStartup sets how long pods take to become ready. It may be called while Run runs.
func (s *Settings) SetPodStartup(d time.Duration) { s.podStartup.Store(int64(d)) }

type kubelet struct {
	client   kubernetes.Interface
	settings *Settings
	// queue holds at most one item. Clusters are small, so any change syncs the whole cluster.
	queue workqueue.TypedDelayingInterface[struct{}]
	// started says when each pod's containers began, more exactly than its status can.
	started map[types.UID]time.Time
	// seen holds every node that the cache has had, to tell a deleted node from one that is not cached yet.
	seen map[string]bool

	nodes, pods, daemonSets, accounts, pullSecrets, services, claims, volumes cache.Store
}

// Run serves the cluster until the context ends.
func Run(ctx context.Context, client kubernetes.Interface, settings *Settings) {
	k := &kubelet{client: client, settings: settings, seen: map[string]bool{}, queue: workqueue.NewTypedDelayingQueue[struct{}]()}
	context.AfterFunc(ctx, k.queue.ShutDown)

	factory := informers.NewSharedInformerFactory(client, 0)
	core := factory.Core().V1()
	k.nodes = k.watch(core.Nodes().Informer())
	k.pods = k.watch(core.Pods().Informer())
	k.daemonSets = k.watch(factory.Apps().V1().DaemonSets().Informer())
	k.accounts = k.watch(core.ServiceAccounts().Informer())
	k.services = k.watch(core.Services().Informer())
	k.claims = k.watch(core.PersistentVolumeClaims().Informer())
	k.volumes = k.watch(core.PersistentVolumes().Informer())
	k.pullSecrets = k.watch(coreinformers.New(factory, metav1.NamespaceAll, func(opts *metav1.ListOptions) {
		opts.FieldSelector = "type=" + string(corev1.SecretTypeDockerConfigJson)
	}).Secrets().Informer())
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	for ctx.Err() == nil {
		item, _ := k.queue.Get()
		if err := k.sync(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("simulating nodes", "error", err)
			k.queue.AddAfter(item, time.Second)
		}
		k.queue.Done(item)
	}
}

func (k *kubelet) watch(informer cache.SharedIndexInformer) cache.Store {
	changed := func(any) { k.queue.Add(struct{}{}) }
	// This fails only on an informer that has been stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) },
	})
	return informer.GetStore()
}

func (k *kubelet) sync(ctx context.Context) error {
	var errs []error
	report := func(err error) {
		// These mean that the cache is stale. The event that updates it causes another sync.
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	pods := all[corev1.Pod](k.pods)
	networks := networkDaemonSets(all[appsv1.DaemonSet](k.daemonSets))
	cloudController := cloudControllerRuns(pods)
	nodeInfos := map[string]nodeInfo{}
	for _, node := range all[corev1.Node](k.nodes) {
		network := !k.settings.NeedsNetwork || hasNetwork(node, networks, pods)
		k.seen[node.Name] = true
		nodeInfos[node.Name] = nodeInfo{address: nodeAddress(node), network: network}
		report(k.syncNode(ctx, node, network, cloudController))
	}
	started := map[types.UID]time.Time{}
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			report(k.syncPod(ctx, pod, nodeInfos, started))
		}
	}
	k.started = started
	for _, service := range all[corev1.Service](k.services) {
		report(k.syncService(ctx, service))
	}
	for _, claim := range all[corev1.PersistentVolumeClaim](k.claims) {
		report(k.provision(ctx, claim))
	}
	for _, volume := range all[corev1.PersistentVolume](k.volumes) {
		report(k.reclaim(ctx, volume))
	}
	return errors.Join(errs...)
}

func all[T any](store cache.Store) []*T {
	var objects []*T
	for _, object := range store.List() {
		objects = append(objects, object.(*T))
	}
	return objects
}

func find[T any](store cache.Store, namespace, name string) *T {
	object, _, _ := store.GetByKey(cache.NewObjectName(namespace, name).String())
	typed, _ := object.(*T)
	return typed
}
