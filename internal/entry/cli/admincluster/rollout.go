package admincluster

import (
	"context"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// PatchRollout stores the fields of r.Spec that differ from before, and updates r from the result. The other fields keep
// their field manager, which is whoever applies the rollout's file.
func (c *Connection) PatchRollout(ctx context.Context, r *v1.Rollout, before *v1.RolloutSpec) error {
	metadata, spec := map[string]any{"uid": r.UID}, map[string]any{}
	if r.Spec.Paused != before.Paused {
		spec["paused"] = r.Spec.Paused
	}
	if r.Spec.Abort != before.Abort {
		spec["abort"] = r.Spec.Abort
	}
	if r.Spec.Retries != before.Retries {
		spec["retries"] = r.Spec.Retries
	}
	if len(r.Spec.Approved) != len(before.Approved) {
		spec["approved"], metadata["resourceVersion"] = r.Spec.Approved, r.ResourceVersion
		if user := c.Client.Username(ctx); user != "" {
			spec["approvedBy"] = map[string]string{r.Spec.Approved[len(r.Spec.Approved)-1]: user}
		}
	}
	stored, err := c.Client.Merge(ctx, object.NewRef(gvr.Rollout, r.Namespace, r.Name), map[string]any{"metadata": metadata, "spec": spec})
	if err != nil {
		return err
	}
	return object.Into(stored, r)
}
