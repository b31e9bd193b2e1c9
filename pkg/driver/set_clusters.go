package driver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func (p *setPlanner) planClusters(ctx context.Context, records []plannedRecord) []ClusterPlan {
	return eachCluster(p, len(records), func(i int) *ClusterPlan {
		r := records[i]
		plan, err := p.planCluster(ctx, r)
		if p.fail(recordRef(r.next), err) {
			return nil
		}
		if overridden := r.next.Spec.Overridden(); overridden != "" {
			plan.Warnings = append(plan.Warnings, overridden)
		}
		return plan
	})
}

// planCluster plans one record against its cluster.
func (p *setPlanner) planCluster(ctx context.Context, r plannedRecord) (*ClusterPlan, error) {
	plan := &ClusterPlan{Namespace: r.next.Namespace, Name: r.next.Name, Changed: r.change.Writes(), Plan: Plan{Record: r.change}}
	ctx = p.planned.withLog(ctx, "cluster", plan.Key())
	joined, err := p.planned.engine.WithAssignment(ctx, r.next)
	if err != nil {
		return plan, p.unlessChannelIsComing(plan, r.next, err)
	}
	r.next = joined
	target := joined.Spec.Target()
	var sources cluster.Sources
	if target.Platform != nil {
		sources.Charts = p.set.Charts[target.Platform.ObjectName()]
	}
	sources.Untrusted, plan.Unchecked, err = p.limitToCaller(ctx, r, sources)
	if err != nil || plan.Unchecked != "" {
		return plan, err
	}
	for _, reference := range secretReferences(&joined.Spec) {
		if p.absent[Key{Namespace: joined.Namespace, Name: reference.name}] {
			plan.Unchecked = fmt.Sprintf("it uses Secret %s, which is not stored yet, and whose content is unknown", reference.name)
			return plan, nil
		}
	}
	inner, err := p.planned.engine.Plan(ctx, joined, sources)
	if err != nil {
		return nil, err
	}
	plan.Plan = *newPlan(inner)
	plan.Record, plan.Compared = r.change, sources.Untrusted != nil && (inner.Unchecked == nil || len(inner.Steps) > 0)
	plan.Changed = plan.Plan.Changed()
	if inner.Unchecked != nil {
		plan.Unchecked = inner.Unchecked.Error()
	}
	for _, ref := range catalogRefs(target) {
		if refusal := p.unpublished[ref]; refusal != nil {
			plan.Refusals = append(plan.Refusals, refusal.Error())
		}
	}
	plan.NoRollback, err = p.whyNoRollback(ctx, r, target)
	return plan, err
}

// unlessChannelIsComing leaves a record unchecked, and not refused, if the set gives its channel a first revision only later.
func (p *setPlanner) unlessChannelIsComing(plan *ClusterPlan, record *v1.WorkloadCluster, err error) error {
	key := record.ChannelKey()
	if slices.ContainsFunc(p.set.Channels, func(c *v1.Channel) bool {
		return c.Namespace == key.Namespace && c.Name == key.Name && c.Spec.Follows != nil
	}) && !p.hasRevision[key] {
		plan.Unchecked = fmt.Sprintf("it waits for channel %s to take its first revision", key)
		return nil
	}
	return err
}

func catalogRefs(v v1.Versions) (refs []object.Ref) {
	if v.Template != nil {
		refs = append(refs, object.NewRef(gvr.ClusterTemplate, "", v.Template.ObjectName()))
	}
	if v.Platform != nil {
		refs = append(refs, object.NewRef(gvr.Platform, "", v.Platform.ObjectName()))
	}
	return refs
}

// whyNoRollback returns "" if the cluster could go back from the target to what it runs.
func (p *setPlanner) whyNoRollback(ctx context.Context, r plannedRecord, target v1.Versions) (string, error) {
	if r.stored == nil {
		return "", nil
	}
	running := r.stored.Status.Running
	if from, to := rollout.Kubernetes(running.KubernetesVersion), rollout.Kubernetes(target.KubernetesVersion); from != nil && to != nil && from.LessThan(to) {
		return fmt.Sprintf("Kubernetes cannot be downgraded from v%s to v%s", to, from), nil
	}
	if running.Platform == nil || target.Platform == nil || *running.Platform == *target.Platform {
		return "", nil
	}
	former, err := p.runningPlatform(ctx, r.stored)
	if err != nil {
		return "", err
	}
	next, err := rollout.Published(ctx, p.planned.admin, v1.Versions{Platform: target.Platform})
	if err != nil {
		return "", err
	}
	if why := workload.CanRollBack(next, former); why != nil {
		return why.Error(), nil
	}
	return "", nil
}

// runningPlatform returns the platform that a stored record's cluster runs, as it is published. Either may be nil.
func (p *setPlanner) runningPlatform(ctx context.Context, stored *v1.WorkloadCluster) (*platform.Platform, error) {
	if stored == nil || stored.Status.Running.Platform == nil {
		return nil, nil
	}
	ref := stored.Status.Running.Platform
	load, _ := p.running.LoadOrStore(*ref, sync.OnceValues(func() (*platform.Platform, error) {
		return rollout.Published(ctx, p.stored.admin, v1.Versions{Platform: ref})
	}))
	return load.(func() (*platform.Platform, error))()
}
