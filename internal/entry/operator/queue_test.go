package operator

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"slipway.dev/slipway/pkg/driver"
)

func TestAChangeTakesTheNextSlotAndAWaitingReconcileFreesItsOwnUnlessOverloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var overloaded atomic.Bool
		queue := newThrottledQueue("", nil, 1, overloaded.Load)
		defer queue.ShutDown() // synctest fails the test if this leaves a worker waiting.
		request := func(name string) reconcile.Request { return reconcile.Request{NamespacedName: driver.Key{Name: name}} }
		queue.AddWithOpts(priorityqueue.AddOpts{Priority: new(handler.LowPriority)}, request("slow"), request("repair"))
		var started []string
		starts := make(chan string, 10)
		for range 10 {
			go func() {
				if got, _, shutdown := queue.GetWithPriority(); !shutdown {
					starts <- got.Name
				}
			}()
		}
		requireStarted := func(want ...string) {
			t.Helper()
			synctest.Wait()
			for len(starts) > 0 {
				started = append(started, <-starts)
			}
			require.Equal(t, want, started)
		}
		requireStarted("slow")

		queue.Add(request("change"))
		time.Sleep(slotTimeout - time.Millisecond)
		requireStarted("slow")
		time.Sleep(time.Millisecond)
		requireStarted("slow", "change")

		queue.Done(request("slow"))
		requireStarted("slow", "change")
		queue.Done(request("change"))
		requireStarted("slow", "change", "repair")

		overloaded.Store(true)
		queue.Add(request("next"))
		time.Sleep(overloadedSlotTimeout - 2*time.Second)
		requireStarted("slow", "change", "repair")
		overloaded.Store(false)
		time.Sleep(time.Second)
		requireStarted("slow", "change", "repair", "next")
		overloaded.Store(true)
		queue.Add(request("last"))
		time.Sleep(overloadedSlotTimeout + time.Second)
		requireStarted("slow", "change", "repair", "next", "last")
		for _, name := range started[2:] {
			queue.Done(request(name))
		}
	})
}
