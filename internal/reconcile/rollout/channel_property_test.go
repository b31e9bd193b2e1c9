package rollout_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/channel"
	"slipway.dev/slipway/internal/reconcile/gate"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

const (
	soak, promotion = time.Minute, 3 * time.Minute
	maxConcurrent   = 2
	// The last number of a platform's version says how it behaves.
	good, neverReady, manyErrors = ".0", ".1", ".2"
)

// TestNoHistoryOfAChannelSkipsAStagePassesALimitOrSucceedsFalsely plays random kills, edits, outages and late clusters against
// the decisions of two channels and their rollouts. It has a fixed seed unless -rapid.seed gives another.
func TestNoHistoryOfAChannelSkipsAStagePassesALimitOrSucceedsFalsely(t *testing.T) {
	defaults := map[string]string{"rapid.seed": "20270101", "rapid.checks": "150", "rapid.nofailfile": "true"}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		require.NoError(t, flag.Lookup(name).Value.Set(value))
	}
	reached := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, reached)
		for range rapid.IntRange(10, 80).Draw(t, "events") {
			w.happen()
		}
		w.finish()
	})
	for _, what := range []string{
		"Succeeded", "RolledBack", "Halted", "Aborted", "Inconclusive", "ClustersFailed", "ClustersRecovered",
		"catch-up", "Kubernetes on the way", "promotion", "late cluster in a rollout",
	} {
		require.Positive(t, reached[what], "no history reached %s: %v", what, reached)
	}
}

// line is a channel, with what its process holds in memory.
type line struct {
	*v1.Channel
	state       channel.State
	unannounced channel.Unannounced
}

// world is staging with its clusters, and prod, which follows it. It keeps a ledger of its own, which no decision reads.
type world struct {
	t             *rapid.T
	reached       map[string]int
	now           time.Time
	staging, prod *line
	rollouts      []*rollout.Simulated
	records       []*v1.WorkloadCluster
	offline       map[string]bool
	// unreliable lets actions be lost. prometheusDown makes every query inconclusive.
	unreliable, prometheusDown bool
	edits                      int

	// readySince is when each cluster became ready at its target.
	readySince map[string]time.Time
	// proved holds each part of a revision with which the canary has passed a check after a whole soak.
	proved map[string]bool
	// approved holds each part that a rollout with an approved stage has had.
	approved map[string]bool
	// wellSince is since when staging has had its current revision with no cluster failing at it.
	wellSince time.Time
}

func partsOf(v v1.Versions) (parts []string) {
	if v.Platform != nil {
		parts = append(parts, fmt.Sprintf("%s %s", v.Platform, v1.MergeValues(v.Values)))
	}
	return append(parts, v.KubernetesVersion)
}

func newWorld(t *rapid.T, reached map[string]int) *world {
	w := &world{
		t: t, reached: reached, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC),
		offline: map[string]bool{}, readySince: map[string]time.Time{}, proved: map[string]bool{}, approved: map[string]bool{},
	}
	newLine := func(name string, spec v1.ChannelSpec) *line {
		return &line{Channel: &v1.Channel{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Spec: spec}, state: channel.State{ID: name}}
	}
	w.staging = newLine("staging", v1.ChannelSpec{
		Platform:          &v1.ChannelPlatform{VersionedRef: v1.VersionedRef{Name: "base", Version: "1.0" + good}},
		KubernetesVersion: "v1.30.0", Allow: []string{"Downgrade"},
		Strategy: v1.Strategy{
			Stages: []v1.Stage{
				{Name: "canary", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": "c0"}}, Soak: &metav1.Duration{Duration: soak}},
				{Name: "rest", MaxConcurrent: new(intstr.FromInt(maxConcurrent)), Approval: true},
			},
			Checks:    []v1.Check{{Name: "errors", Prometheus: &v1.PrometheusCheck{}}},
			OnFailure: rapid.SampledFrom([]v1.FailurePolicy{v1.RollbackStage, v1.RollbackAll, v1.Halt}).Draw(t, "onFailure"),
		},
	})
	w.prod = newLine("prod", v1.ChannelSpec{Follows: &v1.Follows{Channel: "staging", After: metav1.Duration{Duration: promotion}}})
	for _, part := range partsOf(w.staging.Spec.Versions()) {
		w.proved[part], w.approved[part] = true, true
	}
	w.decide(w.staging)
	for range rapid.IntRange(2, 5).Draw(t, "clusters") {
		w.addCluster()
	}
	w.run(1)
	return w
}

