package operator

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
)

// channelReconciler reconciles the share's Channels.
type channelReconciler struct {
	share  *share
	engine *driver.Driver
	// cancels holds a context.CancelFunc for each request that is being reconciled.
	cancels sync.Map
}

func (r *channelReconciler) setupWithManager(mgr manager.Manager) error {
	// A reconcile follows edits itself. A delete event also comes when a channel leaves the share.
	events := handler.TypedFuncs[*v1.Channel, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.Channel], queue requestQueue) {
			queue.Add(requestFor(e.Object))
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.Channel], queue requestQueue) {
			if e.ObjectOld.Generation != e.ObjectNew.Generation || e.ObjectOld.UID != e.ObjectNew.UID {
				queue.Add(requestFor(e.ObjectNew))
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.Channel], queue requestQueue) {
			if cancel, ok := r.cancels.Load(requestFor(e.Object)); ok {
				cancel.(context.CancelFunc)()
			}
			queue.Add(requestFor(e.Object))
		},
	}
	return builder.ControllerManagedBy(mgr).
		Named("channel").
		WatchesRawSource(shareSource(r.share, &v1.Channel{}, events)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: channelWorkers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, 30*time.Second),
			LogConstructor:          logConstructor(mgr, "channel", "channel"),
		}).
		Complete(r)
}

// Reconcile works on one channel for as long as it is in the share.
func (r *channelReconciler) Reconcile(ctx context.Context, request reconcile.Request) (_ reconcile.Result, err error) {
	defer problem.Recover(&err)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.cancels.Store(request, cancel)
	defer r.cancels.Delete(request)

	if err := r.share.get(ctx, request.NamespacedName, &v1.Channel{}); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	} else if err != nil {
		return reconcile.Result{}, r.engine.ForgetChannel(ctx, request.NamespacedName)
	}
	if err := r.engine.ReconcileChannel(ctx, request.NamespacedName); ctx.Err() == nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{}, nil
}
