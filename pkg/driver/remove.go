package driver

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/object"
)

// Remove deletes a record and destroys its cluster, unless the deletion policy is Orphan or Slipway did not create the
// cluster. It overrides the policy Protect, so ask the user first. A record that is already gone is no error.
//
// It fails, and keeps the machines and the record, if load balancers remain or cannot be checked for, or if volumes would
// be destroyed with the cluster. RunOptions.Allow gives the consents that let it go on.
func (d *Driver) Remove(ctx context.Context, key Key, options RunOptions) error {
	return d.remove(ctx, key, options, false)
}

// Orphan deletes a record and leaves its cluster running, whatever its deletion policy.
func (d *Driver) Orphan(ctx context.Context, key Key, options RunOptions) error {
	return d.remove(ctx, key, options, true)
}

// Leftovers returns a line for each thing that a record's removal left behind, such as a volume. Pass the record as it was
// read before the removal. It works after the record is gone, whichever process removed it.
func (d *Driver) Leftovers(ctx context.Context, record *v1.WorkloadCluster) ([]string, error) {
	return d.engine.Leftovers(ctx, record)
}

func (d *Driver) remove(ctx context.Context, key Key, options RunOptions, orphan bool) error {
	if err := d.checkAdmin(ctx); err != nil {
		return err
	}
	ctx = d.withLog(ctx, "cluster", key)
	ref := cluster.RecordRef(key)
	err := object.OnConflict(func() error {
		record, err := d.engine.Get(ctx, key)
		if err != nil {
			return err
		}
		version := record.ResourceVersion
		changes := map[string]any{}
		if orphan && record.Spec.DeletionPolicy != v1.DeletionOrphan {
			changes["deletionPolicy"] = v1.DeletionOrphan
		} else if record.Spec.DeletionPolicy == v1.DeletionProtect {
			changes["deletionPolicy"] = v1.DeletionDelete
		}
		for _, consent := range options.Allow {
			if !record.Spec.Allows(consent) {
				record.Spec.Allow = append(record.Spec.Allow, consent)
				changes["allow"] = record.Spec.Allow
			}
		}
		if len(changes) > 0 {
			patched, err := d.admin.Merge(ctx, ref, map[string]any{"metadata": map[string]any{"resourceVersion": version}, "spec": changes})
			if err != nil {
				return err
			}
			version = patched.GetResourceVersion()
		}
		if record.DeletionTimestamp != nil {
			return nil
		}
		// The precondition ensures that nobody has changed the deletion policy since.
		return d.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
			return r.Delete(ctx, key.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
		})
	})
	switch {
	case object.IsAbsent(err):
		return nil
	case err != nil:
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	_, err = d.Converge(ctx, key, options)
	return err
}
