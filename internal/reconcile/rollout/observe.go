package rollout

import (
	"cmp"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/pacing"
)

// condition sums up a record's status for its current generation.
type condition int

const (
	progressing condition = iota
	ready
	failed
	invalid
	offline
	suspended // The record is suspended, or has a step on hold.
)

// observation is what decide is told about one cluster.
type observation struct {
	// skipReason is set if the rollout may no longer move the cluster.
	skipReason      string
	target, running v1.Versions
	// written holds the versions in the record's own spec, and unassigned is true if it has no spec.assigned.
	written    v1.Versions
	unassigned bool
	// joining is true while the record waits for its own reconcile to give it its channel's versions.
	joining    bool
	generation int64
	condition  condition
	message    string
	// secretWait is set while the cluster waits to apply a changed Secret. A move would wait with it.
	secretWait string
	// writeError is why the API server refused the spec.assigned that the cluster's state needs.
	writeError string

	probe, health checkResult
}

// checkResult is the outcome of a cluster's latest probe or health check.
type checkResult struct {
	began, ended time.Time
	generation   int64
	// A result that has neither passed nor a failure confirms nothing. final is true for a failure that will stay.
	passed, final bool
	failure       string
	// inconclusive is set if the cluster answered, and a check had no value to judge. That is never a failure.
	inconclusive string
	// readings are only for the status.
	readings []v1.CheckReading
	// unconfirmedSince is the last time that a passing health check was followed by one that did not pass.
	unconfirmedSince time.Time
}

// replacing returns result with the unconfirmedSince of last, or with now if last passed or was inconclusive, and
// result did not pass.
func (result checkResult) replacing(last checkResult, now time.Time) checkResult {
	result.unconfirmedSince = last.unconfirmedSince
	if (last.passed || last.inconclusive != "") && !result.passed {
		result.unconfirmedSince = now
	}
	return result
}

func observe(rollout Key, c *Cluster, record *v1.WorkloadCluster) observation {
	switch {
	case record == nil || record.DeletionTimestamp != nil:
		return observation{skipReason: "its record was deleted"}
	case c.ID != "" && cmp.Or(record.Annotations[v1.IDAnnotation], c.ID) != c.ID:
		return observation{skipReason: "its record was deleted and made again"}
	case c.Channel == "" && record.Spec.Channel != nil:
		return observation{skipReason: "it now follows channel " + record.ChannelKey().String()}
	case c.Channel != "" && record.ChannelKey() != Key{Namespace: rollout.Namespace, Name: c.Channel}:
		return observation{skipReason: "it has left the channel"}
	case c.Channel != "" && pins(record, c.To):
		return observation{skipReason: "its record now pins a version"}
	case record.AwaitsChannel():
		return observation{joining: true, generation: record.Generation, message: "no Slipway has acted on its latest spec yet"}
	}
	o := observation{target: record.Spec.Target(), running: record.Status.Running, generation: record.Generation}
	o.written, o.unassigned = record.Spec.Written(), record.Spec.Assigned == nil
	o.condition, o.message = conditionOf(record)
	o.target.Values = valuesOf(record, c)
	o.running.Values = o.target.Values // A record that is ready at its generation runs its values.
	o.secretWait = secretWait(record)
	// A record that was edited back to the former version looks like one that the rollout has not written yet, except that
	// it has this rollout's assignment. An assignment from before the move belongs to an earlier rollout of the same name.
	a, touched := record.Spec.Assigned, c.Order > 0 && record.Generation != c.Generation
	// A value that is edited leaves the assignment, so only the versions are compared.
	versions := c.To
	if a != nil && !a.Rollback {
		versions.Values = nil
	}
	overridden := touched && a != nil && a.Rollout == rollout.String() && covers(a.To, versions)
	unmoved := covers(o.target, c.From) || c.Order > 0 && covers(o.target, c.back())
	// "kubectl replace" with an unchanged file drops spec.assigned. That is not an edit of the version.
	replaced := o.unassigned && c.Written != (v1.Versions{}) && covers(o.target, c.Written)
	if !covers(o.target, c.To) && !replaced && (overridden || !unmoved) {
		o.skipReason = "someone else set it to " + cmp.Or(only(o.target, c.To).Describe(), "other values")
	}
	if at := rolledBackAt(record); !at.IsZero() && !at.Equal(c.RolledBackAt) {
		o.skipReason = "someone rolled it back"
	}
	return o
}

