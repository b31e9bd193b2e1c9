package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/object"
)

const (
	// Progress is written once the steps have been waiting for stillPeriod, and every busyPeriod while they keep
	// changing. So a quick run writes only its outcome.
	stillPeriod = time.Second
	busyPeriod  = 5 * time.Second
	// quietPeriod is how long a step of a ready cluster may wait before the status shows it. A run that changes nothing
	// must write nothing.
	quietPeriod = 5 * time.Second
	// checkedPeriod is how old status.lastChecked must be for a run to write nothing but that.
	checkedPeriod = 5 * time.Minute
	// finishTimeout bounds the last write of the status.
	finishTimeout = 10 * time.Second
)

// tracker collects a run's observation, passes each step on to Options.Progress, and decides when to write the status.
type tracker struct {
	scope *scope
	// work ends when the run is interrupted, and leased only when the Lease is lost.
	work, leased context.Context

	outline graph.Outline
	// history is nil in a removal. It is written before the status, on which others may act at once.
	history *historyWriter

	mu   sync.Mutex
	seen observation
	// state and machines are nil until loaded is called. Each write of the status reads them anew.
	state    *recordState
	machines *machinesPhase
	// waiting has the time at which each running step first said what it waits for.
	waiting          map[string]time.Time
	changed, written time.Time
	// podLogs has the last failed pod of each step.
	podLogs map[string]PodLog
	dirty   bool
	// quiet says that the cluster was ready, and no step has failed or waited for quietPeriod since.
	quiet bool
}

func newTracker(work, leased context.Context, s *scope, secrets []v1.SecretStatus) *tracker {
	return &tracker{
		scope: s, work: work, leased: leased, waiting: map[string]time.Time{}, podLogs: map[string]PodLog{}, written: time.Now(),
		seen: observation{partial: s.partial(), secrets: secrets}, quiet: s.record.IsReady() || onlyHoldChanged(s),
	}
}

// track calls run with a context that reports to the tracker, and keeps the status current until it returns.
func (t *tracker) track(run func(context.Context) error) error {
	running, stop := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() {
		for sleep(running, stillPeriod/2) {
			if !t.due(time.Now()) {
				continue
			}
			if t.history != nil {
				t.history.begin(t.work)
			}
			if _, err := t.scope.stored.editStatus(t.work, t.statusEdit(t.work)); err != nil {
				t.update(func() {}) // The write is tried again, and only the failure of the last one is reported.
			}
		}
	})
	ctx := object.WithReporter(graph.WithObserver(graph.WithOutline(t.work, &t.outline), t.observe), graph.Report)
	err := run(t.scope.attach(object.OnFailedPod(ctx, t.podFailed)))
	stop()
	writer.Wait()
	t.reportPodLogs()
	if t.seen.checked() {
		reportConsents(t.leased, t.scope)
	}
	return err
}

func (t *tracker) observe(event graph.Event) {
	// An interrupted step has not failed, since the next run resumes it.
	if t.work.Err() != nil && (event.State == graph.Failed || event.State == graph.Blocked) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	step := t.withFailedPod(v1.StepStatus{Name: event.Step, State: v1.StepState(event.State), Message: event.Message})
	switch i := slices.IndexFunc(t.seen.steps, func(s v1.StepStatus) bool { return s.Name == step.Name }); {
	case i < 0:
		t.seen.steps = append(t.seen.steps, step)
	case t.seen.steps[i] == step:
		return
	default:
		t.seen.steps[i] = step
	}
	if step.State != v1.StepRunning {
		delete(t.waiting, step.Name)
	} else if step.Message != "" && t.waiting[step.Name].IsZero() {
		t.waiting[step.Name] = time.Now()
	}
	t.dirty, t.changed = true, time.Now()
	t.quiet = t.quiet && step.State != v1.StepFailed
	if progress := t.scope.options.Progress; progress != nil {
		progress(step)
	}
}

func (t *tracker) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.dirty, t.changed = true, time.Now()
}

func (t *tracker) loaded(state *recordState, machines *machinesPhase) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, t.machines = state, machines
}

