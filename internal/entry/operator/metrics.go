package operator

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/driver"
)

var (
	// Only a cluster that needs attention has series of its own, so their number does not grow with a healthy fleet.
	notReadyDesc = prometheus.NewDesc("slipway_cluster_not_ready", "1 for each cluster that is not ready, with the reason.",
		[]string{"record", "reason"}, nil)
	attemptsDesc = prometheus.NewDesc("slipway_cluster_failed_attempts", "A cluster's runs that have failed since one succeeded.",
		[]string{"record"}, nil)
	goneDesc = prometheus.NewDesc("slipway_rancher_cluster_gone", "1 for each record whose cluster Rancher no longer has.",
		[]string{"record"}, nil)
	overloadedDesc = prometheus.NewDesc("slipway_overloaded", "1 while this replica lacks CPU or memory, or the admin cluster is slow.", nil, nil)
	replicasDesc   = prometheus.NewDesc("slipway_replicas", "The replicas that share this one's shard, as far as it knows.", []string{"shard"}, nil)
	tunnelsDesc    = prometheus.NewDesc("slipway_tunnels", "Clusters whose agent is connected to this process.", nil, nil)
	holdDesc       = prometheus.NewDesc("slipway_hold", "1 for each step on hold.", []string{"record", "step"}, nil)
	clustersDesc   = prometheus.NewDesc("slipway_clusters", "Clusters, by state and by the versions that they run.",
		[]string{"state", "kubernetes", "platform", "platform_version"}, nil)
	channelPhaseDesc = prometheus.NewDesc("slipway_channel_phase", "1 for each channel that has no rollout under way, with its phase.",
		[]string{"namespace", "channel", "phase"}, nil)
	rolloutPhaseDesc = prometheus.NewDesc("slipway_rollout_phase", "1 for each rollout, with its phase and stage.",
		[]string{"namespace", "rollout", "phase", "stage"}, nil)
	rolloutClustersDesc = prometheus.NewDesc("slipway_rollout_clusters", "A rollout's clusters, by state.",
		[]string{"namespace", "rollout", "state"}, nil)
)

// metrics collects Slipway's own metrics. It computes the gauges from the cache at each scrape, so that no series
// outlives its object. Each replica reports its own share, so a sum over the pods counts each object once.
type metrics struct {
	shard   string
	share   *share
	records cache.Store
	// Run sets these.
	overloaded, cutOff func() bool
	// gateway may be nil.
	gateway     *tunnel.Gateway
	runs        *prometheus.CounterVec
	stepSeconds *prometheus.HistogramVec
}

func newMetrics(shard string, ours *share, records cache.Store, gateway *tunnel.Gateway) *metrics {
	runs := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "slipway_runs_total", Help: "Runs of the engine, by outcome.",
	}, []string{"result"})
	// A series that began at 1 would hide the first failure from increase().
	for _, result := range []string{v1.ReasonSucceeded, v1.ReasonFailed, v1.ReasonInvalid} {
		runs.WithLabelValues(result)
	}
	stepSeconds := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "slipway_step_duration_seconds", Help: "How long steps took, by step and outcome.",
		Buckets: []float64{0.1, 1, 5, 15, 60, 300, 1200},
	}, []string{"step", "state"})
	return &metrics{shard: shard, share: ours, records: records, gateway: gateway, runs: runs, stepSeconds: stepSeconds}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	to <- notReadyDesc
	to <- attemptsDesc
	to <- goneDesc
	to <- tunnelsDesc
	to <- replicasDesc
	to <- overloadedDesc
	to <- holdDesc
	to <- clustersDesc
	to <- channelPhaseDesc
	to <- rolloutPhaseDesc
	to <- rolloutClustersDesc
	m.stepSeconds.Describe(to)
	m.runs.Describe(to)
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(to chan<- prometheus.Metric) {
	m.stepSeconds.Collect(to)
	m.runs.Collect(to)
	if m.gateway != nil {
		to <- prometheus.MustNewConstMetric(tunnelsDesc, prometheus.GaugeValue, float64(m.gateway.Tunnels()))
	}
	replicas, overloaded := len(m.share.liveReplicas()), 0.0
	if m.cutOff() {
		replicas = 0
	}
	if m.overloaded() {
		overloaded = 1
	}
	to <- prometheus.MustNewConstMetric(overloadedDesc, prometheus.GaugeValue, overloaded)
	to <- prometheus.MustNewConstMetric(replicasDesc, prometheus.GaugeValue, float64(replicas), m.shard)
	if replicas == 0 {
		return // The operator is still starting, or its cache is out of date.
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second) // The cache may still be syncing.
	defer cancel()

	counts := map[[4]string]float64{}
	for _, record := range only(m.share, asRecords(m.records.List())) {
		platform := cmp.Or(record.Status.Running.Platform, &v1.VersionedRef{})
		counts[[4]string{stateOf(record), record.Status.Running.KubernetesVersion, platform.Name, platform.Version}]++
		collectTrouble(to, record)
	}
	for labels, n := range counts {
		to <- prometheus.MustNewConstMetric(clustersDesc, prometheus.GaugeValue, n, labels[:]...)
	}
	var channels v1.ChannelList
	_ = m.share.all.List(ctx, &channels) // It fails only if ctx ends before the cache has synced.
	for _, c := range channels.Items {
		if c.Status.Rollout == "" && m.share.has(&c) {
			to <- prometheus.MustNewConstMetric(channelPhaseDesc, prometheus.GaugeValue, 1, c.Namespace, c.Name, string(c.Status.Phase))
		}
	}
	for _, r := range listRollouts(ctx, m.share) {
		if r.Spec.Channel != nil && r.Status.Phase.Finished() {
			continue // The channel keeps it as history, so an alert on it would outlast the fix.
		}
		phase := string(r.Status.Phase)
		to <- prometheus.MustNewConstMetric(rolloutPhaseDesc, prometheus.GaugeValue, 1, r.Namespace, r.Name, phase, r.Status.Stage)
		n := r.Status.Counts
		for state, count := range map[string]int32{
			"pending": n.Pending, "moving": n.Moving, "updated": n.Updated, "done": n.Done,
			"failed": n.Failed, "deferred": n.Deferred, "rolledBack": n.RolledBack, "skipped": n.Skipped,
		} {
			to <- prometheus.MustNewConstMetric(rolloutClustersDesc, prometheus.GaugeValue, float64(count), r.Namespace, r.Name, state)
		}
	}
}

