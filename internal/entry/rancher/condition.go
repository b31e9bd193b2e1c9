package rancher

import (
	"context"
	"maps"
	"strings"

	"github.com/rancher/kontainer-engine/types"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// maxConditionMessage is the limit that a record's other conditions have.
const maxConditionMessage = 8000

// reportFailure sets the RancherSynced condition after a failed Update, unless the failure came after the edit was
// stored. In that case the record's other conditions describe it.
func (a *adapter) reportFailure(ctx context.Context, info *types.ClusterInfo, given *types.DriverOptions, cause *failure) error {
	m, err := readMetadata(info)
	if err != nil || m.ClusterID == "" {
		m = metadata{ClusterID: given.GetStringOptions()["name"]}
	}
	s, err := a.open(m)
	if err != nil {
		return err
	}
	defer s.close()
	record, err := s.find(ctx)
	if err != nil || record == nil {
		return err
	}
	if r, err := readRequest(given); err == nil && r.isStoredIn(record) {
		return s.markSynced(ctx, record)
	}
	reason := v1.ReasonFailed
	if cause.Invalid {
		reason = v1.ReasonInvalid
	}
	message := "the last edit in Rancher was not applied; correct the cause, and save the cluster again: " + cause.Message
	if len(message) > maxConditionMessage {
		message = strings.ToValidUTF8(message[:maxConditionMessage], "") + "…"
	}
	return s.editConditions(ctx, record, func(conditions *[]metav1.Condition) bool {
		return meta.SetStatusCondition(conditions, metav1.Condition{
			Type: v1.ConditionRancherSynced, Status: metav1.ConditionFalse, Reason: reason, Message: message,
		})
	})
}

// isStoredIn reports whether the record was last written from the same options.
func (r *request) isStoredIn(record *v1.WorkloadCluster) bool {
	last, err := readLastApplied(record)
	return err == nil && r.checkEdit(record, last) == nil && maps.Equal(digests(r.record), last.Digests)
}

// markSynced removes the condition RancherSynced.
func (s *session) markSynced(ctx context.Context, record *v1.WorkloadCluster) error {
	return s.editConditions(ctx, record, func(conditions *[]metav1.Condition) bool {
		return meta.RemoveStatusCondition(conditions, v1.ConditionRancherSynced)
	})
}

// editConditions reads the record again, and writes its conditions if edit reports a change.
func (s *session) editConditions(ctx context.Context, record *v1.WorkloadCluster, edit func(*[]metav1.Condition) bool) error {
	ref := object.NewRef(gvr.WorkloadCluster, record.Namespace, record.Name)
	return object.OnConflict(func() error {
		var live v1.WorkloadCluster
		if err := s.admin.GetInto(ctx, ref, &live); err != nil || !edit(&live.Status.Conditions) {
			return err
		}
		_, err := s.admin.Merge(ctx, ref, map[string]any{
			"metadata": map[string]any{"resourceVersion": live.ResourceVersion},
			"status":   map[string]any{"conditions": live.Status.Conditions},
		}, "status")
		return err
	})
}
