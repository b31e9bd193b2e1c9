package channel

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/rollout"
)

// next returns the attempt that brings the clusters closer to a revision, or nil if none is needed. It changes nothing.
func (d *decider) next(wanted *v1.Revision) (*Attempt, error) {
	if d.Invalid != nil {
		return nil, d.Invalid
	}
	if d.isCurrent(wanted) {
		return d.catchUp(wanted)
	}
	if err := d.checkChange(wanted); err != nil {
		return nil, err
	}
	return d.attempt(wanted, rollout.Kubernetes(d.Reached))
}

// checkChange refuses a revision that the channel's clusters cannot take, or not without consent.
func (d *decider) checkChange(wanted *v1.Revision) error {
	if d.Current == nil || len(d.Members) == 0 {
		return nil
	}
	from, to := d.Current.Versions, wanted.Versions
	if has, wants := rollout.Kubernetes(from.KubernetesVersion), rollout.Kubernetes(to.KubernetesVersion); has != nil && wants != nil &&
		wants.LessThan(has) {
		return problem.New("Kubernetes cannot be downgraded from %s to %s; set it back", from.KubernetesVersion, to.KubernetesVersion)
	}
	switch {
	case from.Platform == nil || to.Platform == nil:
	case from.Platform.Name != to.Platform.Name:
		return problem.New("the clusters run platform %s, and cannot move to %s; make another channel for it", from.Platform, to.Platform)
	case rollout.IsDowngrade(*from.Platform, *to.Platform) && !d.allowsDowngrade():
		return problem.New("%s is below %s, which has succeeded; add Downgrade to the channel's spec.allow to go back", to.Platform, from.Platform)
	}
	return nil
}

func (d *decider) allowsDowngrade() bool {
	return slices.Contains(d.spec.Allow, string(v1.AllowDowngrade))
}

// attempt returns the next step to a revision for clusters that run a version of Kubernetes, which may be nil. The template
// goes with the first step, and the platform with the first that it runs on.
func (d *decider) attempt(revision *v1.Revision, from *version.Version) (*Attempt, error) {
	supports, err := d.Published(revision.Versions)
	if err != nil {
		return nil, err
	}
	a := &Attempt{
		Revision: revision, Final: true, To: revision.Versions, Stages: d.spec.Strategy.Stages,
		Channel: v1.RolloutChannel{
			Name: d.Channel.Name, Current: cmp.Or(d.Current, &v1.Revision{}).Versions, Tried: d.Tried, Downgrade: d.allowsDowngrade(),
		},
	}
	to := rollout.Kubernetes(a.To.KubernetesVersion)
	if from == nil || to == nil {
		return a, nil
	}
	// The whole way is checked before the first step is taken.
	for minor := to.Minor(); minor > from.Minor()+1; minor-- {
		i := slices.IndexFunc(revision.KubernetesVia, func(via string) bool { return rollout.Kubernetes(via).Minor() == minor-1 })
		if i < 0 {
			return nil, problem.New("Kubernetes moves one minor version at a time, so not from v%s to v%s; add a version of v%d.%d to spec.kubernetesVia",
				from, to, to.Major(), minor-1)
		}
		a.To.KubernetesVersion, a.Final = revision.KubernetesVia[i], false
	}
	if !a.Final && !supports(a.To.KubernetesVersion) {
		a.To.Platform, a.To.Values = nil, nil
	}
	return a, nil
}

// catchUp returns an attempt for the available clusters that do not have the current revision, or nil. Those with the lowest
// Kubernetes go first.
func (d *decider) catchUp(current *v1.Revision) (*Attempt, error) {
	behind := slices.DeleteFunc(slices.Clone(d.Members), func(record *v1.WorkloadCluster) bool {
		return !d.isBehind(record) || rollout.HealthOf(record, d.spec.Strategy.IncludeUnhealthy).Deferred != ""
	})
	kubernetes := func(record *v1.WorkloadCluster) *version.Version {
		if record.Spec.KubernetesVersion != "" {
			return nil
		}
		return rollout.Kubernetes(record.Spec.Target().KubernetesVersion)
	}
	highest := version.MajorMinor(1, math.MaxInt32)
	slices.SortStableFunc(behind, func(a, b *v1.WorkloadCluster) int {
		return cmp.Compare(cmp.Or(kubernetes(a), highest).Minor(), cmp.Or(kubernetes(b), highest).Minor())
	})
	var blocker error
	for _, record := range behind {
		a, err := d.attempt(current, kubernetes(record))
		if err != nil {
			blocker = cmp.Or(blocker, problem.New("%s/%s: %v", record.Namespace, record.Name, err))
			continue
		}
		if d.Proved {
			a.Channel.CatchUp, a.Stages = true, catchUpStages(a.Stages)
		}
		if rollout.ChannelMove(record, a.To, &a.Channel).Changes {
			return a, nil
		}
	}
	return nil, blocker
}

// catchUpStages are for a revision that has passed the strategy's stages: one cluster with the first stage's soak, and then the
// rest as in the last stage. They need no approval, and no cluster with particular labels.
func catchUpStages(stages []v1.Stage) []v1.Stage {
	if len(stages) == 0 {
		stages = v1.DefaultStages(v1.DefaultSoak)
	}
	last := stages[len(stages)-1]
	return []v1.Stage{
		{Name: "first", UpTo: new(intstr.FromInt32(1)), Soak: stages[0].Soak},
		{Name: "rest", MaxConcurrent: last.MaxConcurrent, Soak: last.Soak},
	}
}

// moves reports whether an attempt has any cluster to move, or to check again.
func (d *decider) moves(a *Attempt) bool {
	return slices.ContainsFunc(d.Members, func(record *v1.WorkloadCluster) bool {
		move := rollout.ChannelMove(record, a.To, &a.Channel)
		return move.Changes || move.Recheck
	})
}

// toCurrent returns what catching up would do with a record.
func (d *decider) toCurrent(record *v1.WorkloadCluster) rollout.Move {
	if d.Current == nil {
		return rollout.Move{}
	}
	key := moveKey{record, d.Current.Name}
	if _, known := d.catchUps[key]; !known {
		catchUp := &v1.RolloutChannel{CatchUp: true, Tried: d.Tried, Downgrade: d.allowsDowngrade()}
		d.catchUps[key] = rollout.ChannelMove(record, d.Current.Versions, catchUp)
	}
	return d.catchUps[key]
}

func (d *decider) isBehind(record *v1.WorkloadCluster) bool {
	move := d.toCurrent(record)
	return move.Changes || move.TooFar
}

// RolloutSpec returns the spec of an attempt's Rollout.
func RolloutSpec(channel *v1.ChannelSpec, a *Attempt) v1.RolloutSpec {
	strategy := &channel.Strategy
	return v1.RolloutSpec{
		To: a.To, Stages: a.Stages, Channel: &a.Channel, Paused: channel.Paused,
		MaxFailures: strategy.MaxFailures, OnFailure: strategy.OnFailure, Timeout: strategy.Timeout, Windows: strategy.Windows,
		Checks: strategy.Checks, IncludeUnhealthy: strategy.IncludeUnhealthy, Notify: strategy.Notify,
	}
}
