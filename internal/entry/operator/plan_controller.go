package operator

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
)

const (
	// planWorkers requests can be accepted at once, of which concurrentPlans are worked on.
	planWorkers     = 32
	concurrentPlans = 2
	// answerLifetime is how long a caller has to read its answer.
	answerLifetime = time.Minute
)

// planReconciler answers the share's PlanRequests, and deletes them.
type planReconciler struct {
	client client.Client
	engine *driver.Driver
	slots  *semaphore.Weighted
	// answered has the requests that wait to be deleted.
	answered sync.Map
}

func setUpPlanner(mgr manager.Manager, ours *share, engine *driver.Driver) error {
	kind := &metav1.PartialObjectMetadata{}
	kind.SetGroupVersionKind(gvr.PlanRequest)
	onlyNew := handler.Funcs{CreateFunc: func(_ context.Context, e event.CreateEvent, queue requestQueue) { queue.Add(requestFor(e.Object)) }}
	return builder.ControllerManagedBy(mgr).
		Named("plan").
		WatchesRawSource(shareSource[client.Object](ours, kind, onlyNew)).
		WithOptions(controller.Options{MaxConcurrentReconciles: planWorkers, LogConstructor: logConstructor(mgr, "plan", "request")}).
		Complete(&planReconciler{client: mgr.GetClient(), engine: engine, slots: semaphore.NewWeighted(concurrentPlans)})
}

func (r *planReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if _, due := r.answered.LoadAndDelete(request); due {
		stale := &v1.PlanRequest{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, stale))
	}
	release := func() {}
	defer func() { release() }()
	err := r.engine.AnswerPlanRequest(ctx, request.NamespacedName, func(ctx context.Context) error {
		err := r.slots.Acquire(ctx, 1)
		if err == nil {
			release = func() { r.slots.Release(1) }
		}
		return err
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	r.answered.Store(request, true)
	return reconcile.Result{RequeueAfter: answerLifetime}, nil
}
