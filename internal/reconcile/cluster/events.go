package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/object"
)

// eventMessageLimit keeps a message within the API's 1 KiB.
const eventMessageLimit = 1000

// reportOutcome records an Event if the run has changed the Ready condition's reason or generation, so a retry that fails
// again adds none.
func reportOutcome(ctx context.Context, s *scope, now *v1.WorkloadCluster) {
	before := meta.FindStatusCondition(s.record.Status.Conditions, v1.ConditionReady)
	after := meta.FindStatusCondition(now.Status.Conditions, v1.ConditionReady)
	if after == nil || after.Reason == v1.ReasonProgressing || after.Reason == v1.ReasonDeleting {
		return
	}
	if s.move != nil && before != nil && before.Reason == v1.ReasonSucceeded && after.Reason == v1.ReasonSucceeded {
		return
	}
	if before == nil || before.Reason != after.Reason || before.ObservedGeneration != after.ObservedGeneration ||
		now.HasFailed() && !s.record.HasFailed() {
		recordEvent(ctx, s, after.Reason != v1.ReasonSucceeded && after.Reason != v1.ReasonSuspended, after.Reason, after.Message)
	}
}

// reportConsents passes each use of spec.allow to Options.Consent, and records Events for them unless the run is a retry.
func reportConsents(ctx context.Context, s *scope) {
	for _, use := range s.consents.Uses(&s.record.Spec) {
		if s.options.Consent != nil {
			s.options.Consent(use)
		}
	}
	if s.record.HasFailed() {
		return
	}
	for _, sentence := range describeConsents(s) {
		recordEvent(ctx, s, false, "ConsentUsed", sentence)
	}
}

// describeConsents returns a phrase for each entry of spec.allow that the run has used.
func describeConsents(s *scope) (phrases []string) {
	actions := map[v1.Consent][]string{}
	for _, use := range s.consents.Uses(&s.record.Spec) {
		actions[use.Consent] = append(actions[use.Consent], use.Action)
	}
	for _, given := range slices.Sorted(maps.Keys(actions)) {
		phrases = append(phrases, fmt.Sprintf("used %s to %s", given, graph.Some(actions[given])))
	}
	return phrases
}

// recordEvent records an Event about the record. Events are best effort, so a failure is only logged.
func recordEvent(ctx context.Context, s *scope, warning bool, reason, message string) {
	level, kind := slog.LevelInfo, corev1.EventTypeNormal
	if warning {
		level, kind = slog.LevelWarn, corev1.EventTypeWarning
	}
	logging.From(ctx).Log(ctx, level, "event", "reason", reason, "message", message)

	now, about := metav1.Now(), RecordRef(keyOf(s.record))
	event, err := object.From(&corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: about.Namespace, GenerateName: about.Name + "-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name, UID: s.record.UID,
		},
		Source:         corev1.EventSource{Component: object.FieldManager},
		Type:           kind,
		Reason:         reason,
		Message:        shorten(message, eventMessageLimit),
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	})
	var events dynamic.ResourceInterface
	if err == nil {
		events, err = s.admin.Resource(object.RefOf(event))
	}
	if err == nil {
		_, err = events.Create(ctx, event, metav1.CreateOptions{FieldManager: object.FieldManager})
	}
	if err != nil {
		logging.From(ctx).Debug("could not record an event", "error", err)
	}
}
