package rollout

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/gate"
)

// Simulated is a rollout that plans and decides as the real one does, on records in memory. It has no preflight.
type Simulated struct {
	*v1.Rollout
	State   *State
	cache   *clusterCache
	resumed time.Time
}

// World carries out what a Simulated asks for.
type World interface {
	Records() []*v1.WorkloadCluster
	// Happens is asked before each action, so that a process can die between any two.
	Happens() bool
	Assign(r *Simulated, c *Cluster, record, moved *v1.WorkloadCluster)
	Answers(record *v1.WorkloadCluster) bool
	Check(record *v1.WorkloadCluster, move gate.Move) gate.Result
}

// Changing counts the clusters that are on their way to the target, or back.
func (s *Simulated) Changing() int {
	if s.State == nil {
		return 0
	}
	return s.State.count((*Cluster).changing)
}

// Kill keeps only what is stored.
func (s *Simulated) Kill() error {
	if s.State == nil {
		return nil
	}
	stored, err := json.Marshal(s.State)
	s.State, s.cache = &State{}, nil
	return errors.Join(err, json.Unmarshal(stored, s.State))
}

func (s *Simulated) plan(now time.Time, world World) {
	if s.Spec.Abort != "" {
		s.Status = phaseStatus(s.Rollout, v1.RolloutAborted, "aborted before it began")
		return
	}
	plan := &Plan{Deferred: map[Key]string{}}
	var candidates []candidate
	for _, record := range plan.keepMovable(s.Rollout, slices.Clone(world.Records())) {
		c := plan.addCandidate(s.Rollout, record, nil)
		if c.From.KubernetesVersion != c.To.KubernetesVersion {
			c.NoRollback = "Kubernetes cannot be downgraded"
		}
		candidates = append(candidates, c)
	}
	stages, clusters, err := assignStages(stagesOf(&s.Spec), candidates)
	if err != nil {
		s.Status = phaseStatus(s.Rollout, v1.RolloutBlocked, err.Error())
		return
	}
	s.State = &State{Namespace: s.Namespace, Name: s.Name, Stages: stages, Clusters: clusters}
	s.State.Events = v1.AppendEvent(nil, startEvent(s.State, &s.Spec, now))
}

// Step makes one decision, and acts on it.
func (s *Simulated) Step(now time.Time, world World) {
	if s.State == nil {
		s.plan(now, world)
		return
	}
	if s.cache == nil {
		s.cache, s.resumed = newClusterCache(s.State), now
	}
	live := map[int]*v1.WorkloadCluster{}
	for _, record := range world.Records() {
		if i, ours := s.cache.index[keyOf(record)]; ours {
			live[i] = record
			s.cache.clusters[i].setRecord(record.DeepCopy())
		}
	}
	seen := s.cache.observe(s.State)
	d := decide(s.State, decisionInput{now: now, resumed: s.resumed, spec: &s.Spec, seen: seen})
	for _, i := range d.assign {
		if c := &s.State.Clusters[i]; world.Happens() {
			world.Assign(s, c, live[i], Assigned(live[i], s.State.key(), c.destination(), c.State == v1.MoveReturning || c.Downgrade))
		}
	}
	for _, i := range d.probe {
		if world.Happens() {
			s.cache.clusters[i].probe = checkResult{began: now, ended: now, passed: true}
			if !world.Answers(live[i]) {
				s.cache.clusters[i].probe = checkResult{began: now, ended: now, failure: "connection refused"}
			}
		}
	}
	for _, i := range d.check {
		if cached := &s.cache.clusters[i]; world.Happens() {
			var result checkResult
			if world.Answers(live[i]) && live[i].IsReady() {
				result = resultOf(world.Check(live[i], moveOf(s.State, seen, &s.State.Clusters[i])))
			}
			result.began, result.ended, result.generation = now, now, seen[i].generation
			cached.health = result.replacing(cached.health, now)
		}
	}
	if world.Happens() {
		s.Status = fullStatus(s.Rollout, s.State, seen, d)
	}
}
