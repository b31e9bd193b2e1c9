package operator

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/remote"
)

// glanceShare is the part of the probe interval that a glance may take: 1 s by default.
const glanceShare = 50

// untilProbe leaves time for a glance, so that an outage shows no later for it.
func (k *keeper) untilProbe() time.Duration {
	return upTo(k.ProbeInterval - k.ProbeInterval/glanceShare)
}

// probe keeps Reachable current, and asks for a run if a cluster has come back, or another process left it unfinished.
func (k *keeper) probe(ctx context.Context) {
	record := k.latest()
	reachable := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReachable)
	if reachable == nil || record.DeletionTimestamp != nil {
		return
	}
	unchanged := reachable.Status == metav1.ConditionTrue && k.glance(ctx)
	if !unchanged && k.engine.Probe(ctx, k.key) != nil {
		return
	}
	state := stateOf(record)
	if reachable.Reason == v1.ReasonUnreachable || (k.retry == 0 && (state == v1.ReasonProgressing || state == v1.ReasonFailed)) {
		k.tell(hint)
	}
}

// glance reports whether the cluster promptly answers by the route that worked last. That spares reading the record
// and parsing its kubeconfig. Only the engine's probe may conclude that a cluster does not answer.
func (k *keeper) glance(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, k.ProbeInterval/glanceShare)
	defer cancel()
	if k.route == nil {
		var err error
		if k.route, err = k.engine.Connect(ctx, k.key); err != nil {
			return false
		}
	}
	// A socket that stayed open would hide a server that takes no new ones.
	if connection, ok := k.route.Transport.(*remote.Connection); ok {
		defer connection.Close()
	}
	if remote.Ping(ctx, k.route) != nil {
		k.route = nil
	}
	return k.route != nil
}
