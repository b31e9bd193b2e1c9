package driver

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/notify"
	"slipway.dev/slipway/pkg/object"
)

// lastNotifyTimeout is how long a call that has done its work goes on trying to notify.
const lastNotifyTimeout = 15 * time.Second

// Notify sends the receivers of a Rollout or a Channel the events that they lack. After an error, a later call goes on from
// there. If the object is gone, Notify deletes what it has stored. RunRollout and RunChannel call it unless an operator does.
func (d *Driver) Notify(ctx context.Context, ref object.Ref) error {
	ctx = d.withLog(ctx, "source", Key{Namespace: ref.Namespace, Name: ref.Name})
	return notify.Deliver(ctx, d.admin, ref, d.engine.Holder)
}

// notifyMeanwhile calls Notify for each new event of an object, and stop tries for a while to send what is left.
func (d *Driver) notifyMeanwhile(ctx context.Context, ref object.Ref) (stop func()) {
	watching, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	watch.Go(func() {
		var handled any
		_ = d.admin.Wait(watching, ref, func(live *unstructured.Unstructured) (bool, string, error) {
			if live == nil {
				return true, "", nil
			}
			if events, _, _ := unstructured.NestedSlice(live.Object, "status", "events"); len(events) > 0 {
				if last := events[len(events)-1].(map[string]any)["sequence"]; last != handled && d.Notify(watching, ref) == nil {
					handled = last
				}
			}
			return false, "", nil
		})
	})
	return func() {
		cancel()
		watch.Wait()
		var failure error
		_ = wait.PollUntilContextTimeout(ctx, time.Second, lastNotifyTimeout, true, func(ctx context.Context) (bool, error) {
			failure = d.Notify(ctx, ref)
			return failure == nil || problem.Terminal(failure), nil
		})
		if failure != nil && ctx.Err() == nil {
			logging.From(d.withLog(ctx, "source", Key{Namespace: ref.Namespace, Name: ref.Name})).Warn("a receiver was not notified", "error", failure)
		}
	}
}
