package channel

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

// Followed names the channel that a channel follows, or is zero.
func Followed(channel *v1.Channel) Key {
	if channel.Spec.Follows == nil {
		return Key{}
	}
	return Key{Namespace: cmp.Or(channel.Spec.Follows.Namespace, channel.Namespace), Name: channel.Spec.Follows.Channel}
}

// follow takes the followed channel's current revision if it may. Otherwise it returns what it waits for, or nil if there is
// nothing to take.
func (d *decider) follow() *decision {
	follows, key := d.spec.Follows, Followed(d.Channel)
	wait := func(phase v1.RolloutPhase, format string, a ...any) *decision {
		return &decision{phase: phase, message: fmt.Sprintf(format, a...)}
	}
	switch {
	case follows == nil:
		d.Taken = nil
		return nil
	case d.Invalid != nil:
		return wait(v1.RolloutBlocked, "%v", d.Invalid)
	case d.Followed == nil:
		return wait(v1.RolloutBlocked, "spec.follows: there is no channel %s", key)
	case d.Followed.Status.Current == nil:
		return wait(v1.RolloutWaiting, "channel %s has no revision yet", key)
	}
	offered, healthySince := d.Followed.Status.Current, d.Followed.Status.HealthySince
	if d.Taken != nil && d.Taken.Name == offered.Name || d.isCurrent(d.withOwnValues(offered)) {
		d.Taken = offered
		return nil
	}
	d.offered = offered
	if healthySince == nil {
		return wait(v1.RolloutWaiting, "%s waits until channel %s has clusters that run all of it, and none that fails", offered, key)
	}
	if at := healthySince.Add(follows.After.Duration); !d.due(at) {
		return wait(v1.RolloutWaiting, "%s must run well in channel %s until %s", offered, key, at.UTC().Format(time.RFC3339))
	}
	if follows.Approval && d.spec.Approved != offered.Name {
		return wait(v1.RolloutAwaitingApproval, "%s waits for: slipway channel approve %s %s -n %s",
			offered, d.Channel.Name, offered.Name, d.Channel.Namespace)
	}
	d.Taken, d.offered = offered, nil
	return nil
}

// reportWait shows what follow waits for. The fix for a channel that has stopped may be that very revision.
func (d *decider) reportWait(wait *decision) {
	if wait.phase == v1.RolloutAwaitingApproval || wait.phase == v1.RolloutBlocked && d.phase != v1.RolloutBlocked {
		d.announceOnce(v1.FleetEventType(wait.phase), wait.message)
	}
	switch {
	case d.phase == "" || d.phase == v1.RolloutSucceeded:
		d.phase, d.message = wait.phase, wait.message
	case d.Active == nil && d.offered != nil:
		d.message += "; " + wait.message
	}
}

// wanted returns the revision that the channel's clusters should run, or nil if it has none yet.
func (d *decider) wanted() *v1.Revision {
	var wanted *v1.Revision
	switch {
	case d.spec.Follows == nil:
		wanted = v1.NewRevision(d.spec.Versions(), nil)
	case d.Taken != nil:
		wanted = d.withOwnValues(d.Taken)
	case d.Current != nil:
		wanted = v1.NewRevision(d.Current.Versions, nil)
	default:
		return nil
	}
	var known []string
	if d.Current != nil {
		known = append(slices.Clone(d.Current.KubernetesVia), d.Current.Versions.KubernetesVersion)
	}
	wanted.KubernetesVia = onePerMinor(wanted.Versions.KubernetesVersion, known, wanted.KubernetesVia, d.spec.KubernetesVia)
	return wanted
}

func (d *decider) withOwnValues(followed *v1.Revision) *v1.Revision {
	return v1.NewRevision(d.spec.Taking(followed), followed.KubernetesVia)
}

// onePerMinor returns the last version that the lists give for each minor below that of a version, in order.
func onePerMinor(below string, lists ...[]string) (versions []string) {
	byMinor, limit := map[uint]string{}, rollout.Kubernetes(below)
	for _, text := range slices.Concat(lists...) {
		if parsed := rollout.Kubernetes(text); parsed != nil && limit != nil && parsed.Minor() < limit.Minor() {
			byMinor[parsed.Minor()] = "v" + strings.TrimPrefix(text, "v")
		}
	}
	for _, minor := range slices.Sorted(maps.Keys(byMinor)) {
		versions = append(versions, byMinor[minor])
	}
	return versions
}
