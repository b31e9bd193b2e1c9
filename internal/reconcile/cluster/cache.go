package cluster

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/memo"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
)

const (
	// cacheBytes is enough for the kubeconfigs of 10,000 clusters, and their platforms.
	cacheBytes = 128 << 20
	// cacheTTL bounds how old an object can get if a watch stalls without an error.
	cacheTTL = time.Hour
)

// Cache spares the admin cluster the reads of a process that watches it anyway. It keeps kubeconfigs, platforms and
// rollouts while their kind is watched, and until Changed is called for them. It never has a Secret that is input to a run, and a run always reads its record
// anew under the Lease. A nil Cache keeps nothing.
type Cache struct {
	// Records has every record.
	Records toolscache.SharedIndexInformer

	objects memo.Cache[object.Ref, any]
	// watched has a key for each schema.GroupVersionKind whose changes are being reported.
	watched sync.Map
	// states maps a record's key to the statestore.Snapshot that its last run in this process left.
	states sync.Map

	mu      sync.Mutex
	waiters map[object.Ref]map[chan struct{}]bool
}

// NewCache returns a Cache that follows an informer of WorkloadClusters.
func NewCache(records toolscache.SharedIndexInformer) (*Cache, error) {
	c := &Cache{Records: records, waiters: map[object.Ref]map[chan struct{}]bool{}}
	c.objects.Limit, c.objects.TTL = cacheBytes, cacheTTL
	changed := func(o any) types.NamespacedName {
		name, _ := toolscache.DeletionHandlingObjectToName(o) // A record has a name.
		c.Changed(RecordRef(name.AsNamespacedName()))
		return name.AsNamespacedName()
	}
	_, err := records.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		UpdateFunc: func(_, o any) { changed(o) },
		DeleteFunc: func(o any) { c.states.Delete(changed(o)) },
	})
	return c, err
}

// Changed tells the Cache that an object has changed or is gone.
func (c *Cache) Changed(ref object.Ref) {
	c.objects.Forget(ref)
	c.mu.Lock()
	defer c.mu.Unlock()
	signalAll(c.waiters[ref])
}

// SetWatched tells the Cache whether Changed is called for a kind from now on.
func (c *Cache) SetWatched(kind schema.GroupVersionKind, watched bool) {
	if watched {
		c.watched.Store(kind, true)
	} else {
		c.watched.Delete(kind)
	}
	c.objects.ForgetAll()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, waiters := range c.waiters {
		signalAll(waiters)
	}
}

func signalAll(waiters map[chan struct{}]bool) {
	for signal := range waiters {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}

// wait calls done now and after each change to an object. It returns true once that does, and false when ctx ends.
func (c *Cache) wait(ctx context.Context, ref object.Ref, done func() bool) bool {
	signal := make(chan struct{}, 1)
	c.mu.Lock()
	if c.waiters[ref] == nil {
		c.waiters[ref] = map[chan struct{}]bool{}
	}
	c.waiters[ref][signal] = true
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if delete(c.waiters[ref], signal); len(c.waiters[ref]) == 0 {
			delete(c.waiters, ref)
		}
	}()
	for !done() {
		select {
		case <-signal:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// record returns a record that may be out of date and must not be modified, or nil.
func (c *Cache) record(key types.NamespacedName) *v1.WorkloadCluster {
	if c == nil {
		return nil
	}
	o, _, _ := c.Records.GetStore().GetByKey(key.String()) // An informer's store returns no error.
	record, _ := o.(*v1.WorkloadCluster)
	return record
}

// refresh makes the next read of an object ask the admin cluster.
func (c *Cache) refresh(ref object.Ref) {
	if c != nil {
		c.objects.Forget(ref)
	}
}

// cached reads an object, and returns the part that keep takes from it. The caller must not modify that. keep also returns
// the part's size in bytes.
func cached[T, Part any](ctx context.Context, c *Cache, admin *object.Client, ref object.Ref, keep func(*T) (Part, int)) (Part, error) {
	var objects *memo.Cache[object.Ref, any]
	if c != nil {
		if _, watched := c.watched.Load(ref.GroupVersionKind()); watched {
			objects = &c.objects
		}
	}
	found, err := objects.Get(ctx, ref, func() (any, int, error) {
		live := new(T)
		if err := admin.GetInto(ctx, ref, live); err != nil {
			return nil, 0, err
		}
		part, size := keep(live)
		return part, size + 1<<10, nil
	})
	part, _ := found.(Part)
	return part, err
}

func keepSecret(secret *corev1.Secret) (_ *corev1.Secret, size int) {
	secret.ManagedFields, secret.Annotations = nil, nil
	for _, value := range secret.Data {
		size += len(value)
	}
	return secret, size
}

func keepPlatform(p *v1.Platform) (*v1.Platform, int) { return p, len(p.Spec.Archive) }

// lastState returns nil unless this process has run the record.
func (c *Cache) lastState(key types.NamespacedName) *statestore.Snapshot[state] {
	if c == nil {
		return nil
	}
	known, _ := c.states.Load(key)
	snapshot, _ := known.(*statestore.Snapshot[state])
	return snapshot
}

func (c *Cache) rememberState(key types.NamespacedName, snapshot *statestore.Snapshot[state]) {
	if c != nil {
		c.states.Store(key, snapshot)
	}
}
