package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/drift"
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
	now     metav1.Time
	outcome outcome
	failure error
	partial bool // The run is limited to some of the bundle's steps.

	steps    []v1.StepStatus
	after    map[string][]string // after has the steps that each comes straight after.
	running  *v1.Versions
	delivery v1.Delivery
	machines *v1.Count
	secrets  []v1.SecretStatus

	endpoint    string // endpoint is set once the API has answered.
	unreachable string // unreachable says why an API that should answer does not.
	suspended   string // suspended says why the run did nothing.
	held        heldBack
	// otherEndpoint is set while the kubeconfig leads to another cluster than the one that was last seen ready.
	otherEndpoint string
}

// heldBack says why holds keep a run that has done all else from making the cluster ready.
type heldBack struct {
	message string
	// broken says that a held step is not ready. Otherwise the holds only keep the cluster from its platform version.
	broken bool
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
	if record.Annotations[v1.RancherAnnotation] == "" {
		meta.RemoveStatusCondition(&status.Conditions, v1.ConditionRancherSynced)
	}
	if o.outcome == holdChanged {
		for i := range status.Conditions {
			status.Conditions[i].ObservedGeneration = record.Generation
		}
		return
	}
	// A run that changes nothing has fewer steps than the one before it, which is no reason to write.
	if !stillReady {
		status.Steps = v1.Count{Ready: int32(len(o.filter(done))), Total: int32(len(o.steps))}
		status.Graph = v1.NewStepGraph(o.steps, o.after)
	}

	o.setFailure(status, record)
	c := conditions{list: &status.Conditions, generation: record.Generation, keepFailed: status.Failure != nil}
	if record.DeletionTimestamp == nil {
		o.setSecrets(status, c)
		c.setFromSteps(v1.ConditionInfrastructureReady, o.named(stepApplyMachines, stepAwaitMachines), o.has(stepAwaitMachines))
		c.setFromSteps(v1.ConditionPlatformReady, o.named(stepCheckPlatform, stepApplyPlatform),
			o.has(stepApplyPlatform) && (!o.partial || o.failure != nil))
		if o.held.message != "" {
			c.set(v1.ConditionPlatformReady, false, v1.ReasonHeld, o.held.message)
		}
		registers := func(step v1.StepStatus) bool { return strings.HasPrefix(step.Name, stepRegisterPrefix) }
		c.setFromSteps(v1.ConditionRegistered, o.filter(registers), true)
	}
	if len(record.Spec.Register) == 0 {
		meta.RemoveStatusCondition(c.list, v1.ConditionRegistered)
	}
	if o.endpoint != "" || o.unreachable != "" {
		c.setReachable(o.unreachable)
	}
	c.setOverall(o.readyReason(status, record))
}

// setFailure counts a run that failed, and clears the count once one has succeeded. Bad input and an API that does not
// answer are not counted, since they have reasons of their own, which end as soon as their cause does.
func (o observation) setFailure(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster) {
	switch {
	case o.suspended != "":
	case o.outcome == complete && !o.held.broken:
		status.Failure = nil
	case o.failure != nil && o.unreachable == "" && !problem.Terminal(o.failure):
		status.Failure = cmp.Or(status.Failure, &v1.Failure{Since: o.now})
		status.Failure.Attempts++
		status.Failure.Generation, status.Failure.Message = record.Generation, shorten(o.failure.Error(), overallMessageLimit)
	}
}

// setDrift stores the drift that a run has found. compared says that it has looked at every step.
func setDrift(status *v1.WorkloadClusterStatus, found []drift.Finding, compared bool, now metav1.Time) {
	if len(found) == 0 {
		if compared && status.Drift != nil && !status.Drift.Corrected {
			status.Drift = nil
		}
		return
	}
	next := v1.Drift{Time: now, Message: shorten(describeDrift(found), stepMessageLimit)}
	next.Corrected = !slices.ContainsFunc(found, func(f drift.Finding) bool { return !f.Corrected })
	// Every run finds uncorrected drift again.
	if last := status.Drift; last == nil || last.Corrected || next.Corrected || last.Message != next.Message {
		status.Drift = &next
	}
}

// setSecrets updates status.secrets and the condition SecretsUpToDate from the run's outcome.
func (o observation) setSecrets(status *v1.WorkloadClusterStatus, c conditions) {
	changing := meta.FindStatusCondition(status.Conditions, v1.ConditionSecretsUpToDate)
	switch {
	case o.suspended != "":
	// Holding the step that a changed Secret broke must not send that Secret on to other clusters.
	case o.held.broken && changing != nil && changing.Reason == v1.ReasonSecretChangeFailed:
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
		c.setOverall(unlessTroubled(status, v1.ReasonProgressing, verdict.Message))
	}
}

