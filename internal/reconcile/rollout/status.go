package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// fieldManager owns spec.assigned, so that no other server-side apply removes it.
const fieldManager = cluster.RolloutManager

func refOf(key Key) object.Ref { return object.NewRef(gvr.Rollout, key.Namespace, key.Name) }

// rolloutClient writes one Rollout's status, ID and Events, while this process holds the rollout's Lease.
type rolloutClient struct {
	key Key
	// admin is for Leases, reads and watches. fenced is for writes, and drops them once the Lease may have expired.
	admin, fenced *object.Client
	// rollout has the latest spec that was read, and the latest status that was written.
	rollout *v1.Rollout
}

// writeID annotates the Rollout with the ID of its State, which links the two after a restore has changed the UID.
func (c *rolloutClient) writeID(ctx context.Context, id string) error {
	if c.rollout.Annotations[v1.IDAnnotation] == id {
		return nil
	}
	return c.patch(ctx, types.MergePatchType, map[string]any{"metadata": map[string]any{
		"uid": c.rollout.UID, "annotations": map[string]string{v1.IDAnnotation: id},
	}})
}

func (c *rolloutClient) writePhase(ctx context.Context, phase v1.RolloutPhase, message string) error {
	return c.writeStatus(ctx, phaseStatus(c.rollout, phase, message))
}

// writeStatus writes the status if it has changed, and records an Event for each new phase or stage.
func (c *rolloutClient) writeStatus(ctx context.Context, status v1.RolloutStatus) error {
	before := c.rollout.Status
	if equality.Semantic.DeepEqual(before, status) {
		return nil
	}
	err := c.patch(ctx, types.JSONPatchType, []map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": c.rollout.UID},
		{"op": "add", "path": "/status", "value": status},
	}, "status")
	if err != nil {
		return fmt.Errorf("writing the status of rollout %s: %w", c.key, err)
	}
	c.rollout.Status = status
	if before.Phase != status.Phase || before.Stage != status.Stage {
		logging.From(ctx).Info("rollout changed", "phase", status.Phase, "stage", status.Stage, "message", status.Message)
		c.recordEvent(ctx, status)
	}
	return nil
}

