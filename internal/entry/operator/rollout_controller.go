package operator

import (
	"context"
	"log/slog"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// rolloutReconciler reconciles the share's Rollouts.
type rolloutReconciler struct {
	log    *slog.Logger
	admin  *object.Client
	share  *share
	engine *driver.Driver
	// queue is set when the controller starts, before Reconcile is called.
	queue requestQueue
	// cancels holds a context.CancelFunc for each request that is being reconciled.
	cancels sync.Map
}

func (r *rolloutReconciler) setupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("rollout").
		WatchesRawSource(shareSource(r.share, &v1.Rollout{}, r.rolloutHandler())).
		WatchesRawSource(source.Func(r.watchPublished)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: rolloutWorkers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, time.Minute),
			LogConstructor:          logConstructor(mgr, "rollout", "rollout"),
		}).
		Complete(r)
}

// Reconcile works on one rollout until nothing is left to do, which can take days.
func (r *rolloutReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.cancels.Store(request, cancel)
	defer r.cancels.Delete(request)

	err := r.reconcileRollout(ctx, request.NamespacedName)
	if ctx.Err() != nil {
		return reconcile.Result{}, nil // The operator is stopping, or the event that cancelled ctx has queued the rollout.
	}
	if driver.IsInvalid(err) {
		// The rollout is Blocked. The fix can be in any record or Secret of the fleet, so it is polled for.
		r.queue.AddRateLimited(request)
	}
	return reconcile.Result{}, retryOrTerminal(err)
}

func (r *rolloutReconciler) reconcileRollout(ctx context.Context, key driver.Key) (err error) {
	defer problem.Recover(&err)
	rollout := &v1.Rollout{}
	err = r.share.get(ctx, key, rollout)
	if apierrors.IsNotFound(err) {
		return r.engine.ForgetRollout(ctx, key) // It keeps the state of a rollout that has only left the share.
	}
	if err != nil || rollout.IsSettled() {
		return err
	}
	return r.engine.ReconcileRollout(ctx, key, driver.RolloutOptions{WithOperator: true})
}

// rolloutHandler handles the events of Rollouts. A reconcile under way follows edits itself, so only a deletion cancels it.
func (r *rolloutReconciler) rolloutHandler() handler.TypedEventHandler[*v1.Rollout, reconcile.Request] {
	return handler.TypedFuncs[*v1.Rollout, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.Rollout], queue requestQueue) {
			queue.Add(requestFor(e.Object))
		},
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[*v1.Rollout], queue requestQueue) {
			before, after := e.ObjectOld, e.ObjectNew
			edited := before.Generation != after.Generation || annotationsChanged(before.Annotations, after.Annotations)
			if edited || before.UID != after.UID || (before.IsSettled() && !after.IsSettled()) {
				queue.Forget(requestFor(after))
				queue.Add(requestFor(after))
			}
		},
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[*v1.Rollout], queue requestQueue) {
			if cancel, ok := r.cancels.Load(requestFor(e.Object)); ok {
				cancel.(context.CancelFunc)()
			}
			queue.Add(requestFor(e.Object))
		},
	}
}

// watchPublished queues the Blocked rollouts whenever a template or a platform is published.
func (r *rolloutReconciler) watchPublished(ctx context.Context, queue requestQueue) error {
	r.queue = queue
	enqueueBlocked := func() {
		for _, rollout := range listRollouts(ctx, r.share) {
			if rollout.Status.Phase == v1.RolloutBlocked {
				queue.Forget(requestFor(rollout))
				queue.Add(requestFor(rollout))
			}
		}
	}
	onChange := func(driver.Key) { enqueueBlocked() }
	for _, kind := range []schema.GroupVersionKind{gvr.Platform, gvr.ClusterTemplate} {
		metadataWatch{admin: r.admin, log: r.log, kind: kind, onChange: onChange, onGap: enqueueBlocked}.start(ctx)
	}
	return nil
}

// listRollouts returns the share's rollouts, which the caller must not change.
func listRollouts(ctx context.Context, s *share) (rollouts []*v1.Rollout) {
	var list v1.RolloutList
	_ = s.all.List(ctx, &list) // It fails only if ctx ends before the cache has synced.
	for i := range list.Items {
		rollouts = append(rollouts, &list.Items[i])
	}
	return only(s, rollouts)
}