func collectTrouble(to chan<- prometheus.Metric, record *v1.WorkloadCluster) {
	name := record.Namespace + "/" + record.Name
	for _, reason := range notReadyReasons(record) {
		to <- prometheus.MustNewConstMetric(notReadyDesc, prometheus.GaugeValue, 1, name, reason)
	}
	if failure := record.Status.Failure; failure != nil {
		to <- prometheus.MustNewConstMetric(attemptsDesc, prometheus.GaugeValue, float64(failure.Attempts), name)
	}
	if record.RancherClusterGone() {
		to <- prometheus.MustNewConstMetric(goneDesc, prometheus.GaugeValue, 1, name)
	}
	// A team can write any number of holds, and so could create any number of series.
	for _, hold := range record.Spec.Holds[:min(len(record.Spec.Holds), maxHoldSeries)] {
		to <- prometheus.MustNewConstMetric(holdDesc, prometheus.GaugeValue, 1, name, hold.Step)
	}
}

// notReadyReasons returns the reason of Ready and, if that is Invalid or Suspended, those that it would hide from an alert.
func notReadyReasons(record *v1.WorkloadCluster) []string {
	if record.IsReady() {
		return nil
	}
	state := stateOf(record)
	reasons := []string{state}
	if state == v1.ReasonInvalid && record.Status.Failure != nil {
		reasons = append(reasons, v1.ReasonFailed)
	}
	hides := state == v1.ReasonInvalid || state == v1.ReasonSuspended
	if hides && meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionHealthy) {
		reasons = append(reasons, v1.ReasonDegraded)
	}
	if hides && meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionReachable) {
		reasons = append(reasons, v1.ReasonUnreachable)
	}
	return reasons
}

// maxHoldSeries is how many of one record's holds have a series.
const maxHoldSeries = 10

// stateOf returns "Ready", or the reason why the cluster is not ready.
func stateOf(record *v1.WorkloadCluster) string {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	switch {
	case record.IsReady():
		return v1.ConditionReady
	case record.DeletionTimestamp != nil:
		return v1.ReasonDeleting
	case ready == nil:
		return v1.ReasonProgressing
	// An edit does not end these three reasons. Only a run or a probe does.
	case ready.Reason == v1.ReasonFailed, ready.Reason == v1.ReasonDegraded, ready.Reason == v1.ReasonUnreachable:
	case record.Status.ObservedGeneration != record.Generation:
		return v1.ReasonProgressing
	}
	return ready.Reason
}

func (m *metrics) countRun(err error) {
	result := v1.ReasonSucceeded
	if driver.IsInvalid(err) {
		result = v1.ReasonInvalid
	} else if err != nil {
		result = v1.ReasonFailed
	}
	m.runs.WithLabelValues(result).Inc()
}

// stepTimer returns a Progress callback that times the steps of one reconcile.
func (m *metrics) stepTimer() func(driver.Event) {
	began := map[string]time.Time{}
	return func(event driver.Event) {
		start, running := began[event.Step]
		switch {
		case event.State == v1.StepRunning && !running:
			began[event.Step] = event.Time
		case event.State != v1.StepRunning && running:
			delete(began, event.Step)
			m.stepSeconds.WithLabelValues(stepLabel(event.Step), string(event.State)).Observe(event.Time.Sub(start).Seconds())
		}
	}
}

// stepLabel keeps the whole name of Slipway's fixed steps, and cuts any other at its colon. What follows the colon can
// come from a record, so teams could create any number of series.
func stepLabel(step string) string {
	switch kind, _, _ := strings.Cut(step, ":"); kind {
	case "machines", "platform", "flux", "register", "cluster", "record":
		return step
	default:
		return kind
	}
}
