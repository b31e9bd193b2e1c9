package operator

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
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
)

const (
	// pingsPerInterval divides the probe interval to give the timeout of a ping, which is 1 s by default.
	pingsPerInterval = 50
	// workloadsTimeout bounds one check of a cluster's workloads.
	workloadsTimeout = 20 * time.Second
)

// healthReconciler keeps the Reachable and Healthy conditions of each record current.
type healthReconciler struct {
	clusters *clusterReconciler
	// checking counts the checks of workloads that are under way.
	checking atomic.Int64
}

func (r *healthReconciler) setupWithManager(mgr manager.Manager) error {
	// Each reconcile schedules the next.
	start := handler.TypedFuncs[*v1.WorkloadCluster, reconcile.Request]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[*v1.WorkloadCluster], queue requestQueue) {
			queue.Add(requestFor(e.Object))
		},
	}
	return builder.ControllerManagedBy(mgr).
		Named("health").
		WatchesRawSource(shareSource(r.clusters.share, &v1.WorkloadCluster{}, start)).
		WithOptions(controller.Options{MaxConcurrentReconciles: healthWorkers, LogConstructor: logConstructor(mgr, "health", "cluster")}).
		Complete(r)
}

// Reconcile probes one cluster's API, unless it is being reconciled or was within the probe interval. It also checks the
// platform's workloads when that is due, even during a reconcile, which can wait for a long time.
func (r *healthReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key, record := request.NamespacedName, &v1.WorkloadCluster{}
	if err := r.clusters.share.get(ctx, key, record); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	probeCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	health, probeDue, next := r.beginProbe(key, cancel)
	if health != nil {
		defer health.monitor.Disconnect()
		if probeDue {
			r.probe(probeCtx, record, health)
		}
		r.checkWorkloads(ctx, record, health)
	}
	return reconcile.Result{RequeueAfter: max(time.Until(next), time.Nanosecond)}, nil
}

// healthState is the state of one cluster's probes and checks.
type healthState struct {
	monitor *driver.HealthMonitor
	// checked is when the workloads were last checked.
	checked time.Time
}

// checkWorkloads reads the platform's workloads at about every second probe, and queues the record when one goes down or
// comes back. The reconcile repairs what drift has caused, and otherwise waits for the workload.
func (r *healthReconciler) checkWorkloads(ctx context.Context, record *v1.WorkloadCluster, health *healthState) {
	key := client.ObjectKeyFromObject(record)
	if time.Since(health.checked) < r.clusters.options.ProbeInterval || record.Status.Running.Platform == nil ||
		record.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(record.Status.Conditions, v1.ConditionReachable) {
		return
	}
	// While the operator is overloaded, a check waits for the next probe rather than add to those under way.
	defer r.checking.Add(-1)
	if r.checking.Add(1) > int64(r.clusters.options.Concurrency) && r.clusters.overloaded() {
		return
	}
	health.checked = time.Now()
	bounded, cancel := context.WithTimeout(ctx, workloadsTimeout)
	defer cancel()
	down, err := health.monitor.Check(bounded, record)
	switch {
	case ctx.Err() != nil: // The operator is stopping.
	case err != nil:
		r.clusters.options.Logger.Warn("could not check the workloads", "cluster", key.String(), "error", err)
	case down != meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionHealthy):
		r.clusters.enqueue(key, reconcileSoon)
	}
}

// beginProbe returns the cluster's state, which is nil before its first reconcile, whether a probe is due now, and when to look again.
func (r *healthReconciler) beginProbe(key driver.Key, cancel context.CancelFunc) (_ *healthState, due bool, next time.Time) {
	r.clusters.mu.Lock()
	defer r.clusters.mu.Unlock()
	state, next := r.clusters.states[key], time.Now().Add(betweenProbes(r.clusters.options.ProbeInterval))
	switch {
	case state == nil:
		return nil, false, next
	case !state.ended:
		return state.health, false, next
	case time.Now().Before(state.probeAt):
		return state.health, false, state.probeAt
	}
	state.cancel = cancel
	return state.health, true, next
}

// probe queues the record if its cluster answers again, or if another process has left it unfinished.
func (r *healthReconciler) probe(ctx context.Context, record *v1.WorkloadCluster, health *healthState) {
	key := client.ObjectKeyFromObject(record)
	reachable := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReachable)
	if reachable == nil || record.DeletionTimestamp != nil {
		return
	}
	// Only the engine's probe, which waits longer and writes the status, may conclude that a cluster does not answer.
	promptly, cancel := context.WithTimeout(ctx, r.clusters.options.ProbeInterval/pingsPerInterval)
	defer cancel()
	stillReachable := reachable.Status == metav1.ConditionTrue && health.monitor.Ping(promptly, record)
	if !stillReachable && r.clusters.engine.Probe(ctx, key) != nil {
		return
	}
	// A cluster stays Failed while the step that failed is on hold, although its runs finish.
	platform := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionPlatformReady)
	held := platform != nil && platform.Reason == v1.ReasonHeld
	unfinished := stateOf(record) == v1.ReasonProgressing || stateOf(record) == v1.ReasonFailed && !held
	backingOff := r.clusters.queue.NumRequeues(requestFor(record)) > 0
	if reachable.Reason == v1.ReasonUnreachable || (unfinished && !backingOff) {
		r.clusters.enqueue(key, reconcileSoon)
	}
}

// betweenProbes leaves time for a ping within interval.
func betweenProbes(interval time.Duration) time.Duration { return interval - interval/pingsPerInterval }

// untilProbe returns the delay from a reconcile to the next probe. It is up to a fifth shorter at random, so that clusters that
// were reconciled together are not probed together.
func untilProbe(interval time.Duration) time.Duration {
	return betweenProbes(interval) - rand.N(betweenProbes(interval)/5)
}
