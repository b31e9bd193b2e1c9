package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/pacing"
)

const (
	unfinishedLimit     = 50
	stepMessageLimit    = 1000
	overallMessageLimit = 8000

	readyMessage = "the cluster is ready"
)

// outcome says how a run ended. It is zero for a run that is under way, was interrupted, or failed.
type outcome int

const (
	// holdChanged is a run that only changed a hold of a ready cluster, which stays ready.
	holdChanged outcome = iota + 1
	// partlyDone is a run that did all that Options.Only or Options.NoWait asked for.
	partlyDone
	complete
)

// observation is all that a run has seen. Only the functions of this file, which are pure, derive a status.
type observation struct {
	outcome outcome
	failure error
	partial bool // The run is limited to some of the bundle's steps.

	steps    []v1.StepStatus
	running  *v1.Versions
	delivery v1.Delivery
	machines *v1.Count
	secrets  []v1.SecretStatus

	endpoint    string // endpoint is set once the API has answered.
	unreachable string // unreachable says why an API that should answer does not.
	suspended   string // suspended says why the run did nothing.
	// otherEndpoint is set while the kubeconfig leads to another cluster than the one that was last seen ready.
	otherEndpoint string
}

func (o observation) checked() bool {
	return slices.Contains(o.steps, v1.StepStatus{Name: stepCheck, State: v1.StepReady})
}

// setStatus rewrites a status. What the run has not seen keeps its earlier value.
func (o observation) setStatus(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster) {
	stillReady := o.outcome == complete && status.ObservedGeneration == record.Generation &&
		meta.IsStatusConditionTrue(status.Conditions, v1.ConditionReady)
	status.ObservedGeneration = record.Generation
	status.Delivery = cmp.Or(o.delivery, status.Delivery)
	if o.otherEndpoint != "" {
		forgetCluster(status, record, o.otherEndpoint)
	} else {
		status.Endpoint = cmp.Or(o.endpoint, status.Endpoint)
		status.Running = *cmp.Or(o.running, &status.Running)
	}
	status.Machines = *cmp.Or(o.machines, &status.Machines)
	status.Unfinished = o.unfinishedSteps()
	if o.outcome == holdChanged {
		for i := range status.Conditions {
			status.Conditions[i].ObservedGeneration = record.Generation
		}
		return
	}
	// A run that changes nothing has fewer steps than the one before it, which is no reason to write.
	if !stillReady {
		status.Steps = v1.Count{Ready: int32(len(o.filter(done))), Total: int32(len(o.steps))}
	}

	c := conditions{list: &status.Conditions, generation: record.Generation}
	if record.DeletionTimestamp == nil {
		o.setSecrets(status, c)
		c.setFromSteps(v1.ConditionInfrastructureReady, o.named(stepApplyMachines, stepAwaitMachines), o.has(stepAwaitMachines))
		c.setFromSteps(v1.ConditionPlatformReady, o.named(stepCheckPlatform, stepApplyPlatform),
			o.has(stepApplyPlatform) && (!o.partial || o.failure != nil))
		registers := func(step v1.StepStatus) bool { return strings.HasPrefix(step.Name, stepRegisterPrefix) }
		c.setFromSteps(v1.ConditionRegistered, o.filter(registers), true)
	}
	if len(record.Spec.Register) == 0 {
		meta.RemoveStatusCondition(c.list, v1.ConditionRegistered)
	}
	if o.endpoint != "" || o.unreachable != "" {
		c.setReachable(o.unreachable)
	}
	c.setOverall(o.readyReason(record))
}

// setSecrets updates status.secrets and the condition SecretsUpToDate from the run's outcome.
func (o observation) setSecrets(status *v1.WorkloadClusterStatus, c conditions) {
	changing := meta.FindStatusCondition(status.Conditions, v1.ConditionSecretsUpToDate)
	switch {
	case o.suspended != "":
	case o.outcome == complete:
		status.Secrets = nil
		for _, secret := range o.secrets {
			status.Secrets = append(status.Secrets, v1.SecretStatus{Name: secret.Name, Applied: cmp.Or(secret.Pending, secret.Applied)})
		}
		meta.RemoveStatusCondition(c.list, v1.ConditionSecretsUpToDate)
	case changing == nil || o.failure == nil || o.partial:
	case !anyPending(everApplied(o.secrets)): // The Secret has been put back.
		status.Secrets = everApplied(o.secrets)
		meta.RemoveStatusCondition(c.list, v1.ConditionSecretsUpToDate)
	case o.unreachable != "" && changing.Reason != v1.ReasonSecretChangeFailed:
		c.set(v1.ConditionSecretsUpToDate, false, v1.ReasonSecretChangePending, "a Secret has changed, and the cluster does not answer")
	default:
		c.set(v1.ConditionSecretsUpToDate, false, v1.ReasonSecretChangeFailed,
			"the run with a changed Secret failed, so no other cluster takes the change")
	}
}

