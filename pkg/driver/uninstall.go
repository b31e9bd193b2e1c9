package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/setup"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// CheckUninstall returns what must be done before Uninstall, or else the records that it would delete.
func (d *Driver) CheckUninstall(ctx context.Context) ([]v1.WorkloadCluster, error) {
	if err := d.pingAdmin(ctx); err != nil {
		return nil, err
	}
	problems := []error{setup.CheckRemove(ctx, d.admin)}
	all, err := records.List(ctx, d.admin, "", "")
	begun, begunErr := cluster.IsUninstalling(ctx, d.admin)
	rollouts, rolloutsErr := d.admin.List(ctx, gvr.Rollout, "", "")
	problems = append(problems, object.IgnoreAbsent(err), object.IgnoreAbsent(begunErr), object.IgnoreAbsent(rolloutsErr))
	for _, record := range all {
		if record.DeletionTimestamp != nil && !begun {
			problems = append(problems, problem.New(`%s is being deleted; finish that with "slipway delete"`, recordRef(&record)))
		}
	}
	for _, o := range rollouts {
		var r v1.Rollout
		if object.Into(o, &r) == nil && !r.Status.Phase.Finished() && len(r.Status.Stages) > 0 && !begun {
			problems = append(problems, problem.New(`%s is under way; let it end, or run "slipway rollout abort"`, object.RefOf(o)))
		}
	}
	return all, errors.Join(problems...)
}

// Uninstall removes Slipway from the admin cluster: the operator that "slipway init" installed, every object of its kinds,
// and its state. It contacts no workload cluster, and leaves Cluster API's objects and the registrations. It returns the
// objects for whose sake Slipway's namespace stays. It can be run again after an interruption.
func (d *Driver) Uninstall(ctx context.Context) (kept []object.Ref, _ error) {
	ctx = logging.NewContext(ctx, d.logger)
	if _, err := d.CheckUninstall(ctx); err != nil {
		return nil, err
	}
	if err := setup.StopOperator(ctx, d.admin); err != nil {
		return nil, err
	}
	// A record that goes with its CRD is orphaned, whatever its deletion policy.
	if err := setup.DeleteRecordCRD(ctx, d.admin); err != nil {
		return nil, err
	}
	if err := d.releaseRecords(ctx); err != nil {
		return nil, err
	}
	return setup.Remove(ctx, d.admin)
}

// releaseRecords waits until the API server has begun to delete every record, and finishes that.
func (d *Driver) releaseRecords(ctx context.Context) error {
	all, err := d.admin.List(ctx, gvr.WorkloadCluster, "", "")
	if err != nil {
		return object.IgnoreAbsent(err)
	}
	failures := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(16)
	for i, o := range all {
		if !slices.Contains(o.GetFinalizers(), v1.Finalizer) {
			continue
		}
		group.Go(func() error {
			err := d.admin.Wait(ctx, object.RefOf(o), func(live *unstructured.Unstructured) (bool, string, error) {
				return live == nil || live.GetDeletionTimestamp() != nil, "its deletion has not begun", nil
			})
			if err == nil {
				_, err = d.Converge(ctx, Key{Namespace: o.GetNamespace(), Name: o.GetName()}, RunOptions{})
			}
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", object.RefOf(o), err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}