func (w *world) addCluster() {
	if w.staging.Status.Current == nil {
		return
	}
	name := fmt.Sprint("c", len(w.records))
	w.records = append(w.records, &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, Generation: 1, Labels: map[string]string{"name": name}, Annotations: map[string]string{v1.IDAnnotation: name},
		},
		Spec: v1.WorkloadClusterSpec{
			Channel: &v1.ChannelRef{Name: "staging"}, Template: &v1.VersionedRef{Name: "local", Version: "1.0.0"},
			Assigned: &v1.Assignment{
				Channel: "shop/staging", To: w.staging.Status.Current.Versions, Overrides: v1.Versions{Template: &v1.VersionedRef{Name: "local", Version: "1.0.0"}},
			},
		},
	})
}

func (w *world) edit(behaviour string, minors int) {
	spec := &w.staging.Spec
	w.edits++
	w.staging.Generation++
	spec.Platform.Version = fmt.Sprint("1.", w.edits, behaviour)
	spec.Platform.Values = &apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `{"edit":%d}`, w.edits)}
	for range minors {
		spec.KubernetesVia = append(spec.KubernetesVia, spec.KubernetesVersion)
		spec.KubernetesVersion = fmt.Sprintf("v1.%d.0", rollout.Kubernetes(spec.KubernetesVersion).Minor()+1)
	}
}

func (w *world) happen() {
	t := w.t
	switch rapid.SampledFrom([]string{
		"run", "run", "run", "run", "stumble", "stumble", "approve", "approve", "edit", "revert", "retry", "kill", "outage", "prometheus", "late",
	}).Draw(t, "event") {
	case "run":
		w.run(rapid.IntRange(1, 15).Draw(t, "steps"))
	case "stumble":
		w.unreliable = true
		w.run(rapid.IntRange(1, 4).Draw(t, "steps"))
		w.unreliable = false
	case "approve":
		w.approve()
	case "edit":
		w.edit(rapid.SampledFrom([]string{good, good, neverReady, manyErrors}).Draw(t, "behaviour"), rapid.SampledFrom([]int{0, 0, 0, 1, 2}).Draw(t, "minors"))
	case "revert":
		if current := w.staging.Status.Current; current != nil {
			w.staging.Spec.Platform = &v1.ChannelPlatform{VersionedRef: *current.Versions.Platform, Values: current.Versions.Values}
		}
	case "retry":
		w.staging.Spec.Retries++
	case "kill":
		for _, r := range w.rollouts {
			require.NoError(t, r.Kill())
		}
		for _, l := range []*line{w.staging, w.prod} {
			stored, err := json.Marshal(l.state)
			require.NoError(t, err)
			l.state, l.unannounced = channel.State{}, channel.Unannounced{}
			require.NoError(t, json.Unmarshal(stored, &l.state))
		}
	case "outage":
		name := rapid.SampledFrom(w.records).Draw(t, "cluster").Name
		w.offline[name] = !w.offline[name]
	case "prometheus":
		w.prometheusDown = !w.prometheusDown
	case "late":
		if len(w.records) < 8 {
			w.addCluster()
			if w.staging.Status.Rollout != "" {
				w.reached["late cluster in a rollout"]++
			}
		}
	}
}

func (w *world) approve() {
	for _, r := range w.rollouts {
		if r.Status.Phase == v1.RolloutAwaitingApproval || r.Status.Phase == v1.RolloutWaiting {
			r.Spec.Approved = []string{"rest"}
			for _, part := range partsOf(r.Spec.To) {
				w.approved[part] = true
			}
		}
	}
}

func (w *world) run(steps int) {
	for range steps {
		w.now = w.now.Add(20 * time.Second)
		for _, record := range w.records {
			if w.Happens() {
				w.reconcile(record)
			}
		}
		for _, l := range []*line{w.staging, w.prod} {
			if w.Happens() {
				w.decide(l)
			}
		}
		for _, r := range w.rollouts {
			if !r.IsSettled() && w.Happens() {
				r.Step(w.now, w)
			}
		}
	}
}

