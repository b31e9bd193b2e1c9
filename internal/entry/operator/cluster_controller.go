package operator

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// clusterReconciler reconciles the share's WorkloadClusters. Its event handlers are in watches.go and inputs.go.
type clusterReconciler struct {
	options Options
	admin   *object.Client
	share   *share
	// records has those of every share. inputs must be told of the changes to the other objects that the engine reads.
	records toolscache.Indexer
	inputs  *driver.Cache
	queue   priorityqueue.PriorityQueue[reconcile.Request]

	// Run sets these.
	engine     *driver.Driver
	metrics    *metrics
	overloaded func() bool

	mu     sync.Mutex
	states map[driver.Key]*clusterState
	// awaitingSecrets has the states of the reconciles that are under way, or stalled on a Secret.
	awaitingSecrets map[driver.Key]*clusterState
}

// clusterState is what the operator remembers of a cluster's latest reconcile. clusterReconciler.mu guards its fields.
type clusterState struct {
	// cancel ends the reconcile or the health probe that is under way.
	cancel context.CancelFunc
	// repairAt is when drift must next be repaired, even if the reconcile fails.
	repairAt time.Time
	// ended says that the reconcile has finished. probeAt is then when the first health probe after it is due.
	ended   bool
	probeAt time.Time
	// reconciled is the generation with which the reconcile has succeeded, and newest the last that came since it began.
	reconciled, newest int64
	// blockingSecret names the Secret that the record is stalled on. It can be one that only the platform names.
	blockingSecret string
	// secretChanged is true if any Secret in the record's namespace has changed since the reconcile began.
	secretChanged bool
	// health outlasts the reconciles. Only the health controller uses its fields, so they need no lock.
	health *healthState
}

func newClusterReconciler(ctx context.Context, options Options, admin *object.Client, ours *share) (*clusterReconciler, error) {
	r := &clusterReconciler{
		options: options, admin: admin, share: ours, states: map[driver.Key]*clusterState{}, awaitingSecrets: map[driver.Key]*clusterState{},
	}
	informer, err := informerOf(ctx, ours.all, &v1.WorkloadCluster{})
	if err != nil {
		return nil, err
	}
	r.records = informer.GetIndexer()
	r.inputs, err = driver.NewCache(informer)
	return r, errors.Join(err, informer.AddIndexers(toolscache.Indexers{inputIndex: indexInputs}))
}

func (r *clusterReconciler) setupWithManager(mgr manager.Manager) error {
	// The other controllers add to the queue too, and may start first.
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, 5*time.Minute)
	r.queue = newThrottledQueue("workloadcluster", limiter, r.options.Concurrency, r.overloaded)
	return builder.ControllerManagedBy(mgr).
		Named("workloadcluster").
		WatchesRawSource(shareSource(r.share, &v1.WorkloadCluster{}, r.recordHandler())).
		WatchesRawSource(source.Func(r.watchInputs)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: clusterWorkers,
			LogConstructor:          logConstructor(mgr, "workloadcluster", "cluster"),
			NewQueue:                func(string, workqueue.TypedRateLimiter[reconcile.Request]) requestQueue { return r.queue },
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
	if err := r.share.get(ctx, key, record); err != nil {
		r.deleteState(key) // The record is gone, or has left the share.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}

	began := time.Now()
	repairDue := !began.Before(state.repairAt)
	result, err := r.reconcileCluster(ctx, key, repairDue)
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
	delete(r.awaitingSecrets, key)
	now := time.Now()
	state.ended, state.probeAt = true, now.Add(untilProbe(r.options.ProbeInterval))
	if err == nil && result != nil {
		state.reconciled = result.Generation
	}
	if state.newest > state.reconciled {
		r.enqueue(key, reconcileNow)
	}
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
		if state.blockingSecret != "" {
			r.awaitingSecrets[key] = state
		}
	}
	return reconcile.Result{Priority: routine}, retryOrTerminal(err)
}

func (r *clusterReconciler) reconcileCluster(ctx context.Context, key driver.Key, correctDrift bool) (_ *v1.WorkloadCluster, err error) {
	defer problem.Recover(&err)
	return r.engine.Converge(ctx, key, driver.RunOptions{
		CorrectDrift: correctDrift,
		Progress:     r.metrics.stepTimer(),
		Peers:        r.peers,
	})
}

// resetState gives a reconcile a new state, which keeps only repairAt and health, and cancels the cluster's health probe.
func (r *clusterReconciler) resetState(key driver.Key, cancel context.CancelFunc) *clusterState {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := &clusterState{cancel: cancel, repairAt: time.Now().Add(untilRepair(key, time.Now(), r.options.DriftInterval))}
	state.health = &healthState{monitor: r.engine.NewHealthMonitor()}
	if previous := r.states[key]; previous != nil {
		previous.cancel()
		state.repairAt, state.health = previous.repairAt, previous.health
	}
	r.states[key], r.awaitingSecrets[key] = state, state
	return state
}

func (r *clusterReconciler) deleteState(key driver.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.states, key)
	delete(r.awaitingSecrets, key)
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

// indexed returns the cached records with a value in an index, which the caller must not change.
func (r *clusterReconciler) indexed(index, value string) []*v1.WorkloadCluster {
	items, _ := r.records.ByIndex(index, value) // The index exists.
	return asRecords(items)
}

func asRecords(items []any) []*v1.WorkloadCluster {
	records := make([]*v1.WorkloadCluster, len(items))
	for i, item := range items {
		records[i] = item.(*v1.WorkloadCluster)
	}
	return records
}
