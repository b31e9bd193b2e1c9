package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
)

var (
	// errHelmFailed wraps the failure of a Helm action, as opposed to a failure of Flux.
	errHelmFailed = errors.New("failed under Flux")
	// errInterrupted wraps an action that Flux cancelled and then counted as a failure.
	errInterrupted = errors.New("interrupted under Flux")
)

// fluxStatus holds the fields that tell the state of a HelmRelease, a HelmChart or a HelmRepository.
type fluxStatus struct {
	// Generation is metadata.generation. It is exported because object.Into panics on a field that it cannot set.
	Generation int64 `json:"-"`

	ObservedGeneration      int64              `json:"observedGeneration"`
	LastAttemptedGeneration int64              `json:"lastAttemptedGeneration"`
	LastHandledReconcileAt  string             `json:"lastHandledReconcileAt"`
	Conditions              []metav1.Condition `json:"conditions"`
	Artifact                *struct{}          `json:"artifact"`
}

func statusOf(o *unstructured.Unstructured) (fluxStatus, error) {
	if o == nil {
		return fluxStatus{}, errors.New("it was deleted")
	}
	var typed struct {
		Status fluxStatus `json:"status"`
	}
	err := object.Into(o, &typed)
	typed.Status.Generation = o.GetGeneration()
	return typed.Status, err
}

func (s fluxStatus) observed() bool { return s.ObservedGeneration == s.Generation }

// condition returns a condition if it has this status and is for the current generation.
func (s fluxStatus) condition(conditionType string, status metav1.ConditionStatus) *metav1.Condition {
	c := meta.FindStatusCondition(s.Conditions, conditionType)
	if c == nil || c.Status != status || c.ObservedGeneration != s.Generation {
		return nil
	}
	return c
}

func (s fluxStatus) isTrue(conditionType string) bool {
	return meta.IsStatusConditionTrue(s.Conditions, conditionType)
}

// handled reports whether Flux has finished the reconcile that requestReconcile asked for. An empty token means no request.
func (s fluxStatus) handled(token string) bool {
	return token == "" || s.LastHandledReconcileAt == token
}