// reconcile gives a record the status that an operator would.
func (w *world) reconcile(record *v1.WorkloadCluster) {
	target, ready := record.Spec.Target(), metav1.Condition{Type: v1.ConditionReady, Status: metav1.ConditionFalse, Message: "as the test says"}
	wasReady := record.IsReady()
	switch record.Status.ObservedGeneration = record.Generation; {
	case w.offline[record.Name]:
		record.Status.Conditions = []metav1.Condition{ready, {Type: v1.ConditionReachable, Status: metav1.ConditionFalse}}
	case strings.HasSuffix(target.Platform.Version, neverReady):
		ready.Reason = v1.ReasonFailed
		record.Status.Conditions = []metav1.Condition{ready}
	default:
		ready.Status, target.Values = metav1.ConditionTrue, nil
		record.Status.Conditions, record.Status.Running = []metav1.Condition{ready}, target
		if !wasReady {
			w.readySince[record.Name] = w.now
		}
	}
}

func (w *world) decide(l *line) {
	in := channel.Input{
		Now: w.now, Channel: l.Channel, Unannounced: &l.unannounced,
		Published: func(v1.Versions) (func(string) bool, error) { return func(string) bool { return true }, nil },
	}
	find := func() *rollout.Simulated {
		if i := slices.IndexFunc(w.rollouts, func(r *rollout.Simulated) bool { return l.state.Active != nil && r.Name == l.state.Active.Name }); i >= 0 {
			return w.rollouts[i]
		}
		return nil
	}
	if l == w.prod {
		in.Followed = w.staging.Channel
	} else if in.Members = w.records; find() != nil {
		in.Rollout = find().Rollout
	}
	before := l.state.Current
	status, _ := channel.Decide(&l.state, in)
	if current := l.state.Current; current != nil && (before == nil || before.Name != current.Name) {
		w.checkSuccess(l, current)
	}
	if !w.Happens() {
		return
	}
	l.Status = status
	a, r := l.state.Active, find()
	if a == nil || r != nil && r.Status.Phase.Finished() {
		return
	}
	if r == nil {
		for _, other := range w.rollouts {
			require.True(w.t, other.IsSettled(), "a rollout began while %s was under way", other.Name)
		}
		r = &rollout.Simulated{Rollout: &v1.Rollout{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: a.Name}}}
		w.rollouts = append(w.rollouts, r)
		w.reached[map[bool]string{true: "catch-up"}[a.Channel.CatchUp]]++
		w.reached[map[bool]string{false: "Kubernetes on the way"}[a.Final]]++
	}
	spec := channel.RolloutSpec(&l.Spec, new(*a))
	spec.Approved = r.Spec.Approved
	if a.Superseded {
		spec.Abort = v1.AbortSupersede
	}
	if spec.Abort != r.Spec.Abort || r.Generation == 0 {
		r.Generation++
	}
	r.Spec = spec
}

func (w *world) checkSuccess(l *line, current *v1.Revision) {
	require.True(w.t, strings.HasSuffix(current.Versions.Platform.Version, good), "%s succeeded with %s", l.Name, current)
	for _, part := range partsOf(current.Versions) {
		require.True(w.t, w.proved[part], "%s succeeded, and the canary never proved %s", current, part)
		require.True(w.t, w.approved[part], "%s succeeded, and nobody approved %s", current, part)
	}
	if l == w.staging {
		w.wellSince = w.now
		return
	}
	w.reached["promotion"]++
	require.Equal(w.t, w.staging.Status.Current.Name, current.Name)
	if current.Name == w.staging.state.Current.Name {
		require.GreaterOrEqual(w.t, w.now.Sub(w.wellSince), promotion, "prod took %s early", current)
	}
}

func (w *world) Records() []*v1.WorkloadCluster { return w.records }

func (w *world) Happens() bool { return !w.unreliable || rapid.Bool().Draw(w.t, "happens") }

