package operator

import (
	"context"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// setUpNotifier adds the controller that sends the events of one kind, Rollout or Channel, to their receivers.
func setUpNotifier(mgr manager.Manager, ours *share, engine *driver.Driver, kind schema.GroupVersionKind, example client.Object) error {
	name := strings.ToLower(kind.Kind)
	news := handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, queue requestQueue) {
			if receivers, _ := notifications(e.Object); len(receivers) > 0 {
				queue.Add(requestFor(e.Object))
			}
		},
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue requestQueue) {
			oldReceivers, oldEvents := notifications(e.ObjectOld)
			receivers, events := notifications(e.ObjectNew)
			if len(receivers) > 0 && (!reflect.DeepEqual(oldReceivers, receivers) || !reflect.DeepEqual(oldEvents, events)) {
				queue.Add(requestFor(e.ObjectNew))
			}
		},
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue requestQueue) { queue.Add(requestFor(e.Object)) },
	}
	recorder := mgr.GetEventRecorder("slipway")
	return builder.ControllerManagedBy(mgr).
		Named(name + "-notify").
		WatchesRawSource(shareSource(ours, example, news)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: notifyWorkers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](time.Second, 2*time.Minute),
			LogConstructor:          logConstructor(mgr, name+"-notify", name),
		}).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			err := engine.Notify(ctx, object.NewRef(kind, request.Namespace, request.Name))
			// A team cannot read the operator's log.
			if live := example.DeepCopyObject().(client.Object); err != nil && mgr.GetCache().Get(ctx, request.NamespacedName, live) == nil {
				recorder.Eventf(live, nil, corev1.EventTypeWarning, "NotifyFailed", "Notify", "%.1000s", err)
			}
			return reconcile.Result{}, err
		}))
}

func notifications(o client.Object) ([]v1.Receiver, []v1.FleetEvent) {
	if channel, ok := o.(*v1.Channel); ok {
		return channel.Spec.Strategy.Notify, channel.Status.Events
	}
	rollout := o.(*v1.Rollout)
	return rollout.Spec.Notify, rollout.Status.Events
}
