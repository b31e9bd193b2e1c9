package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const (
	defaultTimeout         = 30 * time.Minute
	defaultMachinesTimeout = 2 * time.Hour
	// soakGrace is how long a soaking cluster may be not ready without failing, as during a drift repair.
	soakGrace = 30 * time.Second
	// maxSoakRestarts limits how often that may happen, since each time restarts the soak.
	maxSoakRestarts = 2
	// probeTTL is how long a probe's result is valid.
	probeTTL = 30 * time.Second
	// watchLag is how long the watch may take to deliver a change to a record.
	watchLag = 10 * time.Second
	// Health is checked four times in a soak, within these bounds.
	minCheckInterval, maxCheckInterval = 2 * time.Second, time.Minute
	// A cluster that has soaked is checked again every maxCheckInterval, or every recheckPerCluster for each that started
	// before it, if that is longer. So the first to move are watched closely, and the checks of a large fleet cost little more.
	recheckPerCluster = 500 * time.Millisecond
)

// decisionInput is everything besides the State that a decision depends on.
type decisionInput struct {
	now time.Time
	// resumed is when this process took over. Timeouts count from no earlier, since no process may have run before.
	resumed time.Time
	spec    *v1.RolloutSpec
	// specError is set if an edit has made the spec invalid. It pauses the rollout.
	specError string
	// opens is zero while a window is open, and otherwise is when the next one opens.
	opens time.Time
	// seen has one entry for each of State.Clusters.
	seen []observation
}

// decision is what the loop must do once it has stored the changed State.
type decision struct {
	// assign, probe and check are indexes into State.Clusters.
	assign, probe, check []int

	phase   v1.RolloutPhase
	message string
	// requeueAt is when to decide again if no event comes first. Zero means never.
	requeueAt time.Time
	// working is true while something is under way, and catchUpLeft while a cluster has yet to start.
	working, catchUpLeft bool
}

// decider holds the arguments and the result of one call to decide.
type decider struct {
	*State
	decisionInput
	decision
}

// decide updates s from the observations, and has no other effect. It first updates the clusters that have started
// (track.go), then either advances (advance.go) or rolls back (rollback.go), lists the work that each cluster
// needs, and last adds the events (events.go).
func decide(s *State, f decisionInput) decision {
	d := &decider{State: s, decisionInput: f}
	d.stopIfAborted()
	if s.Stop == nil {
		s.Retries = f.spec.Retries // A retry counts only if it was asked for after the failure.
	}
	for i := range s.Clusters {
		d.track(i)
	}
	if s.Stop == nil && s.Failures > int(f.spec.MaxFailures) {
		d.fail(fmt.Sprintf("%s failed, and maxFailures is %d", clusters(s.Failures), f.spec.MaxFailures))
	}
	if s.Stop == nil {
		d.advance()
	}
	if s.Stop != nil {
		d.rollBack()
	}
	for i := range s.Clusters {
		d.requestWork(i)
	}
	slices.Sort(d.probe)
	d.probe = slices.Compact(d.probe)
	d.working = d.working || !d.phase.Finished()
	s.Released = s.Released || d.phase.Finished()
	d.addEvents()
	return d.decision
}

func (d *decider) stopIfAborted() {
	switch d.spec.Abort {
	case v1.AbortHalt:
		d.Stop = &Stop{Reason: "aborted", Policy: v1.Halt, Aborted: true}
	case v1.AbortRollback:
		d.Stop = &Stop{Reason: "aborted", Policy: v1.RollbackAll, Aborted: true}
	case v1.AbortSupersede:
		if d.Stop == nil && !d.Released {
			d.Stop = &Stop{Reason: "superseded", Policy: rollbackUnready, Aborted: true}
			if d.spec.OnFailure == v1.Halt {
				d.Stop.Policy = v1.Halt
			}
		}
	}
}

// fail stops the rollout with the policy in spec.onFailure.
func (d *decider) fail(reason string) {
	policy := cmp.Or(d.spec.OnFailure, v1.RollbackStage)
	if d.succeeded() {
		// A deferred cluster that fails, perhaps weeks later, must not roll back a fleet that has passed.
		reason = "catching up stopped: " + reason
		if policy == v1.RollbackAll {
			policy = v1.RollbackStage
		}
	}
	d.Stop = &Stop{Reason: reason, Policy: policy, Late: d.succeeded()}
}

// due reports whether a time has come. If not, it makes the loop decide again at that time.
func (d *decider) due(at time.Time) bool {
	if !d.now.Before(at) {
		return true
	}
	if d.requeueAt.IsZero() || at.Before(d.requeueAt) {
		d.requeueAt = at
	}
	return false
}

// overdue reports whether a timeout has passed, by calling due. The time before this process took over does not count.
func (d *decider) overdue(since time.Time, limit time.Duration) bool {
	if since.Before(d.resumed) {
		since = d.resumed
	}
	return d.due(since.Add(limit))
}

func (d *decider) timeout(c *Cluster) time.Duration {
	switch {
	case d.spec.Timeout != nil:
		return d.spec.Timeout.Duration
	case c.To.KubernetesVersion != "" || c.To.Template != nil:
		return defaultMachinesTimeout
	}
	return defaultTimeout
}

// soak returns how long a cluster must stay healthy. A query needs some time at the target to measure.
func (d *decider) soak(c *Cluster) time.Duration {
	soak := d.Stages[c.Stage].Soak.Duration
	if soak == 0 && slices.ContainsFunc(d.spec.Checks, func(c v1.Check) bool { return c.Prometheus != nil }) {
		return v1.DefaultSoak
	}
	return soak
}

func (d *decider) paused() bool { return d.spec.Paused || d.specError != "" }

func (d *decider) setPhase(phase v1.RolloutPhase, format string, a ...any) {
	d.phase, d.message = phase, fmt.Sprintf(format, a...)
}

func clusters(n int) string {
	if n == 1 {
		return "1 cluster"
	}
	return fmt.Sprintf("%d clusters", n)
}