func (w *world) Answers(record *v1.WorkloadCluster) bool { return !w.offline[record.Name] }

func (w *world) Check(record *v1.WorkloadCluster, move gate.Move) gate.Result {
	target := record.Spec.Target()
	switch {
	case move.Soaking.IsZero():
	case w.prometheusDown:
		return gate.Result{Inconclusive: "no answer"}
	case strings.HasSuffix(target.Platform.Version, manyErrors):
		return gate.Result{Failure: "too many errors"}
	case record.Name == "c0" && w.now.Sub(w.readySince[record.Name]) >= soak:
		for _, part := range partsOf(target) {
			w.proved[part] = true
		}
	}
	return gate.Result{}
}

func (w *world) Assign(r *rollout.Simulated, c *rollout.Cluster, record, moved *v1.WorkloadCluster) {
	t, from, to := w.t, record.Spec.Target(), moved.Spec.Target()
	require.LessOrEqual(t, r.Changing(), maxConcurrent, "too many at once")
	was, is := rollout.Kubernetes(from.KubernetesVersion).Minor(), rollout.Kubernetes(to.KubernetesVersion).Minor()
	require.True(t, is == was || is == was+1, "%s goes from %s to %s", record.Name, from.KubernetesVersion, to.KubernetesVersion)
	require.False(t, moved.AwaitsChannel())
	if c.State == v1.MoveReturning {
		// Only a return to the current revision that fails may leave a cluster at one that never succeeded.
		returns := *r.Spec.To.Platform == *r.Spec.Channel.Current.Platform
		require.True(t, returns || strings.HasSuffix(to.Platform.Version, good), "%s goes back to %s, which never succeeded", record.Name, to.Platform)
	} else if record.Name != "c0" {
		for _, part := range partsOf(to) {
			had := slices.Contains(partsOf(from), part)
			require.True(t, had || w.proved[part], "%s gets %s before the canary has proved it", record.Name, part)
			require.True(t, had || w.approved[part], "%s gets %s with no approval", record.Name, part)
		}
	}
	record.Spec, record.Generation = moved.Spec, record.Generation+1
}

// finish ends every outage and makes a good edit. All clusters and prod must then come to it, and every event must have its end.
func (w *world) finish() {
	t := w.t
	clear(w.offline)
	w.prometheusDown, w.staging.Spec.Strategy.IncludeUnhealthy = false, true
	w.run(3)
	w.edit(good, 0)
	wanted := v1.NewRevision(w.staging.Spec.Versions(), nil)
	arrived := func() bool {
		staging, prod := &w.staging.Status, &w.prod.Status
		return prod.Current != nil && prod.Current.Name == wanted.Name && staging.Rollout == "" &&
			staging.Clusters.Ready == staging.Clusters.Total && len(w.staging.state.Failing) == 0
	}
	for i := 0; !arrived(); i++ {
		require.Less(t, i, 1000, "the fleet does not arrive: %s: %s; %+v", w.staging.Status.Phase, w.staging.Status.Message, w.staging.Status.Differing)
		w.approve()
		w.run(1)
	}
	for _, record := range w.records {
		require.Equal(t, partsOf(wanted.Versions), partsOf(record.Spec.Target()), record.Name)
	}
	for _, r := range w.rollouts {
		seen := map[string]bool{}
		for _, event := range r.Status.Events {
			require.False(t, seen[string(event.Type)+event.Stage], "%s has %s twice", r.Name, event.Type)
			seen[string(event.Type)+event.Stage] = true
			w.reached[string(event.Type)]++
			require.NotContains(t, event.Message, "could not be confirmed", "an inconclusive check failed a cluster")
		}
		require.True(t, r.State == nil || seen[string(r.Status.Phase)], "%s has no event for its end", r.Name)
	}
	if events := w.staging.Status.Events; len(events) > 0 {
		for _, event := range events {
			w.reached[string(event.Type)]++
		}
		last := slices.DeleteFunc(slices.Clone(events), func(e v1.FleetEvent) bool { return e.Type == v1.EventBlocked })
		require.True(t, len(last) == 0 || strings.HasSuffix(last[len(last)-1].Message, "; 0 still failing"), "a failure has no recovery")
	}
}
