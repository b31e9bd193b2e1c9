package records

import (
	"context"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// pausePerRecord is how long a Feed's own watch pauses after it has compared each record with the last version.
const pausePerRecord = 50 * time.Microsecond

// Changes maps each record that has changed to its latest version, or to nil if it is deleted. The records are shared, so
// nobody may modify them.
type Changes map[types.NamespacedName]*v1.WorkloadCluster

// Feed collects the changes to the records of a namespace for one reader. Its first Changes have all the records.
type Feed struct {
	// Admin serves the Feed's own watch. It has none if Informer is set, which must have every record.
	Admin    *object.Client
	Informer cache.SharedIndexInformer
	// Namespace is empty for all.
	Namespace string
	// Fresh keeps the Feed from giving a version of a record that is older than the call to Run, as an Informer may have.
	Fresh bool
	// Changed is signalled when Take has something new. It must have a buffer.
	Changed chan struct{}

	mu      sync.Mutex
	pending Changes
	// ready is set once the first Changes are complete.
	ready bool
	// ahead has the resource versions that the Informer has yet to reach.
	ahead map[types.NamespacedName]string
}

// Take returns the changes since the last call. ready is false until there are the first.
func (f *Feed) Take() (_ Changes, ready bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ready {
		return nil, false
	}
	taken := f.pending
	f.pending = Changes{}
	return taken, true
}

// Run fills the Feed until ctx ends or the records cannot be read.
func (f *Feed) Run(ctx context.Context) error {
	f.update(func() { f.pending, f.ahead = Changes{}, map[types.NamespacedName]string{} })
	if f.Informer == nil {
		return f.watch(ctx)
	}
	handler, err := f.Informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { f.onEvent(o, true) },
		UpdateFunc: func(_, o any) { f.onEvent(o, true) },
		DeleteFunc: func(o any) { f.onEvent(o, false) },
	})
	if err != nil {
		return err
	}
	defer func() { _ = f.Informer.RemoveEventHandler(handler) }() // It fails only for a handler of another informer.
	if !cache.WaitFor(ctx, "", handler.HasSyncedChecker()) {
		return ctx.Err()
	}
	if f.Fresh {
		if err := each(ctx, f.Admin, f.Namespace, "", f.catchUp); err != nil {
			return err
		}
	}
	f.update(func() { f.ready = true })
	<-ctx.Done()
	return ctx.Err()
}

func (f *Feed) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	if f.ready {
		select {
		case f.Changed <- struct{}{}:
		default:
		}
	}
}

func (f *Feed) onEvent(o any, exists bool) {
	name, _ := cache.DeletionHandlingObjectToName(o) // A record has a name.
	if f.Namespace != metav1.NamespaceAll && name.Namespace != f.Namespace {
		return
	}
	key := name.AsNamespacedName()
	record, _ := o.(*v1.WorkloadCluster) // It is nil if the Informer missed the deletion itself.
	f.update(func() {
		if record != nil && older(record.ResourceVersion, f.ahead[key]) {
			return
		}
		delete(f.ahead, key)
		if f.pending[key] = nil; exists {
			f.pending[key] = record
		}
	})
}

// catchUp adds a record that was just listed, if the Informer is behind it.
func (f *Feed) catchUp(o *unstructured.Unstructured) (err error) {
	key := types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
	f.update(func() {
		known, seen := f.pending[key]
		if !seen || known != nil && older(known.ResourceVersion, o.GetResourceVersion()) {
			f.ahead[key] = o.GetResourceVersion()
			f.pending[key], err = lean(o)
		}
	})
	return err
}

func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

func (f *Feed) watch(ctx context.Context) error {
	versions := map[types.NamespacedName]string{}
	return f.Admin.WaitAll(ctx, gvr.WorkloadCluster, f.Namespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		before, changes := versions, Changes{}
		versions = make(map[types.NamespacedName]string, len(all))
		for _, o := range all {
			key := types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
			if versions[key] = o.GetResourceVersion(); versions[key] != before[key] {
				changes[key] = &v1.WorkloadCluster{}
				if err := object.Into(o, changes[key]); err != nil {
					return false, "", err
				}
			}
			delete(before, key)
		}
		for key := range before {
			changes[key] = nil
		}
		f.update(func() { maps.Copy(f.pending, changes); f.ready = true })
		select {
		case <-time.After(time.Duration(len(all)) * pausePerRecord):
		case <-ctx.Done():
		}
		return false, "watching", nil
	})
}
