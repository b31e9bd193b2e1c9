package object

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// watchKey says what a watch covers. Empty fields mean all.
type watchKey struct {
	gvk                       schema.GroupVersionKind
	namespace, name, selector string
}

// wholeKind reports whether the watch covers all objects of its kind. Such a watch is kept for later waits.
func (k watchKey) wholeKind() bool { return k == watchKey{gvk: k.gvk} }

// sharedWatch is a reflector's store that caches some objects, and signals the waiters of an object when it changes.
type sharedWatch struct {
	stop  context.CancelFunc
	users int // Guarded by Client.mu.

	mu      sync.Mutex
	objects map[cache.ObjectName]*unstructured.Unstructured
	version string // The newest resource version seen; empty until the first list.
	failure error  // Why the latest request failed, if it did.
	waiters map[chan struct{}]cache.ObjectName
}

// subscribe returns the watch for key, and a function that the caller must call to unsubscribe. The watch signals the
// channel, which must have a buffer, when the named object changes. The zero name means any object.
func (c *Client) subscribe(key watchKey, name cache.ObjectName, signal chan struct{}) (*sharedWatch, func(), error) {
	resource, err := c.Resource(NewRef(key.gvk, key.namespace, ""))
	if err != nil {
		return nil, nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		return nil, nil, err
	}
	w := c.watches[key]
	if w == nil {
		w = &sharedWatch{waiters: map[chan struct{}]cache.ObjectName{}}
		c.watches[key] = w
		withSelectors := func(options metav1.ListOptions) metav1.ListOptions {
			options.LabelSelector = key.selector
			if key.name != "" {
				options.FieldSelector = fields.OneTermEqualSelector("metadata.name", key.name).String()
			}
			return options
		}
		c.start(w, &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				list, err := resource.List(ctx, withSelectors(options))
				return list, w.record(err)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				stream, err := resource.Watch(ctx, withSelectors(options))
				// The reflector lists instead, once if the server cannot stream the initial objects, as before Kubernetes 1.34,
				// and every few seconds if it has no watch at all, like the aggregated API of metrics.
				if apierrors.IsMethodNotSupported(err) || apierrors.IsInvalid(err) && options.SendInitialEvents != nil {
					return nil, err
				}
				return stream, w.record(err)
			},
		})
	}
	w.users++

	w.mu.Lock()
	w.waiters[signal] = name
	w.mu.Unlock()
	return w, func() { c.unsubscribe(key, w, signal) }, nil
}

func (c *Client) start(w *sharedWatch, source *cache.ListWatch) {
	// Waiters report the watch's failures, so the reflector need not log them.
	ctx, stop := context.WithCancel(klog.NewContext(c.ctx, logr.Discard()))
	w.stop = stop
	reflector := cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, w, cache.ReflectorOptions{
		Name:    "slipway",
		Logger:  new(logr.Discard()),
		Backoff: &wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 6, Cap: 3 * time.Second},
	})
	c.watching.Go(func() { reflector.RunWithContext(ctx) })
}

func (c *Client) unsubscribe(key watchKey, w *sharedWatch, signal chan struct{}) {
	w.mu.Lock()
	delete(w.waiters, signal)
	w.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	w.users--
	if w.users == 0 && !key.wholeKind() {
		w.stop()
		delete(c.watches, key)
	}
}

// snapshot returns the named object, or for the zero name all objects, sorted, and the error of the latest request. current
// is true once the watch has reached minVersion.
func (w *sharedWatch) snapshot(name cache.ObjectName, minVersion string) (found []*unstructured.Unstructured, current bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name.Name == "" {
		found = slices.SortedFunc(maps.Values(w.objects), func(a, b *unstructured.Unstructured) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
	} else if o := w.objects[name]; o != nil {
		found = append(found, o)
	}
	return found, w.objects != nil && w.failure == nil && !older(w.version, minVersion), w.failure
}

// older reports whether resource version a is known to come before b. The empty version comes first.
func older(a, b string) bool {
	if a == "" || b == "" {
		return b != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}

// record stores the error of a list or watch request for the waiters, and returns it.
func (w *sharedWatch) record(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A watch that resumes does not resend events, so waiters must check again what arrived just before the failure.
	if err != nil || w.failure != nil {
		w.wake(cache.ObjectName{})
	}
	w.failure = err
	return err
}

func (w *sharedWatch) wake(name cache.ObjectName) {
	var all cache.ObjectName
	for signal, wanted := range w.waiters {
		if name == all || wanted == all || wanted == name {
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	}
}

// Add, Update, Delete, Replace and Resync are called by the reflector.
func (w *sharedWatch) Add(item any) error    { return w.store(item, true) }
func (w *sharedWatch) Update(item any) error { return w.store(item, true) }
func (w *sharedWatch) Delete(item any) error { return w.store(item, false) }
func (w *sharedWatch) Resync() error         { return nil }

func (w *sharedWatch) Replace(items []any, version string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.objects, w.version = make(map[cache.ObjectName]*unstructured.Unstructured, len(items)), version
	for _, item := range items {
		o := withoutManagedFields(item)
		w.objects[cache.MetaObjectToName(o)] = o
	}
	w.wake(cache.ObjectName{})
	return nil
}

func (w *sharedWatch) store(item any, present bool) error {
	o := withoutManagedFields(item)
	name := cache.MetaObjectToName(o)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.version = o.GetResourceVersion()
	if present {
		w.objects[name] = o
	} else {
		delete(w.objects, name)
	}
	w.wake(name)
	return nil
}

func withoutManagedFields(item any) *unstructured.Unstructured {
	o := item.(*unstructured.Unstructured)
	o.SetManagedFields(nil)
	return o
}
