package rollout

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func platformAt(version string) v1.Versions {
	return v1.Versions{Platform: &v1.VersionedRef{Name: "base", Version: version}}
}

// simulation runs decide against a fleet in memory. Its clusters change only when the test changes them.
type simulation struct {
	t     require.TestingT
	state *State
	decisionInput
	last decision
}

// simulate starts a rollout from 1.0.0 to 2.0.0, with sizes[i] clusters in stage i.
func simulate(t require.TestingT, spec v1.RolloutSpec, stages []Stage, sizes ...int) *simulation {
	start := time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)
	sim := &simulation{t: t, state: &State{Stages: stages}, decisionInput: decisionInput{now: start, resumed: start, spec: &spec}}
	for stage, size := range sizes {
		for range size {
			sim.state.Clusters = append(sim.state.Clusters, Cluster{
				Namespace: "fleet", Name: fmt.Sprint("c", len(sim.seen)), Stage: stage, State: v1.MovePending,
				From: platformAt("1.0.0"), To: platformAt("2.0.0"),
			})
			sim.seen = append(sim.seen, observation{target: platformAt("1.0.0"), running: platformAt("1.0.0"), generation: 1, condition: ready})
		}
	}
	return sim
}

func (s *simulation) decide() { s.last = decide(s.state, s.decisionInput) }

func (s *simulation) write(i int) {
	o := &s.seen[i]
	o.target, o.generation = s.state.Clusters[i].destination(), o.generation+1
	o.unassigned = false
	if o.condition != offline && o.condition != suspended {
		o.condition = progressing
	}
}

func (s *simulation) answerProbe(i int) {
	s.seen[i].probe = checkResult{began: s.now, ended: s.now, passed: true}
	if s.seen[i].condition == offline {
		s.seen[i].probe = checkResult{began: s.now, ended: s.now, failure: "connection refused"}
	}
}

func (s *simulation) answerCheck(i int, failure string) {
	s.seen[i].health = checkResult{began: s.now, ended: s.now, generation: s.seen[i].generation, passed: failure == "" && s.seen[i].condition == ready, failure: failure}
}

// runUntilIdle carries out each decision, until one asks for nothing.
func (s *simulation) runUntilIdle() {
	for range 1000 {
		s.decide()
		if len(s.last.assign)+len(s.last.probe)+len(s.last.check) == 0 {
			return
		}
		for _, i := range s.last.assign {
			s.write(i)
		}
		for _, i := range s.last.probe {
			s.answerProbe(i)
		}
		for _, i := range s.last.check {
			s.answerCheck(i, s.seen[i].health.failure)
		}
	}
	require.Fail(s.t, "the rollout never stops asking", "%+v", s.last)
}

// arrive makes clusters ready at the versions that their records name.
func (s *simulation) arrive(clusters ...int) {
	for _, i := range clusters {
		s.seen[i].running, s.seen[i].condition = s.seen[i].target, ready
	}
	s.runUntilIdle()
}

func (s *simulation) become(c condition, clusters ...int) {
	for _, i := range clusters {
		s.seen[i].condition, s.seen[i].message = c, "as the test says"
	}
	s.runUntilIdle()
}

func (s *simulation) wait(d time.Duration) {
	s.now = s.now.Add(d)
	s.runUntilIdle()
}

// restart keeps only what is stored.
func (s *simulation) restart() {
	stored, err := json.Marshal(s.state)
	require.NoError(s.t, err)
	s.state, s.resumed = &State{}, s.now
	require.NoError(s.t, json.Unmarshal(stored, s.state))
	for i := range s.seen {
		s.seen[i].probe, s.seen[i].health = checkResult{}, checkResult{}
	}
}

// expect takes one letter for each cluster's state.
func (s *simulation) expect(phase v1.RolloutPhase, states string) {
	letters := map[v1.MoveState]string{
		v1.MovePending: ".", v1.MoveDeferred: "z", v1.MoveMoving: ">", v1.MoveUpdated: "u", v1.MoveDone: "D", v1.MoveFailed: "F",
		v1.MoveReturning: "<", v1.MoveRolledBack: "b", v1.MoveStuck: "!", v1.MoveSkipped: "-",
	}
	got := ""
	for _, c := range s.state.Clusters {
		got += letters[c.State]
	}
	require.Equal(s.t, string(phase)+" "+states, string(s.last.phase)+" "+got, s.last.message)
}
