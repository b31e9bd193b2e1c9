package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/object"
)

// maxMessage is the limit that a record's other conditions have.
const maxMessage = 8000

func inProgress(message string) management.Condition {
	return management.Condition{Status: metav1.ConditionUnknown, Message: message}
}

func failed(message string) management.Condition {
	return management.Condition{Status: metav1.ConditionFalse, Reason: "Error", Message: truncate(message)}
}

// describe returns the condition that Rancher shows for a cluster, given the failure to store its options, if any.
func describe(l link, failure error) management.Condition {
	switch {
	case failure != nil && l.record == nil:
		return failed("Slipway cannot make this cluster: " + failure.Error())
	case failure != nil:
		return failed("The last edit was not applied: " + failure.Error())
	case l.record == nil && l.cluster.DeletionTimestamp == nil:
		return inProgress("Waiting for Rancher to start the Slipway driver")
	case l.record == nil:
		return management.Condition{Status: metav1.ConditionTrue}
	}
	status := l.record.Status
	ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady)
	switch {
	case ready == nil || status.ObservedGeneration != l.record.Generation:
		return inProgress("Waiting for Slipway's operator")
	case ready.Reason == v1.ReasonFailed || ready.Reason == v1.ReasonInvalid:
		return failed(ready.Message)
	case ready.Reason == v1.ReasonProgressing || ready.Reason == v1.ReasonDeleting:
		return inProgress(cmp.Or(ready.Message, ready.Reason))
	}
	// The other reasons concern the cluster's health, which the extension's tab shows.
	return management.Condition{Status: metav1.ConditionTrue}
}

// setReconciled writes Slipway's condition on a cluster, if it differs.
func (s *server) setReconciled(ctx context.Context, id string, condition management.Condition) error {
	// It has no lastUpdateTime, because the dashboard turns Explore off while an error is newer than the condition Ready.
	condition.Type, condition.LastTransitionTime = management.ConditionReconciled, time.Now().UTC().Format(time.RFC3339)
	return object.OnConflict(func() error {
		cluster, err := management.Find(ctx, s.rancher, id)
		if cluster == nil {
			return err
		}
		if last := cluster.Condition(condition.Type); last.Status == condition.Status && last.Message == condition.Message {
			return nil
		}
		others := slices.DeleteFunc(cluster.Status.Conditions, func(c management.Condition) bool { return c.Type == condition.Type })
		// Rancher shows the message of the first condition that is Unknown.
		status := map[string]any{"conditions": slices.Insert(others, 0, condition)}
		if condition.Status == metav1.ConditionTrue {
			// After a call that outlasted waitSeconds, this field makes Rancher wait up to 10 minutes before the next.
			status["failedSpec"] = nil
		}
		return object.IgnoreAbsent(management.MergeStatus(ctx, s.rancher, cluster, status))
	})
}

// notApplied returns a record's condition RancherSynced after an edit, or nil if that did not fail.
func notApplied(failure error) *metav1.Condition {
	if failure == nil {
		return nil
	}
	condition := &metav1.Condition{Reason: v1.ReasonFailed, Message: truncate("the last edit in Rancher was not applied: " + failure.Error())}
	if driver.IsInvalid(failure) {
		condition.Reason = v1.ReasonInvalid
	}
	return condition
}

// clusterGone returns the condition RancherSynced of a record whose cluster Rancher no longer has.
func clusterGone(record *v1.WorkloadCluster) *metav1.Condition {
	const ifRunning = `its cluster in Rancher is gone, and its machines still run; destroy them with "slipway delete %[1]s -n %[2]s", ` +
		`or keep them with "kubectl -n %[2]s annotate workloadcluster %[1]s %[3]s-"`
	message := fmt.Sprintf(ifRunning, record.Name, record.Namespace, v1.RancherAnnotation)
	if record.DeletionTimestamp != nil {
		message = fmt.Sprintf(`its cluster in Rancher is gone, and its removal has not finished; "slipway delete %s -n %s" says what that waits for`,
			record.Name, record.Namespace)
	}
	return &metav1.Condition{Reason: v1.ReasonRancherClusterGone, Message: message}
}

// setSynced sets a record's condition RancherSynced to false, or removes it if condition is nil.
func (s *server) setSynced(ctx context.Context, record *v1.WorkloadCluster, condition *metav1.Condition) error {
	edit := func(conditions *[]metav1.Condition) (changed bool) {
		if condition == nil {
			return meta.RemoveStatusCondition(conditions, v1.ConditionRancherSynced)
		}
		condition.Type, condition.Status = v1.ConditionRancherSynced, metav1.ConditionFalse
		condition.ObservedGeneration = record.Status.ObservedGeneration
		return meta.SetStatusCondition(conditions, *condition)
	}
	if !edit(new(slices.Clone(record.Status.Conditions))) {
		return nil
	}
	return object.IgnoreAbsent(object.OnConflict(func() error {
		var live v1.WorkloadCluster
		if err := s.admin.GetInto(ctx, refOf(record), &live); err != nil || live.UID != record.UID || !edit(&live.Status.Conditions) {
			return err
		}
		_, err := s.admin.Merge(ctx, refOf(record), map[string]any{
			"metadata": map[string]any{"resourceVersion": live.ResourceVersion},
			"status":   map[string]any{"conditions": live.Status.Conditions},
		}, "status")
		return err
	}))
}

func truncate(message string) string {
	if len(message) > maxMessage {
		return strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return message
}
