package cluster

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func conditionStatus(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// conditions edits a status's conditions for one generation of the record.
type conditions struct {
	list       *[]metav1.Condition
	generation int64
	// keepFailed leaves a condition that has failed as it is while its steps are tried again.
	keepFailed bool
}

// find returns the zero Condition for one that is absent.
func (c conditions) find(kind string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(*c.list, kind), &metav1.Condition{})
}

func (c conditions) set(kind string, holds bool, reason, message string) {
	meta.SetStatusCondition(c.list, metav1.Condition{
		Type:               kind,
		Status:             conditionStatus(holds),
		Reason:             reason,
		Message:            shorten(message, overallMessageLimit),
		ObservedGeneration: c.generation,
	})
}

// setFromSteps sets a condition from its steps. It does nothing unless all is true, which says that the run has every one
// of the condition's steps.
func (c conditions) setFromSteps(kind string, steps []v1.StepStatus, all bool) {
	if len(steps) == 0 || !all {
		return
	}
	failed := slices.IndexFunc(steps, func(s v1.StepStatus) bool { return s.State == v1.StepFailed })
	pending := slices.IndexFunc(steps, func(s v1.StepStatus) bool { return !done(s) })
	var skipped []string
	for _, step := range steps {
		if step.State == v1.StepSkipped {
			skipped = append(skipped, step.Name+" was skipped: "+step.Message)
		}
	}
	switch {
	case failed >= 0:
		c.set(kind, false, v1.ReasonFailed, steps[failed].Message)
	case pending >= 0 && c.keepFailed && c.find(kind).Reason == v1.ReasonFailed:
	case pending >= 0:
		c.set(kind, false, v1.ReasonProgressing, steps[pending].Message)
	case len(skipped) > 0:
		c.set(kind, false, v1.ReasonSkipped, strings.Join(skipped, "; "))
	default:
		c.set(kind, true, v1.ReasonSucceeded, "")
	}
}

// setReachable takes the reason why the API does not answer, or "" if it does.
func (c conditions) setReachable(failure string) {
	if failure == "" {
		c.set(v1.ConditionReachable, true, v1.ReasonSucceeded, "")
	} else {
		c.set(v1.ConditionReachable, false, v1.ReasonUnreachable, failure)
	}
}

// setOverall sets the three conditions that kstatus reads.
func (c conditions) setOverall(reason, message string) {
	c.set(v1.ConditionReady, reason == v1.ReasonSucceeded, reason, message)
	setOrRemove := func(kind string, holds bool) {
		if holds {
			c.set(kind, true, reason, message)
		} else {
			meta.RemoveStatusCondition(c.list, kind)
		}
	}
	setOrRemove(v1.ConditionStalled, reason == v1.ReasonInvalid)
	setOrRemove(v1.ConditionReconciling, reason != v1.ReasonSucceeded && reason != v1.ReasonInvalid && reason != v1.ReasonSuspended)
}
