package channel

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

// An outage reaches the records over a minute, as the probes come round. So failures and recoveries are announced once there
// has been none for quietTime, and after maxQuietWait at the latest.
const quietTime, maxQuietWait = time.Minute, 5 * time.Minute

// Unannounced is the set of failing clusters as last seen, while it differs from the one that was announced.
type Unannounced struct {
	failing       sets.Set[Key]
	first, latest time.Time
}

// runsCurrent reports whether a record has all that it takes of the current revision, and returns that.
func (d *decider) runsCurrent(record *v1.WorkloadCluster) (v1.Versions, bool) {
	move := d.toCurrent(record)
	return move.To, move.To != v1.Versions{} && !move.Changes
}

func (d *decider) isReadyAtCurrent(record *v1.WorkloadCluster) bool {
	_, runs := d.runsCurrent(record)
	return runs && record.IsReady()
}

func (d *decider) anyRunsCurrent() bool { return slices.ContainsFunc(d.Members, d.isReadyAtCurrent) }

// trackHealthy starts the clock for the channels that follow this one when each part of the current revision has a ready
// cluster. It stops the clock when a cluster with that revision fails, or when a part has no cluster that answers.
func (d *decider) trackHealthy() {
	var ready, answering parts
	failed := false
	for _, record := range d.Members {
		if has, runs := d.runsCurrent(record); runs {
			health := rollout.HealthOf(record, false)
			failed = failed || health.Failed
			ready, answering = ready.with(has, health.Ready), answering.with(has, !health.Offline)
		}
	}
	switch {
	case d.Current == nil || failed || answering != (parts{}).with(d.Current.Versions, true):
		d.HealthySince = time.Time{}
	case d.HealthySince.IsZero() && ready == answering:
		d.HealthySince = d.Now.Truncate(time.Second).Add(time.Second) // The status has whole seconds, and must not show an earlier time.
	}
}

// parts says which kinds of version are covered.
type parts struct{ platform, template, kubernetes bool }

func (p parts) with(v v1.Versions, counts bool) parts {
	return parts{
		p.platform || counts && v.Platform != nil, p.template || counts && v.Template != nil, p.kubernetes || counts && v.KubernetesVersion != "",
	}
}

// announceFailures adds one event for all the clusters that have failed since the last, and one for all that have recovered.
func (d *decider) announceFailures() {
	announced, failing, present, reasons := sets.New(d.Failing...), sets.New[Key](), sets.New[Key](), map[Key]string{}
	for _, record := range d.Members {
		key, health := Key{Namespace: record.Namespace, Name: record.Name}, rollout.HealthOf(record, false)
		present.Insert(key)
		if health.Failed || health.Offline || announced.Has(key) && !health.Ready {
			failing.Insert(key)
			reasons[key] = health.Message
		}
	}
	u := d.Unannounced
	if failing.Equal(announced) {
		*u = Unannounced{}
		return
	}
	if u.first.IsZero() || !failing.Equal(u.failing) {
		*u = Unannounced{failing: failing, first: cmp.Or(u.first, d.Now), latest: d.Now}
	}
	if !d.due(u.latest.Add(quietTime)) && !d.due(u.first.Add(maxQuietWait)) {
		return
	}
	if failed := sorted(failing.Difference(announced)); len(failed) > 0 {
		d.announce(v1.EventClustersFailed, fmt.Sprintf("%d of %d failed: %s; %s: %s",
			len(failed), len(d.Members), rollout.ListKeys(failed), failed[0], reasons[failed[0]]))
	}
	if ended := announced.Difference(failing); len(ended) > 0 {
		var message string
		if recovered := sorted(ended.Intersection(present)); len(recovered) > 0 {
			message = fmt.Sprintf("%d recovered: %s; ", len(recovered), rollout.ListKeys(recovered))
		}
		if gone := sorted(ended.Difference(present)); len(gone) > 0 {
			message += fmt.Sprintf("%d left the channel: %s; ", len(gone), rollout.ListKeys(gone))
		}
		d.announce(v1.EventClustersRecovered, fmt.Sprintf("%s%d still failing", message, len(failing)))
	}
	d.Failing, *u = sorted(failing), Unannounced{}
}

func sorted(keys sets.Set[Key]) []Key {
	list := keys.UnsortedList()
	slices.SortFunc(list, func(a, b Key) int { return cmp.Compare(a.String(), b.String()) })
	return list
}

func (d *decider) announce(kind v1.FleetEventType, message string) {
	d.Events = v1.AppendEvent(d.Events, v1.FleetEvent{Time: metav1.NewTime(d.Now), Type: kind, Message: message})
}

// announceOnce adds an event unless the last of its type says the same.
func (d *decider) announceOnce(kind v1.FleetEventType, message string) {
	for _, event := range slices.Backward(d.Events) {
		if event.Type == kind {
			if event.Message == message {
				return
			}
			break
		}
	}
	d.announce(kind, message)
}
