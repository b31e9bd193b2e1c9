package driver

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/channel"
	"slipway.dev/slipway/internal/reconcile/gate"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// rolloutStart is a rollout that the set would start, by a Channel or a Rollout.
type rolloutStart struct {
	source   object.Ref
	rollout  *v1.Rollout
	after    string
	warnings []string
}

// decideChannels works out what the set's channels would do, and then the channels that follow them.
func (p *setPlanner) decideChannels(ctx context.Context, inSet []*v1.Channel) (starts []rolloutStart) {
	if len(inSet) == 0 {
		return nil
	}
	others, err := p.otherChannels(ctx, inSet)
	p.fail(object.Ref{}, err)
	next := map[Key]*v1.Revision{}
	for _, c := range channel.FollowedFirst(slices.Concat(inSet, others)) {
		key, ref := Key{Namespace: c.Namespace, Name: c.Name}, object.NewRef(gvr.Channel, c.Namespace, c.Name)
		if slices.Contains(inSet, c) {
			plan, err := channel.NewPlan(ctx, p.planned.admin, c, nil)
			if p.fail(ref, err) {
				continue
			}
			c.Status, next[key], p.hasRevision[key] = plan.Status, plan.Next, plan.Status.Current != nil
			p.fail(ref, p.assumeTyped(gvr.Channel, c))
			starts = append(starts, p.startOf(c, plan, "")...)
		}
		followed := channel.Followed(c)
		if next[followed] == nil {
			continue
		}
		plan, err := channel.NewPlan(ctx, p.planned.admin, c, next[followed])
		if p.fail(ref, err) {
			continue
		}
		after := fmt.Sprintf("channel %s has run it well for %s", followed, c.Spec.Follows.After.Duration)
		if c.Spec.Follows.Approval {
			after += ", and someone approves it"
		}
		next[key], starts = plan.Next, append(starts, p.startOf(c, plan, after)...)
	}
	return starts
}

// otherChannels returns the stored channels that are not in the set, that follow another, and that the caller may plan.
func (p *setPlanner) otherChannels(ctx context.Context, inSet []*v1.Channel) (others []*v1.Channel, _ error) {
	all, err := p.stored.admin.List(ctx, gvr.Channel, "", "")
	if apierrors.IsForbidden(err) {
		p.plan.Warnings = append(p.plan.Warnings, "you may not list all channels, so those that follow these are not planned")
		return nil, nil
	}
	for _, o := range all {
		c := &v1.Channel{}
		if err := object.Into(o, c); err != nil {
			return nil, err
		}
		if c.Spec.Follows == nil || slices.ContainsFunc(inSet, func(own *v1.Channel) bool { return own.UID == c.UID }) {
			continue
		}
		if why, err := p.whyForbidden(ctx, object.RefOf(o)); err != nil {
			return nil, err
		} else if why == "" {
			others = append(others, c)
		}
	}
	return others, err
}

// startOf returns the rollout in a channel's plan, if it has one, and reports what keeps the channel from starting one.
func (p *setPlanner) startOf(c *v1.Channel, plan *channel.Plan, after string) []rolloutStart {
	ref := object.NewRef(gvr.Channel, c.Namespace, c.Name)
	switch status := plan.Status; {
	case plan.Rollout != nil:
	case status.Phase == v1.RolloutBlocked:
		p.fail(ref, problem.New("%s", status.Message))
		return nil
	case after == "" && (status.Rollout != "" || status.Phase.Finished() && status.Phase != v1.RolloutSucceeded):
		p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf("%s is %s: %s", ref, status.Phase, status.Message))
		return nil
	default:
		return nil
	}
	start := rolloutStart{source: ref, rollout: plan.Rollout, after: after}
	if c.Spec.Paused {
		start.warnings = append(start.warnings, "the channel is paused, so this waits until it is resumed")
	}
	if plan.Supersedes != "" {
		start.warnings = append(start.warnings, "it supersedes rollout "+plan.Supersedes+", which is under way")
	}
	if !plan.Final {
		start.warnings = append(start.warnings, "further rollouts then go on to "+plan.Next.Versions.Describe()+", and are not planned")
	}
	return []rolloutStart{start}
}

// planRollout adds a rollout's stages, and the plan of each cluster that it moves.
func (p *setPlanner) planRollout(ctx context.Context, start rolloutStart) {
	r := start.rollout
	gates := &gate.Evaluator{Admin: p.preflight.admin, Namespace: r.Namespace}
	if p.caller == nil {
		gates.Connect = p.planned.Connect
	}
	inner, err := rollout.NewPlan(ctx, r, gates)
	if p.fail(start.source, err) {
		return
	}
	planned := SetRollout{Object: start.source, To: r.Spec.To, After: start.after, RolloutPlan: *newRolloutPlan(inner)}
	planned.Warnings = append(start.warnings, planned.Warnings...)
	moved := slices.DeleteFunc(slices.Clone(planned.Clusters), func(c PlannedCluster) bool { return !c.Changed || len(planned.Blockers) > 0 })
	planned.Changes = eachCluster(p, len(moved), func(i int) *ClusterPlan {
		plan, err := p.planMove(ctx, r, moved[i])
		if err != nil {
			p.fail(start.source, fmt.Errorf("moving %s: %w", moved[i].Key(), err))
			return nil
		}
		return plan
	})
	p.plan.Rollouts = append(p.plan.Rollouts, planned)
}

func (p *setPlanner) planMove(ctx context.Context, r *v1.Rollout, c PlannedCluster) (*ClusterPlan, error) {
	next, err := p.planned.engine.Get(ctx, c.Key())
	if err != nil {
		return nil, err
	}
	stored, err := p.stored.engine.Get(ctx, c.Key())
	if object.IgnoreAbsent(err) != nil {
		return nil, err
	}
	plan, err := p.planCluster(ctx, plannedRecord{
		stored: stored, next: c.assign(next, r), change: object.Change{Ref: recordRef(next), Action: object.Unchanged},
	})
	if err == nil && c.NoRollback != "" {
		plan.NoRollback = c.NoRollback
	}
	return plan, err
}
