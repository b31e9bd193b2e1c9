package operator

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/driver"
)

const (
	// Every spreadInterval, at most tunnelsPerRound agents are made to dial again.
	spreadInterval  = 2 * time.Second
	tunnelsPerRound = 40
	// dialsPerReplica limits the attempts, because a load balancer may always send an agent to the same replica.
	dialsPerReplica = 3
)

// spreadTunnels moves each tunnel towards the replica that reconciles its cluster, until ctx ends. An agent cannot choose a
// replica, so this one closes the idle tunnels of the others' clusters, and the load balancer places them anew.
func spreadTunnels(ctx context.Context, s *share, gateway *tunnel.Gateway) {
	var replicas []string
	var closed map[driver.Key]int
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if now := s.liveReplicas(); !slices.Equal(now, replicas) {
			replicas, closed = now, map[driver.Key]int{}
		}
		if len(replicas) < 2 {
			return
		}
		left := tunnelsPerRound
		gateway.CloseIdle(func(key driver.Key) bool {
			record := &v1.WorkloadCluster{}
			if left == 0 || closed[key] == dialsPerReplica || s.all.Get(ctx, key, record) != nil || !s.inShard(record) || s.has(record) {
				return false
			}
			left, closed[key] = left-1, closed[key]+1
			return true
		})
	}, spreadInterval)
}
