package rollout

import (
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/records"
)

// clusterCache holds the latest record and task results of each of State.Clusters, in the same order. It is not stored.
type clusterCache struct {
	index    map[Key]int
	clusters []cachedCluster
	// supersededBy maps a cluster to the later rollout that has claimed it, as last read.
	supersededBy map[Key]Key
	// seen is the result of observe, which reuses it.
	seen []observation
}

type cachedCluster struct {
	record        *v1.WorkloadCluster // It is nil once the record is deleted.
	probe, health checkResult
	// writeError is why the API server refused spec.assigned, when the cluster's state was writeErrorIn.
	writeError   string
	writeErrorIn v1.MoveState

	// observed is the observation of this version of the record and of the cluster, so that it is made once.
	observed        *observation
	observedRecord  *v1.WorkloadCluster
	observedCluster Cluster
}

func newClusterCache(s *State) *clusterCache {
	cache := &clusterCache{index: map[Key]int{}, clusters: make([]cachedCluster, len(s.Clusters)), seen: make([]observation, len(s.Clusters))}
	for i := range s.Clusters {
		cache.index[s.Clusters[i].Key()] = i
	}
	return cache
}

// update takes the changes to the records in the rollout's scope. A cluster that has had none counts as deleted.
func (cache *clusterCache) update(changes records.Changes) {
	for key, record := range changes {
		switch i, ours := cache.index[key]; {
		case !ours:
		case record == nil:
			cache.clusters[i].record = nil
		default:
			cache.clusters[i].setRecord(record)
		}
	}
}

// setRecord ignores an older generation. The watch can trail the rollout's own write, and a record from before a move would
// look like one that has been rolled back. When a cluster comes back online, its failed probe is dropped.
func (cached *cachedCluster) setRecord(record *v1.WorkloadCluster) {
	if known := cached.record; known != nil && known.UID == record.UID {
		if record.Generation < known.Generation {
			return
		}
		was, _ := conditionOf(known)
		if is, _ := conditionOf(record); was == offline && is != offline && !cached.probe.passed {
			cached.probe = checkResult{}
		}
	}
	cached.record = record
}

func (cache *clusterCache) resetHealth(now time.Time) {
	for i := range cache.clusters {
		cache.clusters[i].health = checkResult{}.replacing(cache.clusters[i].health, now)
	}
}

// observe returns an observation of each cluster. The next call overwrites them.
func (cache *clusterCache) observe(s *State) []observation {
	seen := cache.seen
	for i := range cache.clusters {
		c, cached := &s.Clusters[i], &cache.clusters[i]
		if cached.observed == nil || cached.observedRecord != cached.record || cached.observedCluster != *c {
			cached.observed, cached.observedRecord, cached.observedCluster = new(observe(s.key(), c, cached.record)), cached.record, *c
		}
		seen[i] = *cached.observed
		seen[i].probe, seen[i].health = cached.probe, cached.health
		if cached.writeErrorIn == c.State {
			seen[i].writeError = cached.writeError
		}
		if later, taken := cache.supersededBy[c.Key()]; taken {
			seen[i].skipReason = "superseded by rollout " + later.String()
		}
	}
	return seen
}
