package driver

import (
	"cmp"
	"context"
	"maps"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/pkg/object"
)

// RollbackPlan is what Rollback would do.
type RollbackPlan struct {
	// Fields are those whose effective value changes.
	Fields []FieldChange `json:"fields"`
	// ReadySince is when the cluster was first ready with what it goes back to. It is zero if an earlier
	// rollback is continued or cancelled.
	ReadySince time.Time `json:"readySince,omitzero"`
	// Plan has the changes to the machines and inside the cluster.
	*Plan

	// record is the one that was read, with the new spec.assigned.
	record *v1.WorkloadCluster
}

// PlanRollback plans a return to the last platform and template, with their values and variables, with which a cluster was
// ready and that differ from its current ones. The Kubernetes version, pools and Secrets stay. If the cluster is not ready
// with an earlier rollback, the plan continues that one. It writes nothing.
func (d *Driver) PlanRollback(ctx context.Context, key Key) (*RollbackPlan, error) {
	record, past, err := d.readHistory(ctx, key)
	if err != nil {
		return nil, err
	}
	if record.Spec.RolledBack() && !record.IsReady() {
		plan, err := d.planAssignment(ctx, record, record.Spec.Assigned)
		if err == nil {
			plan.Warnings = append(plan.Warnings, "the cluster is not ready with an earlier rollback, so this continues that one; --cancel ends it")
		}
		return plan, err
	}
	target := past.RollbackTarget(&record.Effective().Spec)
	switch {
	case target == nil:
		return nil, problem.New(`%s has not been ready with other versions or values since its history began; `+
			`"slipway history %s" shows that`, key, key.Name)
	case (target.Platform == nil) != (record.Spec.Target().Platform == nil):
		return nil, problem.New("spec.platform was added to or removed from %s, which a rollback cannot undo; edit the record", key)
	}
	plan, err := d.planAssignment(ctx, record, assignmentFor(record, target))
	if err != nil {
		return nil, err
	}
	plan.ReadySince = target.Since
	if target == past.Previous && !record.IsReady() {
		plan.Warnings = append(plan.Warnings, "the cluster has been ready with its current versions and values, so the cause may lie elsewhere")
	}
	return plan, nil
}

// PlanRollbackCancel plans a return from a rollback to what the record and rollouts say. It writes nothing.
func (d *Driver) PlanRollbackCancel(ctx context.Context, key Key) (*RollbackPlan, error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if !record.Spec.RolledBack() {
		return nil, problem.New("no rollback overrides the record of %s, so there is none to cancel", key)
	}
	next, from := record.Spec.Assigned.DeepCopy(), record.Spec.RolledBackFrom()
	next.To.Platform, next.To.Template = cmp.Or(from.Platform, next.To.Platform), cmp.Or(from.Template, next.To.Template)
	if from.Values != nil {
		next.To.Values = v1.MergeValues(from.Values)
	}
	next.Rollback, next.Manual, next.Platform, next.Template = false, nil, nil, nil
	return d.planAssignment(ctx, record, next)
}

// assignmentFor returns the spec.assigned that gives a record an earlier configuration. It keeps the rest of what rollouts assigned.
func assignmentFor(record *v1.WorkloadCluster, target *history.Config) *v1.Assignment {
	spec := &record.Spec
	next, written, current, from := cmp.Or(spec.Assigned.DeepCopy(), &v1.Assignment{}), spec.Written(), spec.Target(), spec.RolledBackFrom()
	if target.Platform != nil && *target.Platform != *current.Platform {
		next.To.Platform, next.Overrides.Platform = target.Platform, written.Platform
		from.Platform = replaced(cmp.Or(from.Platform, current.Platform), target.Platform)
	}
	if target.Template != nil && *target.Template != *current.Template {
		next.To.Template, next.Overrides.Template = target.Template, written.Template
		from.Template = replaced(cmp.Or(from.Template, current.Template), target.Template)
	}
	// The values that a rollout has set over the record's own are part of the earlier settings.
	if !v1.SameValues(target.SharedValues, current.Values) {
		next.To.Values, from.Values = target.SharedValues, cmp.Or(from.Values, current.Values, &apiextensionsv1.JSON{Raw: []byte("{}")})
	}
	next.Rollback, next.Manual, next.Platform, next.Template = true, &v1.ManualRollback{Time: metav1.Now(), From: from}, nil, nil
	withSettings := func(settings v1.PlatformSettings) *history.Config {
		return &history.Config{Platform: target.Platform, Settings: settings}
	}
	if !withSettings(target.Settings).Same(withSettings(history.ConfigOf(spec).Settings)) {
		next.Platform = &v1.AssignedPlatform{To: target.Settings, Overrides: spec.PlatformDigest()}
	}
	if !maps.Equal(spec.Variables, target.Variables) {
		next.Template = &v1.AssignedTemplate{Variables: target.Variables, Overrides: spec.TemplateDigest()}
	}
	return next
}

// replaced returns the version that the first of a series of rollbacks replaced, or nil if the last has returned to it.
func replaced(original, target *v1.VersionedRef) *v1.VersionedRef {
	if *original == *target {
		return nil
	}
	return original
}

func (d *Driver) planAssignment(ctx context.Context, record *v1.WorkloadCluster, assigned *v1.Assignment) (*RollbackPlan, error) {
	key := Key{Namespace: record.Namespace, Name: record.Name}
	if record.DeletionTimestamp != nil {
		return nil, problem.New("%s is being deleted", key)
	}
	next := record.DeepCopy()
	next.Spec.Assigned = assigned
	inner, err := d.engine.Plan(d.withLog(ctx, "cluster", key), next, cluster.Sources{})
	if err != nil {
		return nil, err
	}
	fields := history.ConfigOf(&record.Effective().Spec).Diff(history.ConfigOf(&next.Effective().Spec))
	plan := &RollbackPlan{Fields: fieldChanges(fields), Plan: newPlan(inner), record: next}
	plan.Record = object.Change{Ref: cluster.RecordRef(key), Action: object.Update, Note: "in spec.assigned"}
	return plan, plan.Err()
}

// Rollback carries out a plan, and works until the cluster is ready. It stores the plan in spec.assigned, so applying the
// record's file again does not undo it. If the spec has changed since the plan was made, the error satisfies
// apierrors.IsConflict.
func (d *Driver) Rollback(ctx context.Context, plan *RollbackPlan, options RunOptions) (*v1.WorkloadCluster, error) {
	if plan == nil || plan.record == nil {
		return nil, problem.New("Rollback needs the result of PlanRollback or PlanRollbackCancel")
	}
	record := plan.record
	key := Key{Namespace: record.Namespace, Name: record.Name}
	ctx = d.withLog(ctx, "cluster", key)
	stored, err := d.patch(ctx, cluster.RecordRef(key), nil,
		operation{"test", "/metadata/uid", record.UID}, operation{"test", "/metadata/generation", record.Generation},
		operation{"add", "/spec/assigned", record.Spec.Assigned})
	if err != nil {
		if live, readErr := d.admin.Find(ctx, cluster.RecordRef(key)); readErr == nil {
			err = cmp.Or(mustBeUneditedSince(record)(live), err)
		}
		return nil, err
	}
	engineOptions := options.forEngine()
	engineOptions.Author = history.Author{User: d.admin.Username(ctx), Span: history.Span{From: record.Generation, To: stored.GetGeneration()}}
	return d.engine.Converge(ctx, key, engineOptions)
}