func (c *rolloutClient) patch(ctx context.Context, kind types.PatchType, content any, subresource ...string) error {
	body, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return c.fenced.Do(ctx, refOf(c.key), func(ctx context.Context, rollouts dynamic.ResourceInterface) error {
		_, err := rollouts.Patch(ctx, c.key.Name, kind, body, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
		return err
	})
}

// recordEvent only logs a failure, since the status has the same information.
func (c *rolloutClient) recordEvent(ctx context.Context, status v1.RolloutStatus) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: c.key.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: v1.GroupVersion.String(), Kind: v1.RolloutKind, Namespace: c.key.Namespace, Name: c.key.Name, UID: c.rollout.UID,
		},
		Type: corev1.EventTypeNormal, Reason: string(status.Phase), Message: truncate(status.Message),
		Source: corev1.EventSource{Component: "slipway"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if status.Phase == v1.RolloutRollingBack || meta.IsStatusConditionTrue(status.Conditions, v1.ConditionStalled) {
		event.Type = corev1.EventTypeWarning
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := core.NewForConfigAndClient(c.fenced.Config(), c.fenced.HTTPClient())
	if err == nil {
		_, err = client.Events(c.key.Namespace).Create(ctx, event, metav1.CreateOptions{})
	}
	if err != nil {
		logging.From(ctx).Debug("could not record an event", "error", err)
	}
}

const (
	// maxListed and maxClusterMessage keep the status and the State small, whatever the clusters' errors are.
	maxListed, maxClusterMessage = 50, 600
	// maxStatusMessage is within the API's limit on a condition's message.
	maxStatusMessage = 8000
)

// phaseStatus returns a status that has only the phase, its message and the conditions that follow from it.
func phaseStatus(rollout *v1.Rollout, phase v1.RolloutPhase, message string) v1.RolloutStatus {
	if len(message) > maxStatusMessage {
		message = strings.ToValidUTF8(message[:maxStatusMessage], "") + "..."
	}
	return v1.RolloutStatus{
		ObservedGeneration: rollout.Generation, Phase: phase, Message: message, Events: rollout.Status.Events, Readings: rollout.Status.Readings,
		Conditions: Conditions(rollout.Status.Conditions, rollout.Generation, phase, message),
	}
}

// Conditions returns a copy of the conditions of a rollout or a channel, updated to a phase.
func Conditions(before []metav1.Condition, generation int64, phase v1.RolloutPhase, message string) []metav1.Condition {
	conditions := slices.Clone(before)
	set := func(kind string, isTrue bool) {
		if !isTrue && kind != v1.ConditionReady {
			meta.RemoveStatusCondition(&conditions, kind)
			return
		}
		condition := metav1.Condition{Type: kind, Reason: string(phase), Message: message, ObservedGeneration: generation}
		condition.Status = metav1.ConditionFalse
		if isTrue {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&conditions, condition)
	}
	stalled := phase == v1.RolloutBlocked || (phase.Finished() && phase != v1.RolloutSucceeded)
	set(v1.ConditionReady, phase == v1.RolloutSucceeded)
	set(v1.ConditionReconciling, !stalled && !phase.Finished())
	set(v1.ConditionStalled, stalled)
	return conditions
}

// fullStatus adds the stages, the counts, and the clusters that most need attention.
func fullStatus(rollout *v1.Rollout, s *State, seen []observation, d decision) v1.RolloutStatus {
	status := phaseStatus(rollout, d.phase, d.message)
	status.Stage, status.Events = s.current().Name, s.Events
	status.Readings = readings(rollout, s, seen)
	for i, stage := range s.Stages {
		status.Stages = append(status.Stages, v1.StageStatus{Name: stage.Name, Passed: i < s.Stage})
		status.Members = append(status.Members, v1.StageMembers{Stage: stage.Name, Clusters: namesInStage(s, i)})
	}
	for i := range s.Clusters {
		c := &s.Clusters[i]
		addCount(&status.Counts, c.State)
		if c.Stage == NoStage {
			continue
		}
		addCount(&status.Stages[c.Stage].Counts, c.State)
		if message := clusterMessage(c, &seen[i], rollout.Spec.IncludeUnhealthy); message != "" || c.changing() {
			status.Clusters = append(status.Clusters, v1.RolloutCluster{
				Namespace: c.Namespace, Name: c.Name, Stage: s.Stages[c.Stage].Name, State: c.State, Message: message,
			})
		}
	}
	order := []v1.MoveState{
		v1.MoveStuck, v1.MoveFailed, v1.MoveRolledBack, v1.MoveReturning, v1.MoveUpdated, v1.MoveMoving, v1.MoveDeferred, v1.MoveSkipped,
	}
	slices.SortStableFunc(status.Clusters, func(a, b v1.RolloutCluster) int {
		return slices.Index(order, a.State) - slices.Index(order, b.State)
	})
	status.Clusters = status.Clusters[:min(len(status.Clusters), maxListed)]
	return status
}

func clusterMessage(c *Cluster, o *observation, includeUnhealthy bool) string {
	switch {
	case c.Failure != "" && c.Note != "":
		return c.Failure + "; " + c.Note
	case c.Failure != "" || c.Note != "":
		return c.Failure + c.Note
	case c.State == v1.MoveDeferred:
		return truncate(o.deferReason(includeUnhealthy))
	case c.changing() || c.offTarget() || (c.State == v1.MoveUpdated && (!c.NotReadySince.IsZero() || o.health.inconclusive != "")):
		return truncate(o.waitReason(c.destination()))
	}
	return ""
}

func addCount(counts *v1.RolloutCounts, state v1.MoveState) {
	counts.Total++
	switch state {
	case v1.MovePending:
		counts.Pending++
	case v1.MoveDeferred:
		counts.Deferred++
	case v1.MoveMoving, v1.MoveReturning:
		counts.Moving++
	case v1.MoveUpdated:
		counts.Updated++
	case v1.MoveDone:
		counts.Done++
	case v1.MoveFailed, v1.MoveStuck:
		counts.Failed++
	case v1.MoveRolledBack:
		counts.RolledBack++
	case v1.MoveSkipped:
		counts.Skipped++
	}
}

func truncate(message string) string {
	if utf8.RuneCountInString(message) > maxClusterMessage {
		return string([]rune(message)[:maxClusterMessage]) + "..."
	}
	return message
}
