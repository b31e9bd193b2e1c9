package operator

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"slipway.dev/slipway/pkg/driver"
)

const (
	// A worker can wait an hour for a cluster, days for a rollout, and 10 s for a probe. Each controller therefore has
	// many. An idle one costs a few kilobytes.
	clusterWorkers, rolloutWorkers, healthWorkers = 2000, 1000, 500
	channelWorkers, notifyWorkers                 = 1000, 50
	// firstRetry is the back-off after one failure. It doubles with each further one.
	firstRetry = 2 * time.Second
	// slotTimeout is how long a reconcile counts against --concurrency. By then it has rendered, and mostly waits.
	slotTimeout = 3 * time.Second
	// overloadedSlotTimeout takes its place while the operator is overloaded. Without one, reconciles that wait for hours could
	// keep all others from starting.
	overloadedSlotTimeout = time.Minute
)

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// retryOrTerminal marks an error that comes only from invalid input as terminal. controller-runtime retries any other
// with back-off. It logs both kinds, so a reconciler must not. The driver's errors hold no secret in their text.
func retryOrTerminal(err error) error {
	if driver.IsInvalid(err) {
		return reconcile.TerminalError(err)
	}
	return err
}

// throttledQueue is controller-runtime's priority queue with a limit on how many reconciles begin at once. A worker
// takes a slot before it takes a request, so requests wait in the queue, where their priority orders them and the
// workqueue metrics count them. The slot is freed when the reconcile ends, or else after slotTimeout. While the
// operator is overloaded, a slow reconcile is no sign that it only waits, so it keeps its slot for longer.
type throttledQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	slots      *semaphore.Weighted
	overloaded func() bool
	// ended holds, for each request that a worker has, the channel that Done closes.
	ended sync.Map
}

func newThrottledQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request], slots int, overloaded func() bool) *throttledQueue {
	queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter })
	return &throttledQueue{PriorityQueue: queue, slots: semaphore.NewWeighted(int64(slots)), overloaded: overloaded}
}

// GetWithPriority waits for a slot, and then for a request.
func (q *throttledQueue) GetWithPriority() (request reconcile.Request, priority int, shutdown bool) {
	// This wait needs no cancellation: after ShutDown, each worker that gets a slot frees it at once.
	_ = q.slots.Acquire(context.Background(), 1)
	request, priority, shutdown = q.PriorityQueue.GetWithPriority()
	if shutdown {
		q.slots.Release(1)
		return request, priority, shutdown
	}
	ended := make(chan struct{})
	q.ended.Store(request, ended)
	go q.holdSlot(ended)
	return request, priority, shutdown
}

func (q *throttledQueue) holdSlot(ended <-chan struct{}) {
	defer q.slots.Release(1)
	for wait, began := slotTimeout, time.Now(); time.Since(began) < overloadedSlotTimeout; wait = time.Second {
		select {
		case <-ended:
			return
		case <-time.After(wait):
		}
		if !q.overloaded() {
			return
		}
	}
}

// Done frees the request's slot, unless the timeout has.
func (q *throttledQueue) Done(request reconcile.Request) {
	if ended, ok := q.ended.LoadAndDelete(request); ok {
		close(ended.(chan struct{}))
	}
	q.PriorityQueue.Done(request)
}
