package rollout

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// TestNoOrderOfEventsBreaksALimitOrSkipsAGate plays random histories against decide. It has a fixed seed unless
// -rapid.seed gives another.
func TestNoOrderOfEventsBreaksALimitOrSkipsAGate(t *testing.T) {
	defaults := map[string]string{"rapid.seed": "20261225", "rapid.checks": "1500", "rapid.nofailfile": "true"}
	flag.Visit(func(f *flag.Flag) { delete(defaults, f.Name) })
	for name, value := range defaults {
		require.NoError(t, flag.Lookup(name).Value.Set(value))
	}
	reached := map[v1.RolloutPhase]int{}
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t)
		for range rapid.IntRange(20, 150).Draw(t, "events") {
			h.happen(t)
			h.decideAndCheck(t)
			reached[h.last.phase]++
		}
		h.finish(t)
	})
	require.Len(t, reached, 11, "the histories must reach every phase of a started rollout: %v", reached)
}

// history is a simulation that keeps its own record of events, against which it checks each decision.
type history struct {
	*simulation
	failed map[int]bool
	// proved holds the stages of which a cluster has been done.
	proved map[int]bool
	// healthySince is when each cluster was last seen to become ready at the target.
	healthySince map[int]time.Time
	aborted      bool
	// rough adds faults and aborts. If every history had those, few would reach the later stages.
	rough bool
}

func newHistory(t *rapid.T) *history {
	var stages []Stage
	var sizes []int
	for i := range rapid.IntRange(1, 4).Draw(t, "stages") {
		next := stage(fmt.Sprint("s", i), rapid.IntRange(1, 3).Draw(t, "maxConcurrent"), rapid.SampledFrom([]time.Duration{0, time.Minute}).Draw(t, "soak"))
		next.Approval = rapid.Bool().Draw(t, "approval")
		stages, sizes = append(stages, next), append(sizes, rapid.IntRange(rank(i > 0), 4).Draw(t, "size"))
	}
	spec := v1.RolloutSpec{
		MaxFailures: rapid.Int32Range(0, 2).Draw(t, "maxFailures"),
		OnFailure:   rapid.SampledFrom([]v1.FailurePolicy{v1.RollbackStage, v1.RollbackAll, v1.Halt}).Draw(t, "onFailure"),
		Checks:      make([]v1.Check, rapid.IntRange(0, 1).Draw(t, "checks")),
	}
	h := &history{simulation: simulate(t, spec, stages, sizes...), failed: map[int]bool{}, proved: map[int]bool{}, healthySince: map[int]time.Time{}, rough: rapid.Bool().Draw(t, "rough")}
	for i := range h.state.Clusters {
		h.state.Clusters[i].NoRollback = rapid.SampledFrom([]string{"", "", "", "", "no way down"}).Draw(t, "noReturn")
	}
	return h
}

func (h *history) happen(t *rapid.T) {
	i := rapid.IntRange(0, len(h.seen)-1).Draw(t, "cluster")
	o := &h.seen[i]
	events := []string{"obey", "obey", "obey", "arrive", "arrive all", "arrive all", "tick", "tick", "approve", "restart", "fault", "gate"}
	if h.rough {
		events = append(events, "fault", "fault", "check fails", "stale health", "edit", "delete", "abort", "long wait")
	}
	switch rapid.SampledFrom(events).Draw(t, "event") {
	case "obey":
		h.perform(func() bool { return rapid.IntRange(0, 3).Draw(t, "done") < 3 })
	case "arrive":
		o.running, o.condition = o.target, ready
	case "arrive all":
		h.arriveAll(progressing)
	case "tick":
		h.now = h.now.Add(rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Second, time.Minute}).Draw(t, "by"))
	case "long wait":
		h.now = h.now.Add(time.Hour)
	case "approve":
		h.spec.Approved = append(h.spec.Approved, rapid.SampledFrom(h.state.Stages).Draw(t, "stage").Name)
	case "restart":
		h.restart()
	case "fault":
		o.condition = rapid.SampledFrom([]condition{progressing, failed, invalid, offline, suspended}).Draw(t, "condition")
	case "check fails":
		h.answerCheck(i, "it is false")
	case "stale health":
		o.condition = ready
	case "edit":
		o.generation, o.condition = o.generation+1, progressing
	case "delete":
		o.skipReason = "deleted"
	case "abort":
		h.spec.Abort = rapid.SampledFrom([]v1.AbortMode{"", "", v1.AbortHalt, v1.AbortRollback}).Draw(t, "abort")
	case "gate":
		h.spec.Paused, h.specError, h.opens = false, "", time.Time{}
		switch rapid.IntRange(0, 5).Draw(t, "closed") {
		case 3:
			h.spec.Paused = true
		case 4:
			h.specError = "a bad window"
		case 5:
			h.opens = h.now.Add(time.Minute)
		}
	}
}

// perform does only some of what the last decision asked for, as a process that is killed at any line would.
func (h *history) perform(done func() bool) {
	for _, i := range h.last.assign {
		if done() {
			h.write(i)
		}
	}
	for _, i := range h.last.probe {
		if done() {
			h.answerProbe(i)
		}
	}
	for _, i := range h.last.check {
		if done() {
			h.answerCheck(i, "")
		}
	}
}

