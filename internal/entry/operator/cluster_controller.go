package operator

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// clusterReconciler reconciles the shard's WorkloadClusters. Its event handlers are in watches.go.
type clusterReconciler struct {
	options Options
	admin   *object.Client
	cache   cache.Cache
	engine  *driver.Driver
	route   remote.Route
	metrics *metrics
	// queue is set when the controller starts, before any event handler or Reconcile is called.
	queue priorityqueue.PriorityQueue[reconcile.Request]

	mu     sync.Mutex
	states map[driver.Key]*clusterState
}

// clusterState is what the operator remembers of a cluster's latest reconcile. clusterReconciler.mu guards its fields.
type clusterState struct {
	// cancel ends the reconcile or the health probe that is under way.
	cancel context.CancelFunc
	// repairAt is when drift must next be repaired, even if the reconcile fails.
	repairAt time.Time
	// probeAt is when the first health probe after the reconcile is due. It is zero until the reconcile has finished.
	probeAt time.Time
	// blockingSecret names the Secret that the record is stalled on. It can be one that only the platform names.
	blockingSecret string
	// secretChanged is true if any Secret in the record's namespace has changed since the reconcile began.
	secretChanged bool
	// pingConfig is set by the first health probe after the reconcile. Only probes use it, so it needs no lock.
	pingConfig *rest.Config
	// workloads outlasts the reconciles. Only probes use its fields, so they need no lock.
	workloads *workloadCheck
}

func (r *clusterReconciler) setupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		Named("workloadcluster").
		WatchesRawSource(source.Kind(r.cache, &v1.WorkloadCluster{}, r.recordHandler())).
		WatchesRawSource(source.Func(r.watchInputs)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: clusterWorkers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, 5*time.Minute),
			LogConstructor:          logConstructor(mgr, "workloadcluster", "cluster"),
			NewQueue: func(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) requestQueue {
				r.queue = newThrottledQueue(name, limiter, r.options.Concurrency)
				return r.queue
			},
		}).
		Complete(r)
}

// Reconcile works on one cluster until it matches its record or a step fails, and schedules the next reconcile.
func (r *clusterReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key := request.NamespacedName
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// cancel is stored before the cache is read, so that a deletion cannot fall between the two unnoticed.
	state := r.resetState(key, cancel)
	record := &v1.WorkloadCluster{}
	if err := r.cache.Get(ctx, key, record); err != nil {
		r.deleteState(key) // The record is gone, or has moved to another shard.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	began := time.Now()
	repairDue := !began.Before(state.repairAt)
	err := r.reconcileCluster(ctx, key, repairDue)
	if ctx.Err() != nil {
		return reconcile.Result{}, nil // The operator is stopping, or the event that cancelled ctx has queued the record.
	}
	r.metrics.countRun(err)
	for _, hold := range record.Spec.Holds {
		// The queue keeps only the earliest time for a record, so each reconcile adds this one again.
		if hold.Until != nil && !hold.Expired(began) {
			r.queue.AddWithOpts(priorityqueue.AddOpts{After: time.Until(hold.Until.Time)}, request)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	state.probeAt = now.Add(untilProbe(r.options.ProbeInterval))
	if err == nil || repairDue {
		state.repairAt = now.Add(untilRepair(key, now, r.options.DriftInterval))
	}
	routine := new(handler.LowPriority)
	if err == nil {
		return reconcile.Result{RequeueAfter: state.repairAt.Sub(now), Priority: routine}, nil
	}
	// controller-runtime ignores RequeueAfter beside an error, but a failing or stalled record needs its drift repair
	// too. The queue keeps the earliest of the times that it is given.
	r.queue.AddWithOpts(priorityqueue.AddOpts{After: state.repairAt.Sub(now), Priority: routine}, request)
	if driver.IsInvalid(err) {
		r.queue.Forget(request) // controller-runtime does not reset the back-off after a terminal error.
		if state.stallOn(err) {
			r.enqueue(key, reconcileSoon)
		}
	}
	return reconcile.Result{Priority: routine}, retryOrTerminal(err)
}

func (r *clusterReconciler) reconcileCluster(ctx context.Context, key driver.Key, correctDrift bool) (err error) {
	defer problem.Recover(&err)
	_, err = r.engine.Converge(ctx, key, driver.RunOptions{
		CorrectDrift: correctDrift,
		Progress:     r.metrics.stepTimer(),
		Peers: func(namespace string) []*v1.WorkloadCluster {
			return listRecords(ctx, r.cache, client.InNamespace(namespace))
		},
	})
	return err
}

// resetState gives a reconcile a new state, which keeps only repairAt and workloads, and cancels the cluster's health probe.
func (r *clusterReconciler) resetState(key driver.Key, cancel context.CancelFunc) *clusterState {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := &clusterState{cancel: cancel, repairAt: time.Now().Add(untilRepair(key, time.Now(), r.options.DriftInterval))}
	state.workloads = &workloadCheck{monitor: r.engine.NewHealthMonitor()}
	if previous := r.states[key]; previous != nil {
		previous.cancel()
		state.repairAt, state.workloads = previous.repairAt, previous.workloads
	}
	r.states[key] = state
	return state
}

func (r *clusterReconciler) deleteState(key driver.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.states, key)
}

// stallOn notes the Secret that a terminal error is about, if any. It returns true if the record needs one more
// reconcile, because that Secret may have changed before its events were mapped to this record.
func (s *clusterState) stallOn(err error) (retry bool) {
	secretErr, ok := errors.AsType[*problem.SecretError](err)
	if ok {
		s.blockingSecret = secretErr.Name
	}
	return ok && s.secretChanged
}

// untilRepair returns the time from the end of a reconcile to the cluster's next drift repair: at least a fifteenth of
// interval, and at most interval. The key's hash gives each cluster a fixed offset in a repeating cycle, so repairs come
// at an even rate even after a restart or a rollout has reconciled every cluster at once.
func untilRepair(key driver.Key, now time.Time, interval time.Duration) time.Duration {
	shortest := interval / 15
	cycle := uint64(interval - shortest)
	sum := sha256.Sum256([]byte(key.String()))
	offset, reached := binary.BigEndian.Uint64(sum[:])%cycle, uint64(now.Add(shortest).UnixNano())%cycle
	return shortest + time.Duration((offset+cycle-reached)%cycle)
}

// listRecords returns cached records, which the caller must not change.
func listRecords(ctx context.Context, from cache.Cache, options ...client.ListOption) []*v1.WorkloadCluster {
	var list v1.WorkloadClusterList
	_ = from.List(ctx, &list, options...) // It fails only if ctx ends before the cache has synced.
	records := make([]*v1.WorkloadCluster, len(list.Items))
	for i := range list.Items {
		records[i] = &list.Items[i]
	}
	return records
}
