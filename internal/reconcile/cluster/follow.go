package cluster

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// Follow waits until an operator's run of a record's current spec has ended, and passes on its progress. It returns what
// Converge would have, and needs only the right to watch the record.
func (e *Engine) Follow(ctx context.Context, key types.NamespacedName, options Options) (record *v1.WorkloadCluster, failure error) {
	steps := relay{progress: options.Progress}
	err := e.Admin.Wait(ctx, RecordRef(key), func(live *unstructured.Unstructured) (done bool, _ string, _ error) {
		if record = nil; live == nil || live.GetDeletionTimestamp() != nil {
			return true, "", nil
		}
		record = &v1.WorkloadCluster{}
		if err := object.Into(live, record); err != nil {
			return false, "", err
		}
		if record.Status.ObservedGeneration != record.Generation {
			steps.show([]v1.StepStatus{{Name: stepLease, State: v1.StepRunning, Message: "waiting for the operator"}})
			return false, "the operator has not got to it yet", nil
		}
		steps.show(record.Status.Unfinished)
		done, failure = runOutcome(record)
		return done, "the operator is at work", nil
	})
	return record, errors.Join(err, failure)
}

// runOutcome reads from a current status whether the run has ended, and how.
func runOutcome(record *v1.WorkloadCluster) (ended bool, failure error) {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	switch {
	case ready == nil, ready.Reason == v1.ReasonProgressing, ready.Reason == v1.ReasonFailed && !record.HasFailed():
		return false, nil
	case ready.Reason == v1.ReasonInvalid:
		return true, problem.New("%s", ready.Message)
	case ready.Reason == v1.ReasonFailed, ready.Reason == v1.ReasonUnreachable:
		return true, fmt.Errorf("%s; the operator will try again", ready.Message)
	}
	return true, nil
}