func (h *history) arriveAll(from ...condition) {
	for i := range h.seen {
		if o := &h.seen[i]; slices.Contains(from, o.condition) {
			o.running, o.condition = o.target, ready
		}
	}
}

// finish makes every cluster healthy, and checks that the rollout then ends.
func (h *history) finish(t *rapid.T) {
	h.spec.Paused, h.specError, h.opens = false, "", time.Time{}
	for _, stage := range h.state.Stages {
		h.spec.Approved = append(h.spec.Approved, stage.Name)
	}
	for range 300 {
		h.now = h.now.Add(10 * time.Second)
		h.arriveAll(progressing, ready, failed, invalid, offline, suspended)
		h.decideAndCheck(t)
		if !h.last.working && !h.last.catchUpLeft {
			require.True(t, h.last.phase.Finished())
			return
		}
		h.perform(func() bool { return true })
	}
	t.Fatalf("the rollout does not end: %s: %s\n%+v", h.last.phase, h.last.message, h.state.Clusters)
}

func (h *history) decideAndCheck(t *rapid.T) {
	before := h.state.clone()
	h.decide()
	h.aborted = h.aborted || h.spec.Abort != ""
	for i, c := range h.state.Clusters {
		if c.Failure != "" {
			h.failed[i] = true
		}
		h.proved[c.Stage] = h.proved[c.Stage] || c.State == v1.MoveDone
		if c.State == v1.MoveDone && !before.Released && before.Stop == nil && !h.aborted {
			require.NotContains(t, []condition{failed, invalid}, h.seen[i].condition, "a failed cluster counts as done")
		}
		if o := &h.seen[i]; o.condition != ready || o.running.Platform == nil || o.running.Platform.Version != "2.0.0" {
			delete(h.healthySince, i)
		} else if h.healthySince[i].IsZero() {
			h.healthySince[i] = h.now
		}
	}
	for i := range h.state.Clusters {
		switch was, c := &before.Clusters[i], &h.state.Clusters[i]; {
		case was.State == c.State:
		case c.State == v1.MoveMoving:
			h.checkStart(t, i)
		case c.State == v1.MoveDone:
			require.False(t, h.healthySince[i].IsZero(), "done, but not ready at the target")
			require.GreaterOrEqual(t, h.now.Sub(h.healthySince[i]), h.state.Stages[c.Stage].Soak.Duration, "soak cut short")
		case c.State == v1.MoveReturning:
			h.checkRollback(t, before, i)
		}
	}
	for _, i := range h.last.assign {
		require.True(t, h.state.Clusters[i].changing(), "a write that is not a stored move")
		require.True(t, h.state.Stop == nil || h.state.Clusters[i].State == v1.MoveReturning, "a move forward after the stop")
	}
}

func (h *history) checkStart(t *rapid.T, i int) {
	s, c := h.state, &h.state.Clusters[i]
	require.LessOrEqual(t, s.count((*Cluster).changing), s.current().MaxConcurrent, "too many at once")
	require.LessOrEqual(t, s.count(func(o *Cluster) bool { return o.changing() && o.Stage == c.Stage }), s.Stages[c.Stage].MaxConcurrent, "too many of one stage")
	require.LessOrEqual(t, len(h.failed), int(h.spec.MaxFailures), "started past the budget")
	require.False(t, h.aborted || h.spec.Paused || h.specError != "" || h.now.Before(h.opens), "started while stopped, paused or outside the window")
	require.True(t, h.seen[i].condition == ready && h.seen[i].probe.passed && h.seen[i].skipReason == "", "started a cluster that was not fit to")
	for index, stage := range s.Stages[:c.Stage+1] {
		require.True(t, !stage.Approval || slices.Contains(h.spec.Approved, stage.Name), "stage %s was not approved", stage.Name)
		clusters := s.count(func(o *Cluster) bool { return o.Stage == index })
		require.True(t, index == c.Stage || clusters == 0 || h.proved[index], "stage %s proved nothing", stage.Name)
	}
}

func (h *history) checkRollback(t *rapid.T, before *State, i int) {
	was, c := &before.Clusters[i], &h.state.Clusters[i]
	require.Empty(t, c.NoRollback, "took back a cluster that cannot go back")
	require.True(t, h.aborted || h.spec.OnFailure != v1.Halt, "took back a cluster under Halt")
	require.True(t, was.State != v1.MoveDone || c.Failure != "" || h.aborted || h.spec.OnFailure == v1.RollbackAll, "took back a stage that had passed")
	if was.State == v1.MoveMoving {
		return // It kept its slot.
	}
	changing := 0
	for j, other := range h.state.Clusters {
		// An older one that turned back in this same decision did so after it, at its own stage's pace.
		if other.changing() && (before.Clusters[j].changing() || other.Order >= c.Order) {
			changing++
		}
	}
	require.LessOrEqual(t, changing, h.state.Stages[c.Stage].MaxConcurrent, "too many going back at once")
	for _, newer := range h.state.Clusters {
		left := newer.State == v1.MoveUpdated || newer.State == v1.MoveFailed || (newer.State == v1.MoveDone && h.state.Stop.Policy == v1.RollbackAll)
		kept := was.State == v1.MoveFailed && newer.State != v1.MoveFailed && strings.Contains(h.last.message, "going back fails too")
		require.False(t, left && !kept && newer.Order > c.Order, "went back before a newer cluster")
	}
}
