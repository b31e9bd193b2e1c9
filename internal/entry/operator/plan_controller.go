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
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

const (
	// planWorkers requests can be accepted at once, of which concurrentPlans are worked on.
	planWorkers     = 32
	concurrentPlans = 2
	// answerLifetime is how long a caller has to read its answer.
	answerLifetime = time.Minute
)

// planReconciler answers the shard's PlanRequests, and deletes them.
type planReconciler struct {
	client client.Client
	engine *driver.Driver
	slots  *semaphore.Weighted
	// answered has the requests that wait to be deleted.
	answered sync.Map
}

func setUpPlanner(mgr manager.Manager, engine *driver.Driver) error {
	onlyNew := predicate.Funcs{
		UpdateFunc: func(event.UpdateEvent) bool { return false }, DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
	return builder.ControllerManagedBy(mgr).
		Named("plan").
		For(&v1.PlanRequest{}, builder.OnlyMetadata, builder.WithPredicates(onlyNew)).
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
