package rollout

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const parallelWrites = 8

// assignAll writes spec.assigned in the given clusters' records. After an error it is unknown which were written, so the
// caller must read everything again.
func (l *loop) assignAll(ctx context.Context, indexes []int) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, i := range indexes {
		c, cached := &l.state.Clusters[i], &l.cache.clusters[i]
		logging.From(ctx).Debug("assigning versions", "cluster", c.Key(), "state", c.State)
		group.Go(func() error {
			if assign(ctx, l.client, c, cached) == nil {
				return nil
			}
			// The watched record may be out of date, so only a failure with the current one counts.
			err := object.OnConflict(func() error {
				if err := readAgain(ctx, l.client, c, cached); err != nil {
					return err
				}
				return assign(ctx, l.client, c, cached)
			})
			if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
				cached.writeError, cached.writeErrorIn = "its record could not be written: "+err.Error(), c.State
			} else if err != nil {
				return fmt.Errorf("moving %s: %w", c.Key(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

func recordRef(c *Cluster) object.Ref { return object.NewRef(gvr.WorkloadCluster, c.Namespace, c.Name) }

func readAgain(ctx context.Context, client *rolloutClient, c *Cluster, cached *cachedCluster) error {
	record := &v1.WorkloadCluster{}
	err := client.fenced.GetInto(ctx, recordRef(c), record)
	if object.IsAbsent(err) {
		cached.record = nil
	} else if err == nil {
		cached.setRecord(record)
	}
	return object.IgnoreAbsent(err)
}

// assign makes its write conditional on the cached record, so that it overrides no edit that it has not seen.
func assign(ctx context.Context, client *rolloutClient, c *Cluster, cached *cachedCluster) error {
	record := cached.record
	if seen := observe(client.key, c, record); seen.skipReason != "" || !seen.needsWrite(c) {
		return nil
	}
	moved := Assigned(record, client.key, c.destination(), c.State == v1.MoveReturning || c.Downgrade)
	assigned, err := runtime.DefaultUnstructuredConverter.ToUnstructured(moved.Spec.Assigned)
	if err != nil {
		return err
	}
	patch := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"assigned": assigned}}}
	patch.SetGroupVersionKind(gvr.WorkloadCluster)
	patch.SetName(c.Name)
	patch.SetUID(record.UID) // An apply would otherwise create a record that has been deleted.
	patch.SetResourceVersion(record.ResourceVersion)
	return client.fenced.Do(ctx, recordRef(c), func(ctx context.Context, records dynamic.ResourceInterface) error {
		stored, err := records.Apply(ctx, c.Name, patch, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		if err != nil {
			return err
		}
		written := &v1.WorkloadCluster{}
		if err := object.Into(stored, written); err != nil {
			return err
		}
		if !covers(observe(client.key, c, written).target, c.destination()) {
			return apierrors.NewBadRequest("the API server dropped or changed spec.assigned")
		}
		cached.setRecord(written)
		return nil
	})
}
