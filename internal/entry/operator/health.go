package operator

import (
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

const (
	// pingsPerInterval divides the probe interval to give the timeout of a ping, which is 1 s by default.
	pingsPerInterval = 50
	// workloadsTimeout bounds one check of a cluster's workloads.
	workloadsTimeout = 20 * time.Second
	// dialTimeout bounds a dial and a handshake, which net/http carries on after their request is cancelled.
	dialTimeout = 10 * time.Second
)

// healthReconciler keeps the Reachable and Healthy conditions of each record current.
type healthReconciler struct{ clusters *clusterReconciler }

func (r healthReconciler) setupWithManager(mgr manager.Manager) error {
	ignoreUpdates := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return builder.ControllerManagedBy(mgr).
		Named("health").
		For(&v1.WorkloadCluster{}, builder.WithPredicates(ignoreUpdates)).
		WithOptions(controller.Options{MaxConcurrentReconciles: healthWorkers, LogConstructor: logConstructor(mgr, "health", "cluster")}).
		Complete(r)
}

// Reconcile probes one cluster's API, unless it is being reconciled or was within the probe interval. It also checks the
// platform's workloads when that is due, even during a reconcile, which can wait for a long time.
func (r healthReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	key, record := request.NamespacedName, &v1.WorkloadCluster{}
	if err := r.clusters.cache.Get(ctx, key, record); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	probeCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	state, next := r.beginProbe(key, cancel)
	if state != nil {
		r.probe(probeCtx, record, state)
	}
	r.checkWorkloads(ctx, record)
	return reconcile.Result{RequeueAfter: max(time.Until(next), time.Nanosecond)}, nil
}

// workloadCheck is the state of the checks of one cluster's workloads.
type workloadCheck struct {
	monitor *driver.HealthMonitor
	last    time.Time
}

// checkWorkloads reads the platform's workloads at about every second probe, and queues the record when one goes down or
// comes back. The reconcile repairs what drift has caused, and otherwise waits for the workload.
func (r healthReconciler) checkWorkloads(ctx context.Context, record *v1.WorkloadCluster) {
	key := client.ObjectKeyFromObject(record)
	r.clusters.mu.Lock()
	state := r.clusters.states[key]
	r.clusters.mu.Unlock()
	if state == nil || time.Since(state.workloads.last) < r.clusters.options.ProbeInterval || record.Status.Running.Platform == nil ||
		record.DeletionTimestamp != nil || !meta.IsStatusConditionTrue(record.Status.Conditions, v1.ConditionReachable) {
		return
	}
	state.workloads.last = time.Now()
	ctx, cancel := context.WithTimeout(ctx, workloadsTimeout)
	defer cancel()
	down, err := state.workloads.monitor.Check(ctx, record)
	switch {
	case err != nil:
		r.clusters.options.Logger.Warn("could not check the workloads", "cluster", key.String(), "error", err)
	case down != meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionHealthy):
		r.clusters.enqueue(key, reconcileSoon)
	}
}

// beginProbe returns the cluster's state if a probe is due now, and when to look again.
func (r healthReconciler) beginProbe(key driver.Key, cancel context.CancelFunc) (due *clusterState, next time.Time) {
	r.clusters.mu.Lock()
	defer r.clusters.mu.Unlock()
	state, next := r.clusters.states[key], time.Now().Add(untilProbe(r.clusters.options.ProbeInterval))
	switch {
	case state == nil || state.probeAt.IsZero():
		return nil, next
	case time.Now().Before(state.probeAt):
		return nil, state.probeAt
	}
	state.cancel = cancel
	return state, next
}

// probe queues the record if its cluster answers again, or if another process has left it unfinished.
func (r healthReconciler) probe(ctx context.Context, record *v1.WorkloadCluster, state *clusterState) {
	key := client.ObjectKeyFromObject(record)
	reachable := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReachable)
	if reachable == nil || record.DeletionTimestamp != nil {
		return
	}
	// Only the engine's probe, which waits longer and writes the status, may conclude that a cluster does not answer.
	stillReachable := reachable.Status == metav1.ConditionTrue && r.ping(ctx, key, state)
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

// ping reports whether the cluster's API server answers promptly. It caches its rest.Config, so that it makes no
// request to the admin cluster. A change to the kubeconfig starts a reconcile, which drops that Config.
func (r healthReconciler) ping(ctx context.Context, key driver.Key, state *clusterState) bool {
	ctx, cancel := context.WithTimeout(ctx, r.clusters.options.ProbeInterval/pingsPerInterval)
	defer cancel()
	if state.pingConfig == nil {
		kubeconfig, err := r.clusters.engine.Kubeconfig(ctx, key)
		if err != nil {
			return false
		}
		state.pingConfig, err = newPingConfig(kubeconfig, r.clusters.route)
		if err != nil {
			return false
		}
	}
	return remote.Ping(ctx, state.pingConfig) == nil
}

// newPingConfig returns a Config that opens a connection for each request, because an open socket would hide a server
// that accepts no new ones. It resumes the TLS session to save CPU. An expired certificate is still noticed: Go resumes
// no session once the server's has expired, and an API server checks the client's at each request.
func newPingConfig(kubeconfig []byte, route remote.Route) (*rest.Config, error) {
	config, err := remote.Parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	if direct, err := route.For(config); direct != nil || err != nil {
		return &rest.Config{Host: config.Host, Transport: direct, UserAgent: object.FieldManager}, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	tlsConfig.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	base := &http.Transport{
		Proxy: config.Proxy, TLSClientConfig: tlsConfig, DisableKeepAlives: true,
		DialContext: (&net.Dialer{Timeout: dialTimeout, KeepAlive: -1}).DialContext, TLSHandshakeTimeout: dialTimeout,
	}
	if base.Proxy == nil {
		base.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	transport, err := rest.HTTPWrappersForConfig(config, base)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return &rest.Config{Host: server.String(), Transport: transport, UserAgent: object.FieldManager}, nil
}

// untilProbe returns the delay before the next probe. It leaves time for a ping within interval, and is up to a fifth
// shorter at random, so that clusters that were reconciled together are not probed together.
func untilProbe(interval time.Duration) time.Duration {
	longest := interval - interval/pingsPerInterval
	return longest - rand.N(longest/5)
}