// setSecretChange sets the condition SecretsUpToDate to false for a changed Secret, before any run applies the change.
func setSecretChange(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster, secrets []v1.SecretStatus, verdict pacing.Verdict) {
	c := conditions{list: &status.Conditions, generation: record.Generation}
	status.Secrets = secrets
	c.set(v1.ConditionSecretsUpToDate, false, verdict.Reason, verdict.Message)
	// An edit of the record waits too, since a run cannot apply it without the Secret.
	if verdict.Waits() && status.ObservedGeneration != record.Generation {
		status.ObservedGeneration = record.Generation
		c.setOverall(v1.ReasonProgressing, verdict.Message)
	}
}

// setProbeResult makes a ready cluster not ready when its API stops answering, and ready again if nothing else was wrong.
func setProbeResult(status *v1.WorkloadClusterStatus, failure error) {
	c := conditions{list: &status.Conditions, generation: status.ObservedGeneration}
	was := cmp.Or(meta.FindStatusCondition(status.Conditions, v1.ConditionReady), &metav1.Condition{}).Reason
	if failure != nil {
		c.setReachable(failure.Error())
		if was == v1.ReasonSucceeded {
			c.setOverall(v1.ReasonUnreachable, failure.Error())
		}
		return
	}
	c.setReachable("")
	if was == v1.ReasonUnreachable && status.Steps.Ready == status.Steps.Total {
		c.setOverall(v1.ReasonSucceeded, readyMessage)
	}
}

// forgetCluster removes from a status what was seen in the cluster that the kubeconfig led to before.
func forgetCluster(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster, endpoint string) {
	if status.Running.Platform != nil || status.Endpoint != endpoint {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c metav1.Condition) bool {
			return c.Type == v1.ConditionPlatformReady || c.Type == v1.ConditionRegistered || c.Type == v1.ConditionReachable
		})
	}
	status.Endpoint, status.Running.Platform = endpoint, nil
	if record.Spec.Existing != nil {
		status.Running.KubernetesVersion = ""
	}
}

func (o observation) readyReason(record *v1.WorkloadCluster) (reason, message string) {
	switch {
	case o.suspended != "":
		return v1.ReasonSuspended, o.suspended
	case problem.Terminal(o.failure):
		return v1.ReasonInvalid, o.failure.Error()
	case o.unreachable != "":
		return v1.ReasonUnreachable, o.unreachable
	case o.failure != nil:
		return v1.ReasonFailed, o.failure.Error()
	case record.DeletionTimestamp != nil:
		return v1.ReasonDeleting, o.progress()
	case o.outcome == complete:
		return v1.ReasonSucceeded, readyMessage
	default:
		return v1.ReasonProgressing, o.progress()
	}
}

// progress is one sentence on how far the run has got, and on the step that most needs attention.
func (o observation) progress() string {
	summary := fmt.Sprintf("%d of %d steps are done", len(o.filter(done)), len(o.steps))
	if o.outcome == partlyDone {
		return "the record is stored; the operator or the next apply does the rest"
	}
	for _, step := range o.unfinishedSteps() {
		if step.Message != "" {
			return fmt.Sprintf("%s; %s: %s", summary, step.Name, step.Message)
		}
	}
	return summary
}

func (o observation) unfinishedSteps() []v1.StepStatus {
	priority := []v1.StepState{v1.StepFailed, v1.StepRunning, v1.StepHeld, v1.StepSkipped, v1.StepBlocked, v1.StepPending}
	var steps []v1.StepStatus
	for _, step := range o.steps {
		if step.State != v1.StepReady {
			step.Message = shorten(step.Message, stepMessageLimit)
			steps = append(steps, step)
		}
	}
	slices.SortFunc(steps, func(a, b v1.StepStatus) int {
		return cmp.Or(slices.Index(priority, a.State)-slices.Index(priority, b.State), strings.Compare(a.Name, b.Name))
	})
	return steps[:min(len(steps), unfinishedLimit)]
}

func done(step v1.StepStatus) bool {
	return step.State == v1.StepReady || step.State == v1.StepHeld || step.State == v1.StepSkipped
}

func (o observation) filter(keep func(v1.StepStatus) bool) []v1.StepStatus {
	return slices.DeleteFunc(slices.Clone(o.steps), func(step v1.StepStatus) bool { return !keep(step) })
}

func (o observation) has(name string) bool { return len(o.named(name)) > 0 }

func (o observation) named(names ...string) []v1.StepStatus {
	return o.filter(func(step v1.StepStatus) bool { return slices.Contains(names, step.Name) })
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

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