func (t *tracker) suspended(why string)   { t.update(func() { t.seen.suspended = why }) }
func (t *tracker) heldBack(held heldBack) { t.update(func() { t.seen.held = held }) }
func (t *tracker) unreachable(err error)  { t.update(func() { t.seen.unreachable = err.Error() }) }

func (t *tracker) connected(endpoint string) {
	t.update(func() { t.seen.endpoint, t.seen.unreachable = endpoint, "" })
}

// due reports whether the status should be written now, and if so counts it as written.
func (t *tracker) due(now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, since := range t.waiting {
		t.quiet = t.quiet && now.Sub(since) < quietPeriod
	}
	still := len(t.waiting) > 0 && now.Sub(t.changed) >= stillPeriod
	if t.quiet || !t.dirty || (!still && now.Sub(t.written) < busyPeriod) {
		return false
	}
	t.dirty, t.written = false, now
	return true
}

// finish writes the outcome of a run that ended with err, and returns the record. Call it after track.
func (t *tracker) finish(err error) (*v1.WorkloadCluster, error) {
	ctx, cancel := context.WithTimeout(t.leased, finishTimeout)
	defer cancel()
	s, interrupted := t.scope, t.work.Err() != nil
	switch {
	// In these cases the run has learnt nothing that the status does not say.
	case interrupted && t.quiet,
		err == nil && s.record.IsReady() && (s.partial() || s.options.NoWait && !interrupted),
		err != nil && s.partial() && len(t.seen.steps) <= 1:
		return s.stored.editStatus(ctx, func(*v1.WorkloadClusterStatus) {})
	case interrupted:
	case err != nil:
		t.seen.failure = err
	case onlyHoldChanged(s):
		t.seen.outcome = holdChanged
	case s.partial() || s.options.NoWait:
		t.seen.outcome = partlyDone
	default:
		t.seen.outcome = complete
	}
	edit := t.statusEdit(ctx)
	if t.history != nil {
		next := s.stored.latest()
		edit(&next.Status)
		t.history.addOutcome(t.leased, next, t.seen.checked())
	}
	ctx, cancel = context.WithTimeout(t.leased, finishTimeout)
	defer cancel()
	record, err := s.stored.editStatus(ctx, edit)
	if err != nil {
		return nil, err
	}
	// A step that does not wait for its workloads says nothing of them, so only reading them again can end Degraded.
	if t.seen.outcome == complete && t.seen.suspended == "" && isDegraded(&record.Status) {
		if _, err := updateHealth(ctx, s); err != nil {
			return record, err
		}
	}
	reportOutcome(ctx, s, s.stored.latest())
	return s.stored.latest(), nil
}

// statusEdit adds the state and the count of machines to the observation, and returns the edit of the status that follows from it.
func (t *tracker) statusEdit(ctx context.Context) func(*v1.WorkloadClusterStatus) {
	t.mu.Lock()
	s, seen, state, machines := t.scope, t.seen, t.state, t.machines
	seen.steps = slices.Clone(seen.steps)
	t.mu.Unlock()
	seen.after = t.outline.Dependencies()
	if state != nil && (seen.checked() || seen.failure != nil) {
		stored := state.store.Get()
		if seen.checked() {
			seen.running, seen.delivery = &stored.Running, stored.Delivery
		}
		if target := s.api.target.Load(); target != nil && stored.Cluster != "" && stored.Cluster != target.Digest {
			seen.otherEndpoint = target.Server
		}
	}
	if machines != nil && seen.checked() {
		seen.machines = machines.objects.Count()
	}
	if name := s.record.ClusterName(); name != "" && seen.machines == nil {
		if count, err := capi.Count(ctx, s.admin, s.record.Namespace, name); err == nil {
			seen.machines = &count
		}
	}
	seen.now = metav1.Now().Rfc3339Copy()
	return func(status *v1.WorkloadClusterStatus) {
		before := status.DeepCopy()
		seen.setStatus(status, s.record)
		if seen.outcome != complete && seen.failure == nil || seen.suspended != "" {
			return
		}
		setDrift(status, s.drift.Findings(), seen.outcome == complete, seen.now)
		if before.LastChecked == nil || seen.now.Sub(before.LastChecked.Time) >= checkedPeriod || !equality.Semantic.DeepEqual(before, status) {
			status.LastChecked = &seen.now
		}
	}
}
