package operator

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// share is the objects that this replica works on: those with its shard's label that ownerOf gives to it.
type share struct {
	// all has every record, channel and rollout, since a rollout may move the records of any shard.
	all   cache.Cache
	shard labels.Selector
	self  string
	// replicas is nil until the first heartbeat.
	replicas atomic.Pointer[[]string]

	// changing is held while the replicas change, and read-held while an event is handled. So each handler sees one order of both.
	changing  sync.RWMutex
	listeners []func(before []string)
}

// ownerOf gives an object to the replica whose name has the highest hash together with the object's. So a replica that comes
// or goes moves only its own share.
func ownerOf(replicas []string, key client.ObjectKey) (owner string) {
	if len(replicas) == 1 {
		return replicas[0]
	}
	var highest [sha256.Size]byte
	for _, name := range replicas {
		if sum := sha256.Sum256([]byte(name + "\n" + key.String())); bytes.Compare(sum[:], highest[:]) > 0 {
			owner, highest = name, sum
		}
	}
	return owner
}

func (s *share) inShard(o client.Object) bool { return s.shard.Matches(labels.Set(o.GetLabels())) }

func (s *share) has(o client.Object) bool { return s.hasAmong(s.liveReplicas(), o) }

func (s *share) hasAmong(replicas []string, o client.Object) bool {
	return s.inShard(o) && ownerOf(replicas, client.ObjectKeyFromObject(o)) == s.self
}

func (s *share) liveReplicas() []string {
	if replicas := s.replicas.Load(); replicas != nil {
		return *replicas
	}
	return nil
}

// onChange adds a function that is called with the former replicas after each change to them. It must not block.
func (s *share) onChange(listener func(before []string)) {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.listeners = append(s.listeners, listener)
}

func (s *share) setReplicas(replicas []string) {
	s.changing.Lock()
	defer s.changing.Unlock()
	before := s.liveReplicas()
	s.replicas.Store(&replicas)
	for _, listener := range s.listeners {
		listener(before)
	}
}

// get reads a cached object, which the caller must not change. It returns NotFound for one outside the share.
func (s *share) get(ctx context.Context, key client.ObjectKey, into client.Object) error {
	err := s.all.Get(ctx, key, into)
	if err == nil && !s.has(into) {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return err
}

// only removes from a list the objects that are outside the share.
func only[T client.Object](s *share, objects []T) []T {
	return slices.DeleteFunc(objects, func(o T) bool { return !s.has(o) })
}

// informerOf returns the cache's informer of a kind, without waiting for it to sync.
func informerOf(ctx context.Context, all cache.Cache, kind client.Object) (toolscache.SharedIndexInformer, error) {
	informer, err := all.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	return informer.(toolscache.SharedIndexInformer), nil
}

// shareSource gives a handler the events of the share's objects of one kind. An object that joins the share, by its label or
// because the replicas have changed, gives a create event, and one that leaves it a delete event.
func shareSource[T client.Object](s *share, kind T, events handler.TypedEventHandler[T, reconcile.Request]) source.Source {
	send := func(ctx context.Context, queue requestQueue, before, after T, had, has bool) {
		switch {
		case had && has:
			events.Update(ctx, event.TypedUpdateEvent[T]{ObjectOld: before, ObjectNew: after}, queue)
		case has:
			events.Create(ctx, event.TypedCreateEvent[T]{Object: after}, queue)
		case had:
			events.Delete(ctx, event.TypedDeleteEvent[T]{Object: before}, queue)
		}
	}
	return source.Func(func(ctx context.Context, queue requestQueue) error {
		informer, err := informerOf(ctx, s.all, kind)
		if err != nil {
			return err
		}
		s.onChange(func(before []string) {
			for _, item := range informer.GetStore().List() {
				if o := item.(T); s.hasAmong(before, o) != s.has(o) {
					send(ctx, queue, o, o, !s.has(o), s.has(o))
				}
			}
		})
		onEvent := func(oldItem, newItem any) {
			if missed, ok := oldItem.(toolscache.DeletedFinalStateUnknown); ok {
				oldItem = missed.Obj
			}
			before, existed := oldItem.(T)
			after, exists := newItem.(T)
			s.changing.RLock()
			defer s.changing.RUnlock()
			// The listener above may have seen this event's object already, and so missed that it was in the share until now.
			leftShard := existed && exists && s.inShard(before) && !s.inShard(after)
			send(ctx, queue, before, after, leftShard || existed && s.has(before), exists && s.has(after))
		}
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(o any) { onEvent(nil, o) }, UpdateFunc: onEvent, DeleteFunc: func(o any) { onEvent(o, nil) },
		})
		return err
	})
}
