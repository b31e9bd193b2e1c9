package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/lease"
)

// errDoneByHolder says that the Lease's holder has done all that a run with NoWait would.
var errDoneByHolder = errors.New("done by the Lease's holder")

// errNoLeaseRights marks the error of a caller, such as a team, who may edit a record but not run it.
var errNoLeaseRights = errors.New("only an administrator or the operator can work on a cluster")

// acquireLease takes the cluster's Lease, and reports whether it had to wait. While it waits, it passes the holder's
// progress from the record's status to options.Progress.
func (e *Engine) acquireLease(ctx context.Context, key types.NamespacedName, options Options) (_ *lease.Lease, waited bool, _ error) {
	// The Lease ends with the context that acquired it, so ctx may cancel that one only until Acquire returns.
	acquiring, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { giveUp(ctx.Err()) })()

	var progress string
	steps := relay{progress: options.Progress}
	held, err := lease.Acquire(acquiring, e.Admin, lease.Options{
		Name: stateName(key), Holder: e.Holder, Duration: e.LeaseDuration, Yield: options.Yield,
		Waiting: func(holder string) {
			waited = true
			progress = strings.TrimRight(holder[:strings.LastIndex(holder, "_")+1], "_") + " is at work"
			shown := []v1.StepStatus{{Name: stepLease, State: v1.StepRunning, Message: progress}}
			if record, err := e.Get(acquiring, key); err == nil && record.Status.ObservedGeneration == record.Generation {
				if ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady); ready != nil {
					progress += ": " + ready.Message
				}
				if slices.ContainsFunc(record.Status.Unfinished, func(s v1.StepStatus) bool { return s.State == v1.StepRunning }) {
					shown = record.Status.Unfinished
				}
				if options.NoWait && underWay(record) {
					giveUp(errDoneByHolder)
				}
			}
			steps.show(shown)
		},
	})
	switch cause := context.Cause(acquiring); {
	case err == nil && waited:
		if record, err := e.Get(acquiring, key); err == nil {
			steps.end(record)
		}
	case errors.Is(cause, errDoneByHolder):
		steps.endLease()
		err = cause
	case cause != nil && waited:
		err = fmt.Errorf("%s: %w", progress, cause)
	case apierrors.IsForbidden(err):
		err = fmt.Errorf("%w: %w", errNoLeaseRights, err)
	}
	return held, waited, err
}

// relay passes the steps in a record's status on to Options.Progress, which may be nil.
type relay struct {
	progress func(v1.StepStatus)
	last     []v1.StepStatus
}

// show reports each step that has changed. The step stepLease stands for a holder whose status lists no running step, and
// says nothing of the others. Otherwise, a step that the status no longer lists is ready.
func (r *relay) show(unfinished []v1.StepStatus) {
	onlyLease := len(unfinished) == 1 && unfinished[0].Name == stepLease
	if r.progress == nil || onlyLease && len(r.last) > 0 {
		return
	}
	for _, old := range r.last {
		listed := slices.ContainsFunc(unfinished, func(step v1.StepStatus) bool { return step.Name == old.Name })
		if !listed && (len(unfinished) < unfinishedLimit || old.Name == stepLease) {
			r.progress(v1.StepStatus{Name: old.Name, State: v1.StepReady})
		}
	}
	for _, step := range unfinished {
		if !slices.Contains(r.last, step) {
			r.progress(step)
		}
	}
	r.last = unfinished
}

// end reports where the holder has left the steps, unless it worked on another generation.
func (r *relay) end(record *v1.WorkloadCluster) {
	r.endLease()
	if len(r.last) > 0 && record.Status.ObservedGeneration == record.Generation {
		r.show(record.Status.Unfinished)
	}
}

func (r *relay) endLease() {
	if len(r.last) == 1 && r.last[0].Name == stepLease {
		r.show(nil)
	}
}

// underWay reports whether a current status shows that the machines' objects are stored, or their deletion has begun.
func underWay(record *v1.WorkloadCluster) bool {
	return record.Status.Steps.Total > 1 && !slices.ContainsFunc(record.Status.Unfinished, func(step v1.StepStatus) bool {
		return step.Name == stepCheck || step.Name == stepApplyMachines || step.Name == stepDeleteMachines
	})
}