// progress returns a message that tells the user what Flux is doing.
func (s fluxStatus) progress() string {
	notReady := s.condition(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	if c := cmp.Or(notReady, s.condition(fluxmeta.ReconcilingCondition, metav1.ConditionTrue)); c != nil {
		return c.Message
	}
	return "Flux has not acted on it yet"
}

// isReady reports whether hr, which may be nil, is Ready at its current generation.
func isReady(hr *unstructured.Unstructured) bool {
	ready, _, _ := releaseReady("")(hr)
	return ready
}

// isReadyOrProgressing reports whether hr exists, is not suspended, and has not failed at its current generation.
func isReadyOrProgressing(hr *unstructured.Unstructured) bool {
	_, _, err := releaseReady("")(hr)
	return err == nil
}

// releaseReady checks that a HelmRelease is Ready at its current generation, after the request with this token.
func releaseReady(token string) object.Check {
	return func(o *unstructured.Unstructured) (bool, string, error) {
		s, err := statusOf(o)
		switch {
		case err != nil:
			return false, "", err
		case suspended(o): // Flux still sets observedGeneration, but Ready is from an earlier generation.
			return false, "", errors.New("it was suspended meanwhile")
		case !s.handled(token):
			return false, s.progress(), nil
		case s.observed() && s.isTrue(fluxmeta.ReadyCondition) && !s.isTrue(fluxmeta.ReconcilingCondition):
			return true, "", nil
		}
		return false, s.progress(), s.releaseFailure()
	}
}

var helmActionReason = regexp.MustCompile(`^(Install|Upgrade|Test|Rollback|Uninstall)`)

// releaseFailure returns the first failure that Flux reports, without waiting for its retries.
func (s fluxStatus) releaseFailure() error {
	notReady := s.condition(fluxmeta.ReadyCondition, metav1.ConditionFalse)
	if notReady == nil {
		return nil
	}
	transient := []string{
		helmv2.DependencyNotReadyReason, "SourceNotReady", "PendingRelease",
		fluxmeta.ProgressingReason, fluxmeta.HealthCheckCanceledReason,
	}
	if slices.Contains(transient, notReady.Reason) {
		// If Flux cancels an action and has no retries left, it sets Stalled and leaves Ready unchanged.
		if stalled := s.condition(fluxmeta.StalledCondition, metav1.ConditionTrue); stalled != nil && s.observed() {
			return fmt.Errorf("%w: %s; %s", errInterrupted, stalled.Message, notReady.Message)
		}
		return nil
	}
	if helmActionReason.MatchString(notReady.Reason) {
		return s.helmFailure(notReady)
	}
	if notReady.Reason == helmv2.ArtifactFailedReason && !strings.HasPrefix(notReady.Message, "Could not load chart") {
		return nil // Flux's cache is stale, or source-controller is fetching again after a restart.
	}
	return fmt.Errorf("%s: %s", notReady.Reason, notReady.Message)
}

// helmFailure returns the error for a Ready condition whose reason names a Helm action, or nil if Flux is not done yet.
func (s fluxStatus) helmFailure(notReady *metav1.Condition) error {
	// Flux gives a condition the generation that is current when it writes it, so the result of an older generation's
	// action can look current.
	if s.LastAttemptedGeneration != s.Generation && notReady.Reason != helmv2.UninstallFailedReason {
		return nil
	}
	// Flux does not update Ready while it runs tests or corrects drift. Only the message of Reconciling shows that.
	if busy := meta.FindStatusCondition(s.Conditions, fluxmeta.ReconcilingCondition); busy != nil &&
		(strings.HasPrefix(busy.Message, "Running 'test'") || strings.HasPrefix(busy.Message, "Running 'correct")) {
		return nil
	}
	// After a remediation, Ready describes the rollback or uninstall, and these conditions describe the failure.
	for _, conditionType := range []string{helmv2.ReleasedCondition, helmv2.TestSuccessCondition} {
		switch cause := s.condition(conditionType, metav1.ConditionFalse); {
		case cause == nil || !strings.HasSuffix(cause.Reason, "Failed"):
		case strings.HasSuffix(cause.Message, context.Canceled.Error()):
			return fmt.Errorf("%w: %s", errInterrupted, cause.Message)
		case cause.Message == notReady.Message:
			return fmt.Errorf("%w: %s", errHelmFailed, cause.Message)
		default:
			return fmt.Errorf("%w: %s; %s", errHelmFailed, cause.Message, notReady.Message)
		}
	}
	if notReady.Reason == helmv2.UninstallSucceededReason { // The chart's name changed, so an install follows.
		return nil
	}
	return fmt.Errorf("%w: %s", errHelmFailed, notReady.Message)
}

// repositoryReady checks that Flux has fetched a HelmRepository's index.
func repositoryReady(token string) object.Check {
	return sourceCheck(token, func(s fluxStatus) bool { return s.handled(token) && s.isTrue(fluxmeta.ReadyCondition) })
}

// chartUsable checks a HelmChart as helm-controller does: an artifact is usable even while the repository is down.
func chartUsable(token string) object.Check {
	return sourceCheck(token, func(s fluxStatus) bool { return s.Artifact != nil && !s.isTrue(fluxmeta.StalledCondition) })
}

func sourceCheck(token string, done func(fluxStatus) bool) object.Check {
	return func(o *unstructured.Unstructured) (bool, string, error) {
		s, err := statusOf(o)
		if err != nil || s.observed() && done(s) {
			return err == nil, "", err
		}
		notReady := s.condition(fluxmeta.ReadyCondition, metav1.ConditionFalse)
		if notReady != nil && s.handled(token) && !lacksRepository(notReady) {
			return false, "", errors.New(notReady.Message)
		}
		return false, s.progress(), nil
	}
}

// lacksRepository reports whether a HelmChart failed only because its HelmRepository is not in source-controller's cache yet.
func lacksRepository(c *metav1.Condition) bool {
	return c.Reason == "NoSourceArtifact" || strings.HasPrefix(c.Message, "failed to get source")
}
