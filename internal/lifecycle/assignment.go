package lifecycle

import (
	"context"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
)

// lapseAssignment makes final the lapse of each assigned version that the record's author has since edited.
// Otherwise reverting that edit would bring the assignment back. If it changes the record, it returns errStale.
func (r *run) lapseAssignment(ctx context.Context) error {
	if r.record.Spec.Assigned == nil {
		return nil
	}
	overrides, lapsed := r.record.Spec.Assigned.Overrides, map[string]any{}
	if overrides.Platform != nil && !sameVersion(overrides.Platform, r.written.Platform) {
		lapsed["platform"] = nil
	}
	if overrides.Template != nil && !sameVersion(overrides.Template, r.written.Template) {
		lapsed["template"] = nil
	}
	if v := overrides.KubernetesVersion; v != "" && "v"+strings.TrimPrefix(v, "v") != r.written.KubernetesVersion {
		lapsed["kubernetesVersion"] = nil
	}
	if len(lapsed) == 0 {
		return nil
	}
	return object.OnConflict(func() error {
		live, _, err := reread(ctx, r.admin, r.record)
		if err != nil {
			return err
		}
		_, err = r.admin.Merge(ctx, object.RefOf(live), map[string]any{
			"metadata": map[string]any{"resourceVersion": live.GetResourceVersion()},
			"spec":     map[string]any{"assigned": map[string]any{"overrides": lapsed}},
		})
		if err != nil {
			return err
		}
		return errStale
	})
}

// rollingBack reports whether a rollout is taking the platform back, which needs no consent from the record.
func (r *run) rollingBack() bool {
	assigned := r.record.Spec.Assigned
	return assigned != nil && assigned.Rollback && r.record.Spec.Platform != nil &&
		sameVersion(assigned.To.Platform, &r.record.Spec.Platform.VersionedRef)
}

// mayDowngrade reports whether the platform may move to a lower version.
func (r *run) mayDowngrade() bool { return r.rollingBack() || r.record.Spec.Allows(v1.AllowDowngrade) }
