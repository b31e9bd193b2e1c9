package rollout

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/gate"
	"slipway.dev/slipway/internal/reconcile/notify"
	"slipway.dev/slipway/internal/reconcile/records"
)

// Plan is what a rollout would do if it started now.
type Plan struct {
	Stages []Stage
	// Clusters are in the order in which they would start.
	Clusters []Cluster
	// Deferred holds the reason for each cluster that would have to wait.
	Deferred map[Key]string
	// Conflict is set if another rollout must finish first. The preflight checks are then skipped.
	Conflict *Conflict
	// Blockers must all be fixed before any cluster changes. Warnings say what could not be checked.
	Blockers, Warnings []string

	sequence int64
}

// BlockersError returns the blockers as one error for invalid input, or nil if there are none.
func BlockersError(blockers []string) error {
	var problems []error
	for _, blocker := range blockers {
		problems = append(problems, problem.New("%s", blocker))
	}
	return errors.Join(problems...)
}

// NewPlan works out a rollout's clusters and stages, and checks that each cluster can take the new versions. It writes
// nothing. An invalid spec is an error, and a problem with the fleet is in Blockers.
func NewPlan(ctx context.Context, rollout *v1.Rollout, gates *gate.Evaluator) (*Plan, error) {
	return newPlan(ctx, rollout, gates, &State{})
}

func newPlan(ctx context.Context, rollout *v1.Rollout, gates *gate.Evaluator, earlier *State) (*Plan, error) {
	admin := gates.Admin
	if err := Validate(rollout); err != nil {
		return nil, err
	}
	// The other rollouts are read before the records, so that createState notices any that starts in between.
	plan := &Plan{Deferred: map[Key]string{}}
	others, err := readOtherRollouts(ctx, admin, keyOf(rollout), math.MaxInt64)
	if apierrors.IsForbidden(err) {
		plan.Warnings = append(plan.Warnings, "you may not read other rollouts' state, so whether one holds these clusters is not checked")
	} else if err != nil {
		return nil, err
	}
	selector, _ := metav1.LabelSelectorAsSelector(&rollout.Spec.Selector) // Validate has checked it.
	selected, err := records.ListLean(ctx, admin, Scope(keyOf(rollout)), selector.String())
	if err != nil {
		return nil, err
	}
	selected = plan.keepMovable(rollout, selected)
	if len(selected) == 0 {
		plan.Blockers = append(plan.Blockers, noMatchMessage(rollout, selector.String()))
		return plan, nil
	}
	moved := map[Key]*Cluster{}
	for i := range earlier.Clusters {
		if c := &earlier.Clusters[i]; (c.Order > 0 || c.Recheck) && c.State != v1.MoveSkipped {
			moved[c.Key()] = c
		}
	}
	candidates, clusters := make([]candidate, len(selected)), make([]Cluster, len(selected))
	for i, record := range selected {
		candidates[i] = plan.addCandidate(rollout, record, moved[keyOf(record)])
		clusters[i] = candidates[i].Cluster
	}
	plan.sequence, plan.Conflict = others.nextSequence(), others.conflictWith(clusters)
	if plan.Conflict == nil {
		checks := &preflight{admin: admin, rollout: rollout, catalog: newCatalog(admin)}
		plan.Blockers, err = checks.findBlockers(ctx, selected, candidates)
		if err != nil {
			return nil, err
		}
		plan.Warnings = append(plan.Warnings, checks.warnings...)
	}
	plan.Stages, plan.Clusters, err = assignStages(stagesOf(&rollout.Spec), candidates)
	for _, each := range flatten(err) {
		plan.Blockers = append(plan.Blockers, each.Error())
	}
	if plan.Conflict == nil && len(plan.Blockers) == 0 {
		compiled, _ := compile("spec", &rollout.Spec, time.Now()) // Validate has checked it.
		plan.tryChecks(ctx, gates, compiled.gates)
	}
	for _, each := range flatten(notify.Check(ctx, admin, rollout.Namespace, rollout.Spec.Notify)) {
		if problem.Is(each) {
			plan.Warnings = append(plan.Warnings, each.Error())
		}
	}
	return plan, nil
}