// valuesOf returns a record's assigned values. An assignment leaves out what the record itself says, so if they have the same
// effect as the values that the cluster moves to or from, it returns those.
func valuesOf(record *v1.WorkloadCluster, c *Cluster) *apiextensionsv1.JSON {
	assigned := record.Spec.Target().Values
	if c.Channel != "" || c.To.Values == nil {
		return assigned
	}
	for _, values := range []*apiextensionsv1.JSON{c.destination().Values, c.To.Values, c.From.Values} {
		if needed, _ := record.Spec.OverrideValues(values); v1.SameValues(needed, assigned) {
			return values
		}
	}
	return assigned
}

func secretWait(record *v1.WorkloadCluster) string {
	if !pacing.Waiting(record) {
		return ""
	}
	return meta.FindStatusCondition(record.Status.Conditions, v1.ConditionSecretsUpToDate).Message
}

func conditionOf(record *v1.WorkloadCluster) (condition, string) {
	status := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	switch {
	case record.Spec.Suspend:
		return suspended, "suspended"
	case len(record.Spec.Holds) > 0:
		return suspended, fmt.Sprintf("step %q is on hold", record.Spec.Holds[0].Step)
	case meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionReachable):
		return offline, "offline: " + meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReachable).Message
	case status == nil || record.Status.ObservedGeneration != record.Generation:
		return progressing, "no Slipway has acted on its latest spec yet"
	case record.IsReady():
		return ready, ""
	case record.HasFailed():
		return failed, status.Message
	case status.Reason == v1.ReasonInvalid:
		return invalid, status.Message
	case status.Reason == v1.ReasonSuspended:
		return suspended, status.Message
	case len(record.Status.Unfinished) > 0 && record.Status.Unfinished[0].Message != "":
		return progressing, record.Status.Unfinished[0].Name + ": " + record.Status.Unfinished[0].Message
	}
	return progressing, status.Message
}

// readyAt reports whether the record names the versions, and the cluster runs them and is ready.
func (o *observation) readyAt(versions v1.Versions) bool {
	return o.condition == ready && covers(o.target, versions) && covers(o.running, versions)
}

func (o *observation) unavailable() bool { return o.condition == offline || o.condition == suspended }

// failedAt reports whether the record names the versions, and its reconcile has failed or stalled.
func (o *observation) failedAt(versions v1.Versions) bool {
	return covers(o.target, versions) && (o.condition == failed || o.condition == invalid)
}

// checkFailed reports whether one of spec.checks has failed at the target since the cluster's soak began.
func (o *observation) checkFailed(c *Cluster) bool {
	return covers(o.target, c.To) && o.health.failure != "" && !o.health.began.Before(c.Since)
}

// deferReason returns why the cluster should not start now, or "".
func (o *observation) deferReason(includeUnhealthy bool) string {
	switch {
	case o.unavailable():
		return cmp.Or(o.message, "suspended or offline")
	case o.probe.failure != "":
		return "offline: " + o.probe.failure
	case o.condition != ready && !includeUnhealthy:
		return "not ready beforehand: " + o.message
	}
	return o.secretWait
}

// waitReason returns why a cluster that has started does not count as healthy at the versions yet.
func (o *observation) waitReason(versions v1.Versions) string {
	switch {
	case !covers(o.target, versions):
		return "its record does not have the version yet"
	case o.condition != ready:
		return o.message
	case !covers(o.running, versions):
		return "it still runs " + cmp.Or(only(o.running, versions).Describe(), "no known version")
	}
	return cmp.Or(o.health.failure, o.health.inconclusive, "its health has not been confirmed")
}

// needsWrite reports whether the record lacks the spec.assigned that the cluster's state needs. A rollback needs it even if
// the record names the former version itself, since the assignment is what allows the downgrade.
func (o *observation) needsWrite(c *Cluster) bool {
	return !o.joining && (!covers(o.target, c.destination()) || c.State == v1.MoveReturning && o.unassigned && !o.readyAt(c.back()))
}
