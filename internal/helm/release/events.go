package release

import (
	"context"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// event describes the result of an action. Its reason is the one that Flux gives the same result, if Flux has one.
type event struct {
	// revision is the newest after the action, or 0.
	revision        int
	reason, message string
	warning         bool
}

func actionEvent(ctx context.Context, h *history, a action, failure error) event {
	e := event{warning: failure != nil}
	subject := "release " + h.ref.String()
	if last, _ := h.last(); last != nil { // The next observe reports a revision that cannot be read.
		e.revision = last.Version
		subject = fmt.Sprintf("revision %d, chart %s %s", last.Version, last.Chart.Name(), last.Chart.Metadata.Version)
	}
	word := strings.ToUpper(string(a[:1])) + string(a[1:])
	switch {
	case failure != nil:
		e.reason, e.message = word+"Failed", fmt.Sprintf("Helm %s failed: %v", a, redact.Error(ctx, failure))
	case a == actionUnlock:
		e.reason, e.message = "PendingRelease", "cleared a stale pending state: "+subject
	case a == actionLabel:
		e.reason, e.message = "Claimed", "taken on as it is: "+subject
	default:
		e.reason, e.message = word+"Succeeded", fmt.Sprintf("Helm %s succeeded: %s", a, subject)
	}
	return e
}

func driftEvent(ctx context.Context, t target, drifted objectDiffs, failure error) event {
	names := make([]string, len(drifted))
	for i, diff := range drifted {
		names[i] = redact.Sprintf(ctx, "%s", object.RefOf(diff.desired))
	}
	e := actionEvent(ctx, t.history, actionCorrectDrift, failure)
	switch {
	case failure != nil:
		e.reason = "DriftCorrectionFailed"
	case t.correctsDrift():
		e.reason, e.message = "DriftCorrected", "repaired drift in "+strings.Join(names, ", ")
	default:
		e.reason, e.message, e.warning = helmv2.DriftDetectedReason, "left drift in "+strings.Join(names, ", "), true
	}
	return e
}

// recordEvent reports e to the user, and tries to create an Event on the Secret that holds the revision.
func recordEvent(ctx context.Context, t target, e event) {
	object.Report(ctx, "%s", problem.Text(e.message))
	ref, now := t.Ref(), metav1.Now()
	record := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: fmt.Sprintf("%s.%x", ref.ReleaseName, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: gvr.Secret.Kind, Namespace: ref.Namespace,
			Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", ref.ReleaseName, max(e.revision, 1)),
		},
		Type: corev1.EventTypeNormal, Reason: e.reason, Message: strings.ToValidUTF8(e.message[:min(len(e.message), 1024)], ""),
		Source: corev1.EventSource{Component: object.FieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if e.warning {
		record.Type = corev1.EventTypeWarning
	}
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	if e.reason == helmv2.DriftDetectedReason {
		// Every Apply finds uncorrected drift again. A fixed name gives it only one Event.
		record.Name = ref.ReleaseName + "." + digestOf([]any{e.revision, e.message})[:16]
		if _, err := t.cluster.client.Get(ctx, object.NewRef(gvr.Event, ref.Namespace, record.Name)); err == nil {
			return
		}
	}
	if core, err := t.cluster.core(); err == nil {
		_, _ = core.Events(ref.Namespace).Create(ctx, record, metav1.CreateOptions{})
	}
}