// keepMovable drops the records that are being deleted, and those that are not this rollout's to move: a channel's records
// are moved only by that channel.
func (p *Plan) keepMovable(rollout *v1.Rollout, selected []*v1.WorkloadCluster) []*v1.WorkloadCluster {
	var followers []Key
	selected = slices.DeleteFunc(selected, func(r *v1.WorkloadCluster) bool {
		if channel := rollout.Spec.Channel; channel != nil {
			return r.ChannelKey() != Key{Namespace: rollout.Namespace, Name: channel.Name} ||
				ChannelMove(r, rollout.Spec.To, channel).To == v1.Versions{}
		}
		if r.Spec.Channel != nil {
			followers = append(followers, keyOf(r))
		}
		return r.DeletionTimestamp != nil || r.Spec.Channel != nil
	})
	if len(followers) > 0 {
		p.Warnings = append(p.Warnings, "records that follow a channel are left out, so edit their channel: "+ListKeys(followers))
	}
	return selected
}

// addCandidate returns a record's candidate, and adds it to Deferred if it would have to wait. earlier is the cluster's part
// in the attempt that is retried, if that moved it.
func (p *Plan) addCandidate(rollout *v1.Rollout, record *v1.WorkloadCluster, earlier *Cluster) candidate {
	target, channel := record.Spec.Target(), rollout.Spec.Channel
	c := candidate{labels: record.Labels, Cluster: Cluster{
		Namespace: record.Namespace, Name: record.Name, ID: record.Annotations[v1.IDAnnotation], RolledBackAt: rolledBackAt(record),
	}}
	if channel != nil {
		move := ChannelMove(record, rollout.Spec.To, channel)
		c.Channel, c.To, c.Back, c.Recheck, c.Downgrade = channel.Name, move.To, move.back, move.Recheck, move.downgrade
	} else if c.To = only(rollout.Spec.To, only(target, rollout.Spec.To)); c.To.Values != nil {
		values, _ := record.Spec.OverrideValues(v1.MergeValues(target.Values, c.To.Values))
		c.To.Values = orEmpty(values)
	}
	c.From = only(target, c.To)
	if earlier != nil && !c.Changes() {
		c.Back, c.Recheck = earlier.back(), true
	}
	seen := observe(keyOf(rollout), &c.Cluster, record)
	c.notReadyAtTarget = !c.Changes() && !seen.readyAt(c.To) && (channel == nil || !channel.CatchUp)
	reason := seen.deferReason(rollout.Spec.IncludeUnhealthy)
	c.available = reason == ""
	if !c.available {
		p.Deferred[c.Key()] = truncate(reason)
	}
	return c
}

// tryChecks evaluates the rollout's checks on the first cluster that would move. A check that can never hold is a blocker.
// One that does not hold yet is a warning, because the move may be what makes it hold.
func (p *Plan) tryChecks(ctx context.Context, evaluator *gate.Evaluator, gates []gate.Gate) {
	first := slices.IndexFunc(p.Clusters, func(c Cluster) bool { return c.Stage != NoStage && p.Deferred[c.Key()] == "" })
	if first < 0 || len(gates) == 0 {
		return
	}
	if evaluator.Connect == nil {
		p.Warnings = append(p.Warnings, "the checks were not tried, since they would read the cluster with the operator's rights")
		return
	}
	c := &p.Clusters[first]
	for _, g := range gates {
		switch never, notYet, err := evaluator.Try(ctx, g, c.Key(), c.To.Platform != nil); {
		case err != nil:
			p.Warnings = append(p.Warnings, fmt.Sprintf("the checks were not tried on %s: %v", c.Key(), err))
			return
		case never != "":
			p.Blockers = append(p.Blockers, fmt.Sprintf("%s in %s cannot hold: %s", g, c.Key(), never))
		case notYet != "":
			p.Warnings = append(p.Warnings, fmt.Sprintf("%s in %s does not hold before the move: %s", g, c.Key(), notYet))
		}
	}
}

// Scope returns the namespace whose records a rollout or a channel may move, or "" for all.
func Scope(rollout Key) string {
	if rollout.Namespace == v1.SystemNamespace {
		return metav1.NamespaceAll
	}
	return rollout.Namespace
}

func keyOf(o metav1.Object) Key { return Key{Namespace: o.GetNamespace(), Name: o.GetName()} }

func noMatchMessage(rollout *v1.Rollout, selector string) string {
	if rollout.Spec.Channel != nil {
		return "none of the channel's clusters takes these versions"
	}
	where := "any namespace"
	if Scope(keyOf(rollout)) != metav1.NamespaceAll {
		where = fmt.Sprintf("namespace %s; only a rollout in %s reaches other namespaces", rollout.Namespace, v1.SystemNamespace)
	}
	return fmt.Sprintf("spec.selector: %q matches no cluster in %s", selector, where)
}

// flatten undoes errors.Join.
func flatten(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			all = append(all, flatten(each)...)
		}
		return all
	}
	if err != nil {
		return []error{err}
	}
	return nil
}