// setProbeResult makes a cluster whose runs have ended Unreachable when its API stops answering, and undoes that.
func setProbeResult(status *v1.WorkloadClusterStatus, failure error) {
	c := conditions{list: &status.Conditions, generation: status.ObservedGeneration}
	was := c.find(v1.ConditionReady).Reason
	if failure != nil {
		c.setReachable(failure.Error())
		if was == v1.ReasonSucceeded || was == v1.ReasonDegraded || was == v1.ReasonHeld {
			c.setOverall(v1.ReasonUnreachable, failure.Error())
		}
		return
	}
	c.setReachable("")
	if was == v1.ReasonUnreachable && status.Steps.Ready == status.Steps.Total {
		c.setOverall(reasonBetweenRuns(status))
	}
}

// setHealth takes a line for each workload that is down. It makes the cluster Degraded unless it has a worse reason, and
// undoes that.
func setHealth(status *v1.WorkloadClusterStatus, down string) {
	c := conditions{list: &status.Conditions, generation: status.ObservedGeneration}
	was := c.find(v1.ConditionReady).Reason
	if down == "" {
		meta.RemoveStatusCondition(c.list, v1.ConditionHealthy)
	} else {
		c.set(v1.ConditionHealthy, false, v1.ReasonDegraded, down)
	}
	if was == v1.ReasonDegraded || down != "" && (was == v1.ReasonSucceeded || was == v1.ReasonProgressing || was == v1.ReasonHeld) {
		c.setOverall(reasonBetweenRuns(status))
	}
}

// reasonBetweenRuns derives the reason of Ready from the rest of a status, for a cluster whose API answers.
func reasonBetweenRuns(status *v1.WorkloadClusterStatus) (reason, message string) {
	switch platform := (conditions{list: &status.Conditions}).find(v1.ConditionPlatformReady); {
	case platform.Reason == v1.ReasonHeld:
		return unlessTroubled(status, v1.ReasonHeld, platform.Message)
	case platform.Status == metav1.ConditionTrue && platform.ObservedGeneration == status.ObservedGeneration &&
		status.Steps.Ready == status.Steps.Total:
		return unlessTroubled(status, v1.ReasonSucceeded, readyMessage)
	}
	return unlessTroubled(status, v1.ReasonProgressing, fmt.Sprintf("%d of %d steps are done", status.Steps.Ready, status.Steps.Total))
}

// unlessTroubled returns its reason and message, unless the status has a failure or a workload that is down. Those outlast
// the run or the check that found them, so that an alert does not end whenever Slipway tries again.
func unlessTroubled(status *v1.WorkloadClusterStatus, reason, message string) (string, string) {
	switch failure := status.Failure; {
	case failure != nil && failure.Attempts > 1:
		return v1.ReasonFailed, fmt.Sprintf("%d attempts have failed; the last: %s", failure.Attempts, failure.Message)
	case failure != nil:
		return v1.ReasonFailed, failure.Message
	case isDegraded(status):
		return v1.ReasonDegraded, meta.FindStatusCondition(status.Conditions, v1.ConditionHealthy).Message
	}
	return reason, message
}

// forgetCluster removes from a status what was seen in the cluster that the kubeconfig led to before.
func forgetCluster(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster, endpoint string) {
	if status.Running.Platform != nil || status.Endpoint != endpoint {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c metav1.Condition) bool {
			return c.Type == v1.ConditionPlatformReady || c.Type == v1.ConditionRegistered || c.Type == v1.ConditionReachable ||
				c.Type == v1.ConditionHealthy
		})
	}
	status.Endpoint, status.Running.Platform = endpoint, nil
	if record.Spec.Existing != nil {
		status.Running.KubernetesVersion = ""
	}
}

func (o observation) readyReason(status *v1.WorkloadClusterStatus, record *v1.WorkloadCluster) (reason, message string) {
	reachable := conditions{list: &status.Conditions}.find(v1.ConditionReachable)
	switch {
	case o.suspended != "":
		return v1.ReasonSuspended, o.suspended
	case problem.Terminal(o.failure):
		return v1.ReasonInvalid, o.failure.Error()
	case o.unreachable != "":
		return v1.ReasonUnreachable, o.unreachable
	case record.DeletionTimestamp != nil && (status.Failure == nil || status.Failure.Generation != record.Generation):
		return v1.ReasonDeleting, o.progress()
	case o.failure == nil && record.DeletionTimestamp == nil && reachable.Status == metav1.ConditionFalse:
		return v1.ReasonUnreachable, reachable.Message // This run has yet to try.
	case o.outcome == complete && o.held.message != "":
		return unlessTroubled(status, v1.ReasonHeld, o.held.message)
	case o.outcome == complete:
		return unlessTroubled(status, v1.ReasonSucceeded, readyMessage)
	default:
		return unlessTroubled(status, v1.ReasonProgressing, o.progress())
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
