package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/object"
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
func NewPlan(ctx context.Context, admin *object.Client, rollout *v1.Rollout, connect Connect) (*Plan, error) {
	if err := Validate(rollout); err != nil {
		return nil, err
	}
	// The other rollouts are read before the records, so that createState notices any that starts in between.
	plan := &Plan{Deferred: map[Key]string{}}
	others, err := readOtherRollouts(ctx, admin, keyOf(rollout))
	if apierrors.IsForbidden(err) {
		plan.Warnings = append(plan.Warnings, "you may not read other rollouts' state, so whether one holds these clusters is not checked")
	} else if err != nil {
		return nil, err
	}
	selector, _ := metav1.LabelSelectorAsSelector(&rollout.Spec.Selector) // Validate has checked it.
	records, err := cluster.List(ctx, admin, scope(keyOf(rollout)), selector.String())
	if err != nil {
		return nil, err
	}
	records = slices.DeleteFunc(records, func(r v1.WorkloadCluster) bool { return r.DeletionTimestamp != nil })
	if len(records) == 0 {
		plan.Blockers = append(plan.Blockers, noMatchMessage(keyOf(rollout), selector.String()))
		return plan, nil
	}
	candidates, clusters := make([]candidate, len(records)), make([]Cluster, len(records))
	for i := range records {
		candidates[i] = plan.addCandidate(rollout, &records[i])
		clusters[i] = candidates[i].Cluster
	}
	plan.sequence, plan.Conflict = others.nextSequence(), others.conflictWith(clusters)
	if plan.Conflict == nil {
		checks := &preflight{admin: admin, rollout: rollout, catalog: newCatalog(admin)}
		plan.Blockers, err = checks.findBlockers(ctx, records, candidates)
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
		compiled, _ := compile(&rollout.Spec, time.Now()) // Validate has checked it.
		plan.tryChecks(ctx, connect, compiled.checks)
	}
	return plan, nil
}

// addCandidate returns a record's candidate, and adds it to Deferred if it would have to wait.
func (p *Plan) addCandidate(rollout *v1.Rollout, record *v1.WorkloadCluster) candidate {
	from := only(record.Spec.Target(), rollout.Spec.To)
	c := candidate{labels: record.Labels, Cluster: Cluster{
		Namespace: record.Namespace, Name: record.Name, ID: record.Annotations[v1.IDAnnotation],
		From: from, To: only(rollout.Spec.To, from), RolledBackAt: rolledBackAt(record),
	}}
	seen := observe(keyOf(rollout), &c.Cluster, record)
	c.notReadyAtTarget = !c.Changes() && !seen.readyAt(c.To)
	reason := seen.deferReason(rollout.Spec.IncludeUnhealthy)
	c.available = reason == ""
	if !c.available {
		p.Deferred[c.Key()] = truncate(reason)
	}
	return c
}

// scope returns the namespace whose records a rollout may move, or "" for all.
func scope(rollout Key) string {
	if rollout.Namespace == v1.SystemNamespace {
		return metav1.NamespaceAll
	}
	return rollout.Namespace
}

func keyOf(o metav1.Object) Key { return Key{Namespace: o.GetNamespace(), Name: o.GetName()} }

func noMatchMessage(rollout Key, selector string) string {
	where := "any namespace"
	if scope(rollout) != metav1.NamespaceAll {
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
