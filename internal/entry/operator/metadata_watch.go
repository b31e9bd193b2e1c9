package operator

import (
	"context"
	"log/slog"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// metadataWatch reports the changes to every object of a kind, and caches none of them. An informer, even one of
// metadata, would hold every Secret of the admin cluster in memory.
type metadataWatch struct {
	admin    *object.Client
	log      *slog.Logger
	kind     schema.GroupVersionKind
	onChange func(driver.Key)
	// onGap is called when the watch is open again after a time in which changes may have been missed.
	onGap func()
	// onOpen, if set, is called with true when the watch has opened, before any other callback, and with false when it has ended.
	onOpen func(bool)
}

// start watches until ctx ends. It returns once the watch is open or has failed for the first time, since Cluster API
// may be installed later, or never.
func (w metadataWatch) start(ctx context.Context) {
	watcher, err := w.open(ctx)
	if err == nil {
		w.setOpen(true)
	}
	go func() {
		w.forward(ctx, watcher, err)
		delay := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: time.Minute}
		_ = delay.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (bool, error) {
			watcher, err := w.open(ctx)
			if err == nil {
				w.setOpen(true)
				w.onGap()
			}
			w.forward(ctx, watcher, err)
			return false, nil
		})
	}()
}

func (w metadataWatch) setOpen(open bool) {
	if w.onOpen != nil {
		w.onOpen(open)
	}
}

// forward takes the results of open. It logs the error, or calls onChange until the watch cannot be resumed.
func (w metadataWatch) forward(ctx context.Context, watcher watch.Interface, err error) {
	if err != nil {
		if !object.IsAbsent(err) && ctx.Err() == nil {
			w.log.Warn("cannot watch; trying again", "kind", w.kind.Kind, "error", err)
		}
		return
	}
	defer watcher.Stop()
	defer w.setOpen(false)
	for event := range watcher.ResultChan() {
		if o, ok := event.Object.(*metav1.PartialObjectMetadata); ok {
			w.onChange(driver.Key{Namespace: o.Namespace, Name: o.Name})
		}
	}
}

// open starts a watch at the current resource version, which it learns from a list of one object.
func (w metadataWatch) open(ctx context.Context) (watch.Interface, error) {
	mapping, err := w.admin.Mapper().Find(w.kind)
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfigAndClient(w.admin.Config(), w.admin.HTTPClient())
	if err != nil {
		return nil, err
	}
	objects := client.Resource(mapping.Resource)
	listCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	first, err := objects.List(listCtx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		w.admin.Mapper().Forget()
	}
	if err != nil {
		return nil, err
	}
	resume := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		stream, err := objects.Watch(ctx, options)
		if !apierrors.IsNotFound(err) {
			return stream, err
		}
		// The API version is no longer served. A RetryWatcher retries NotFound forever, but ends on an expired watch.
		w.admin.Mapper().Forget()
		expired := make(chan watch.Event, 1)
		expired <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired(err.Error()).ErrStatus}
		return watch.NewProxyWatcher(expired), nil
	}
	return watchtools.NewRetryWatcherWithContext(ctx, first.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: resume})
}
