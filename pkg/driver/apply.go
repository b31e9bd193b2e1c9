package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/sops"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Apply checks a record, stores it in the admin cluster, and works until its cluster is ready. The sources are published
// once the checks have passed. If a check fails, nothing is written. If the work fails, Apply returns the record with its
// status as well as the error. With a step on hold, or a workload that is down and that no step waits for, the work can end
// with no error and a record that is not ready.
func (d *Driver) Apply(ctx context.Context, record *v1.WorkloadCluster, sources Sources, options RunOptions) (*v1.WorkloadCluster, error) {
	return d.apply(ctx, record, nil, sources, options)
}

// Create is Apply for a record that must not exist yet. If it does, the error satisfies apierrors.IsAlreadyExists.
func (d *Driver) Create(ctx context.Context, record *v1.WorkloadCluster, options RunOptions) (*v1.WorkloadCluster, error) {
	return d.apply(ctx, record, mustNotExist, Sources{}, options)
}

// Update is Apply for a record that must exist. If it does not, the error satisfies apierrors.IsNotFound.
//
// Pass the edited result of Get. If someone has changed the spec since then, Update writes nothing and the error satisfies
// apierrors.IsConflict. For a record with no UID, only changes made after the call began count.
func (d *Driver) Update(ctx context.Context, record *v1.WorkloadCluster, options RunOptions) (*v1.WorkloadCluster, error) {
	return d.apply(ctx, record, mustBeUneditedSince(record), Sources{}, options)
}

func (d *Driver) apply(
	ctx context.Context, record *v1.WorkloadCluster, check precondition, sources Sources, options RunOptions,
) (*v1.WorkloadCluster, error) {
	key := Key{Namespace: record.Namespace, Name: record.Name}
	ctx = d.withLog(ctx, "cluster", key)
	change, err := d.prepareRecord(ctx, record, check)
	if err != nil {
		return nil, err
	}
	engineOptions := options.forEngine()
	// The engine checks the record under its Lease too, so a check here is needed only if something is stored first.
	if change.changes() || sources.Template != nil || sources.Platform != nil {
		if !options.FollowOperator {
			engineOptions.Checked, err = d.engine.Check(ctx, change.record, sources.forEngine(), engineOptions)
		}
		if err := errors.Join(d.publishSources(ctx, sources, true), err); err != nil {
			return nil, err
		}
		if err := d.publishSources(ctx, sources, false); err != nil {
			return nil, err
		}
	}
	if change.changes() {
		if err := d.storeRecord(ctx, change); err != nil {
			return nil, err
		}
		// If only the metadata changes, a new generation is someone else's.
		if change.revokes || change.record.Generation > change.generations.From {
			engineOptions.Author = history.Author{User: d.admin.Username(ctx), Span: change.generations}
		}
	}
	switch {
	case options.StoreOnly, options.FollowOperator && options.NoWait:
		return d.Get(ctx, key)
	case options.FollowOperator:
		record, err = d.engine.Follow(ctx, key, engineOptions)
	default:
		record, err = d.engine.Converge(ctx, key, engineOptions)
	}
	if err == nil && (record == nil || record.DeletionTimestamp != nil) {
		return record, fmt.Errorf("someone deleted %s while it was being applied", cluster.RecordRef(key))
	}
	return record, err
}

// ApplyInput creates or updates a Secret or a ConfigMap in the admin cluster. It refuses one that SOPS has encrypted.
func (d *Driver) ApplyInput(ctx context.Context, manifest *unstructured.Unstructured) error {
	switch ref := object.RefOf(manifest); {
	case ref.GroupVersionKind() != gvr.Secret && ref.GroupVersionKind() != gvr.ConfigMap:
		return problem.New("%s is neither a Secret nor a ConfigMap", ref)
	case sops.InValue(manifest.Object):
		return problem.New("%s is encrypted with SOPS; decrypt it first", ref)
	}
	// The API server tracks no owner for a key that stringData has set, and so would never remove it.
	manifest = manifest.DeepCopy()
	if err := object.FoldStringData(manifest); err != nil {
		return err
	}
	_, err := d.serverSideApply(ctx, manifest)
	return err
}

// Converge reconciles a stored record: it works until the cluster matches the record, and starts again whenever the record
// changes. If the record is being deleted, Converge finishes the removal. It returns nil, nil if the record is gone.
func (d *Driver) Converge(ctx context.Context, key Key, options RunOptions) (*v1.WorkloadCluster, error) {
	return d.engine.Converge(d.withLog(ctx, "cluster", key), key, options.forEngine())
}

// Hold stops Slipway and Flux from changing one step of a cluster's bundle, until Unhold is called.
func (d *Driver) Hold(ctx context.Context, key Key, step, reason string) error {
	return d.HoldUntil(ctx, key, step, reason, time.Time{})
}

// HoldUntil is Hold for a hold that the first run after a time lifts. The zero time means never.
func (d *Driver) HoldUntil(ctx context.Context, key Key, step, reason string, until time.Time) error {
	hold := v1.Hold{Step: step, Reason: reason}
	if !until.IsZero() {
		hold.Until = &metav1.Time{Time: until}
	}
	switch {
	case step == "":
		return problem.New("name the step to hold")
	case hold.Expired(time.Now()):
		return problem.New("the hold would end at %s, which has passed; give a later time", until.Format(time.RFC3339))
	}
	record, err := d.Get(ctx, key)
	if err != nil {
		return err
	}
	return d.engine.Hold(d.withLog(ctx, "cluster", key), record, hold)
}

// Unhold ends a hold, and applies the step as the bundle defines it.
func (d *Driver) Unhold(ctx context.Context, key Key, step string) error {
	record, err := d.Get(ctx, key)
	if err != nil {
		return err
	}
	return d.engine.Unhold(d.withLog(ctx, "cluster", key), record, step)
}
