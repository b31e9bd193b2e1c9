package channel

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

const maxListed = 50

// withPhase returns a channel's status with another phase.
func withPhase(channel *v1.Channel, status v1.ChannelStatus, phase v1.RolloutPhase, message string) v1.ChannelStatus {
	status.ObservedGeneration, status.Phase, status.Message = channel.Generation, phase, message
	status.Conditions = rollout.Conditions(channel.Status.Conditions, channel.Generation, phase, message)
	return status
}

func (d *decider) status() v1.ChannelStatus {
	status := withPhase(d.Channel, v1.ChannelStatus{Current: d.Current, Offered: d.offered, Events: d.Events, Clusters: d.count()}, d.phase, d.message)
	if d.Active != nil {
		status.Rollout = d.Active.Name
	}
	if !d.HealthySince.IsZero() {
		status.HealthySince = &metav1.Time{Time: d.HealthySince}
	}
	for _, record := range d.Members {
		if len(status.Differing) == maxListed {
			break
		}
		if why := d.difference(record); why != "" {
			status.Differing = append(status.Differing, v1.DifferingCluster{Namespace: record.Namespace, Name: record.Name, Message: why})
		}
	}
	return status
}

// difference says why a record does not have all of the current revision, or returns "".
func (d *decider) difference(record *v1.WorkloadCluster) string {
	move := d.toCurrent(record)
	if !move.Changes {
		return move.Withheld
	}
	has := record.Spec.Target()
	if v1.SameValues(has.Values, move.To.Values) {
		has.Values = nil
	}
	deferred := rollout.HealthOf(record, d.spec.Strategy.IncludeUnhealthy).Deferred
	return strings.TrimSuffix("it has "+has.Describe()+"; "+cmp.Or(deferred, move.Withheld), "; ")
}

func (d *decider) count() v1.Count {
	count := v1.Count{Total: int32(len(d.Members))}
	for _, record := range d.Members {
		if d.Current != nil && record.IsReady() && !record.AwaitsChannel() && d.difference(record) == "" {
			count.Ready++
		}
	}
	return count
}

func (d *decider) summary() string {
	count := d.count()
	return fmt.Sprintf("%d of %d ready at %s", count.Ready, count.Total, d.Current)
}
