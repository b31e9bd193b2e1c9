package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/lease"
)

// errDoneByHolder says that the Lease's holder has done all that a run with NoWait would.
var errDoneByHolder = errors.New("done by the Lease's holder")

// acquireLease takes the cluster's Lease, and reports whether it had to wait. While it waits, it passes the holder's
// progress from the record's status to options.Progress.
func (e *Engine) acquireLease(ctx context.Context, key types.NamespacedName, options Options) (_ *lease.Lease, waited bool, _ error) {
	// The Lease ends with the context that acquired it, so ctx may cancel that one only until Acquire returns.
	acquiring, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { giveUp(ctx.Err()) })()

	var progress string
	report := func(state v1.StepState, message string) {
		if options.Progress != nil && message != progress {
			options.Progress(v1.StepStatus{Name: stepLease, State: state, Message: message})
		}
		progress = message
	}
	held, err := lease.Acquire(acquiring, e.Admin, lease.Options{
		Name: stateName(key), Holder: e.Holder, Duration: e.LeaseDuration, Yield: options.Yield,
		Waiting: func(holder string) {
			waited = true
			message := strings.TrimRight(holder[:strings.LastIndex(holder, "_")+1], "_") + " is at work"
			if record, err := e.Get(acquiring, key); err == nil && record.Status.ObservedGeneration == record.Generation {
				if ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady); ready != nil {
					message += ": " + ready.Message
				}
				if options.NoWait && underWay(record) {
					giveUp(errDoneByHolder)
				}
			}
			report(v1.StepRunning, message)
		},
	})
	switch cause := context.Cause(acquiring); {
	case err == nil:
		report(v1.StepReady, "")
	case errors.Is(cause, errDoneByHolder):
		report(v1.StepReady, "")
		err = cause
	case cause != nil && waited:
		err = fmt.Errorf("%s: %w", progress, cause)
	}
	return held, waited, err
}

// underWay reports whether a current status shows that the machines' objects are stored, or their deletion has begun.
func underWay(record *v1.WorkloadCluster) bool {
	return record.Status.Steps.Total > 1 && !slices.ContainsFunc(record.Status.Unfinished, func(step v1.StepStatus) bool {
		return step.Name == stepCheck || step.Name == stepApplyMachines || step.Name == stepDeleteMachines
	})
}
