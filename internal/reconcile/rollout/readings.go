package rollout

import (
	"cmp"
	"maps"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// These keep the status small, whatever the size of the fleet.
const maxReadings, maxNamesInStage = 10, 100

// readings returns the latest outcomes of each check. Those in the last status stay until a newer one comes, so that they outlast
// a restart and the end of the rollout.
func readings(rollout *v1.Rollout, s *State, seen []observation) (all []v1.CheckReading) {
	if len(rollout.Spec.Checks) == 0 {
		return nil
	}
	found, started := slices.Clone(rollout.Status.Readings), map[string]*Cluster{}
	for i := range s.Clusters {
		if c := &s.Clusters[i]; !c.waiting() {
			found, started[c.Key().String()] = append(found, seen[i].health.readings...), c
		}
	}
	rank := []v1.CheckOutcome{v1.CheckFailed, v1.CheckInconclusive, v1.CheckPassed}
	for _, check := range rollout.Spec.Checks {
		latest := map[string]v1.CheckReading{}
		for _, reading := range found {
			// A cluster that is done keeps its value until its outcome changes, so that a rollout which waits writes nothing.
			c := started[reading.Cluster]
			if c != nil && reading.Check == check.Name && (c.State != v1.MoveDone || reading.Outcome != latest[reading.Cluster].Outcome) {
				reading.Message = truncate(reading.Message)
				latest[reading.Cluster] = reading
			}
		}
		sorted := slices.SortedFunc(maps.Values(latest), func(a, b v1.CheckReading) int {
			return cmp.Or(slices.Index(rank, a.Outcome)-slices.Index(rank, b.Outcome),
				started[b.Cluster].Order-started[a.Cluster].Order, cmp.Compare(a.Cluster, b.Cluster))
		})
		all = append(all, sorted[:min(len(sorted), maxReadings)]...)
	}
	return all
}

// namesInStage names a stage's clusters by state. It takes those that are pending or done last.
func namesInStage(s *State, stage int) map[v1.MoveState][]string {
	names, room := map[v1.MoveState][]string{}, maxNamesInStage
	for _, usual := range []bool{false, true} {
		for i := 0; i < len(s.Clusters) && room > 0; i++ {
			if c := &s.Clusters[i]; c.Stage == stage && usual == (c.State == v1.MovePending || c.State == v1.MoveDone) {
				names[c.State], room = append(names[c.State], c.Key().String()), room-1
			}
		}
	}
	return names
}
