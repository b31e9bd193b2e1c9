package standin

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// desired is what a HelmRelease asks Helm to deploy.
type desired struct {
	chart        *helmchart.Chart
	values       map[string]any
	valuesDigest string
}

// releaseReconciler runs Helm's actions for one reconcile of a HelmRelease, and records them in its status.
type releaseReconciler struct {
	client     client.Client
	helm       *helmClient
	hr         *helmv2.HelmRelease
	want       desired
	saveStatus func() error
}

type actionKind int

const (
	deploying actionKind = iota
	remediating
	testingRelease
	unlocking
	correctingDrift
)

// releaseAction is one thing to do to a release.
type releaseAction struct {
	kind    actionKind
	name    string
	timeout time.Duration
	// run returns an error only if the action left no trace in Helm's storage. Such a failure uses up no retry.
	run func() error
}

// stalledError says that nothing more can be done until the HelmRelease changes or its failures are reset.
type stalledError struct{ reason, message string }

func (e stalledError) Error() string { return e.message }

// reconcile runs actions until the release is in sync. It ends early after a remediation, or when a kind of action would
// run twice, so that retries go through the work queue's back-off.
func (r releaseReconciler) reconcile(ctx, waitCtx context.Context) (ctrl.Result, error) {
	hr, done := r.hr, map[actionKind]bool{}
	for {
		next, err := r.nextAction(ctx)
		if stalled, ok := errors.AsType[stalledError](err); ok {
			return r.stall(stalled)
		}
		if err != nil {
			conditions.MarkFalse(hr, fluxmeta.ReadyCondition, "StateError", "Could not determine release state: %s", err)
			return ctrl.Result{}, err
		}
		if next == nil {
			markInSync(hr)
			return ctrl.Result{RequeueAfter: hr.GetRequeueAfter()}, nil
		}
		if done[next.kind] {
			return r.retryLater()
		}
		done[next.kind] = true

		message := fmt.Sprintf("Running '%s' action with timeout of %s", next.name, next.timeout)
		conditions.MarkReconciling(hr, fluxmeta.ProgressingReason, "%s", message)
		if next.kind == deploying {
			conditions.MarkUnknown(hr, fluxmeta.ReadyCondition, fluxmeta.ProgressingReason, "%s", message)
		}
		if err := r.saveStatus(); err != nil {
			return ctrl.Result{}, err
		}
		err = next.run()
		if waitCtx.Err() != nil {
			conditions.MarkFalse(hr, fluxmeta.ReadyCondition, fluxmeta.HealthCheckCanceledReason, "The HelmRelease has changed")
			return ctrl.Result{}, nil
		}
		summarizeReady(hr)
		if err != nil {
			return r.retryLater()
		}
		if next.kind == remediating {
			if policy := hr.GetActiveRemediation(); policy.RetriesExhausted(hr) && !policy.IsUninstallAfterUpgrade() {
				return r.stall(r.retriesExceeded(policy))
			}
			return r.retryLater()
		}
	}
}

func (r releaseReconciler) stall(why stalledError) (ctrl.Result, error) {
	r.hr.Status.ObservedGeneration = r.hr.Generation
	conditions.MarkStalled(r.hr, why.reason, "%s", why.message)
	return ctrl.Result{}, nil
}

// retryLater requeues with back-off, or after the interval of the RetryOnFailure strategy.
func (r releaseReconciler) retryLater() (ctrl.Result, error) {
	cause := conditions.GetMessage(r.hr, fluxmeta.ReadyCondition)
	conditions.MarkReconciling(r.hr, fluxmeta.ProgressingWithRetryReason, "%s", cause)
	if retry := r.hr.GetActiveRetry(false); retry != nil {
		r.hr.Status.ObservedGeneration = r.hr.Generation
		return ctrl.Result{RequeueAfter: retry.GetRetryInterval()}, nil
	}
	return ctrl.Result{}, errors.New(cause)
}

// nextAction compares Helm's storage with the HelmRelease's spec and status.history. It returns nil if they are in sync.
func (r releaseReconciler) nextAction(ctx context.Context) (*releaseAction, error) {
	hr, latest := r.hr, r.hr.Status.History.Latest()
	stored, err := r.helm.lastRevision()
	switch {
	case err != nil:
		return nil, err
	case stored == nil || stored.Info.Status == common.StatusUninstalled:
		return r.ifRetriesRemain(hr.GetInstall().GetRemediation(), r.install())
	case stored.Info.Status.IsPending():
		return r.unlock(stored), nil
	case !matches(latest, stored) || latest.Status != stored.Info.Status.String():
		// Something else wrote this revision. Flux always takes such a release over with an upgrade.
		hr.Status.ClearHistory()
		return r.upgrade(), nil
	case stored.Info.Status != common.StatusDeployed:
		return r.remediation()
	case r.outOfSync(latest):
		return r.ifRetriesRemain(hr.GetUpgrade().GetRemediation(), r.upgrade())
	case hr.GetTest().Enable && !latest.HasBeenTested():
		return r.test(), nil
	case hr.GetTest().Enable && latest.HasTestInPhase(releasev1.HookPhaseFailed.String()) && !ignoresTestFailures(hr):
		return r.remediation()
	}
	return r.driftCorrection(ctx, stored)
}

func (r releaseReconciler) outOfSync(latest *helmv2.Snapshot) bool {
	spec, status, want := r.hr.Spec, r.hr.Status, r.want
	return latest.ChartName != want.chart.Name() || latest.ChartVersion != want.chart.Metadata.Version ||
		latest.ConfigDigest != want.valuesDigest ||
		status.ObservedPostRenderersDigest != digestOf(spec.PostRenderers) ||
		status.ObservedCommonMetadataDigest != digestOf(spec.CommonMetadata)
}

func (r releaseReconciler) ifRetriesRemain(policy helmv2.Remediation, next *releaseAction) (*releaseAction, error) {
	if policy.RetriesExhausted(r.hr) && r.hr.GetActiveRetry(false) == nil {
		return nil, r.retriesExceeded(policy)
	}
	return next, nil
}

func (r releaseReconciler) retriesExceeded(policy helmv2.Remediation) stalledError {
	return stalledError{
		reason:  "RetriesExceeded",
		message: fmt.Sprintf("Failed to %s after %d attempt(s)", r.hr.Status.LastAttemptedReleaseAction, policy.GetFailureCount(r.hr)),
	}
}

// remediation returns the action for a release whose last revision or tests have failed.
func (r releaseReconciler) remediation() (*releaseAction, error) {
	hr, policy := r.hr, r.hr.GetActiveRemediation()
	switch {
	case policy == nil || policy.GetFailureCount(hr) == 0 || hr.GetActiveRetry(false) != nil:
		return r.upgrade(), nil
	case policy.RetriesExhausted(hr) && !policy.MustRemediateLastFailure():
		return nil, r.retriesExceeded(policy)
	case policy.GetStrategy() == helmv2.UninstallRemediationStrategy:
		return r.uninstall(), nil
	}
	previous := hr.Status.History.Previous(ignoresTestFailures(hr))
	if previous == nil {
		return nil, stalledError{reason: "MissingRollbackTarget", message: "status.history has no revision to roll back to"}
	}
	stored, err := r.helm.revision(previous.Version)
	if err != nil {
		return nil, err
	}
	if !matches(previous, stored) {
		return r.upgrade(), nil
	}
	return r.rollback(previous), nil
}

func (r releaseReconciler) install() *releaseAction {
	timeout := r.hr.GetInstall().GetTimeout(r.hr.GetTimeout()).Duration
	return &releaseAction{kind: deploying, name: "install", timeout: timeout, run: func() error {
		r.hr.Status.ClearHistory()
		return r.deploy(helmv2.ReleaseActionInstall, r.helm.install, helmv2.InstallSucceededReason, helmv2.InstallFailedReason)
	}}
}

func (r releaseReconciler) upgrade() *releaseAction {
	timeout := r.hr.GetUpgrade().GetTimeout(r.hr.GetTimeout()).Duration
	return &releaseAction{kind: deploying, name: "upgrade", timeout: timeout, run: func() error {
		return r.deploy(helmv2.ReleaseActionUpgrade, r.helm.upgrade, helmv2.UpgradeSucceededReason, helmv2.UpgradeFailedReason)
	}}
}

// deploy runs an install or an upgrade, and sets the Released condition to one of the two reasons.
func (r releaseReconciler) deploy(action helmv2.ReleaseAction, run func(desired) error, succeeded, failed string) error {
	hr := r.hr
	hr.Status.LastAttemptedReleaseAction = action
	conditions.Delete(hr, helmv2.TestSuccessCondition)
	conditions.Delete(hr, helmv2.RemediatedCondition)
	stored, err := r.recordRevision(action, func() error { return run(r.want) })
	if stored {
		hr.Status.ObservedPostRenderersDigest = digestOf(hr.Spec.PostRenderers)
		hr.Status.ObservedCommonMetadataDigest = digestOf(hr.Spec.CommonMetadata)
	}
	if err == nil {
		conditions.MarkTrue(hr, helmv2.ReleasedCondition, succeeded, "Helm %s succeeded for %s", action, describe(hr.Status.History.Latest()))
		if hr.GetTest().Enable {
			conditions.MarkUnknown(hr, helmv2.TestSuccessCondition, "AwaitingTests", "The release's tests have not run yet")
		}
		return nil
	}
	hr.Status.Failures++
	conditions.MarkFalse(hr, helmv2.ReleasedCondition, failed, "Helm %s failed for release %s/%s with chart %s@%s: %s",
		action, hr.GetReleaseNamespace(), hr.GetReleaseName(), r.want.chart.Name(), r.want.chart.Metadata.Version, err)
	if !stored {
		return err
	}
	hr.GetActiveRemediation().IncrementFailureCount(hr)
	return nil
}

func (r releaseReconciler) rollback(to *helmv2.Snapshot) *releaseAction {
	timeout := r.hr.GetRollback().GetTimeout(r.hr.GetTimeout()).Duration
	return &releaseAction{kind: remediating, name: "rollback", timeout: timeout, run: func() error {
		stored, err := r.recordRevision(helmv2.ReleaseActionRollback, func() error { return r.helm.rollback(to.Version) })
		markRemediated(r.hr, "Helm rollback to previous "+describe(to), helmv2.RollbackSucceededReason, helmv2.RollbackFailedReason, err)
		if stored {
			return nil
		}
		return err
	}}
}

func (r releaseReconciler) uninstall() *releaseAction {
	timeout := r.hr.GetUninstall().GetTimeout(r.hr.GetTimeout()).Duration
	return &releaseAction{kind: remediating, name: "uninstall", timeout: timeout, run: func() error {
		latest := r.hr.Status.History.Latest()
		err := r.helm.uninstall(latest.Name)
		if err == nil {
			latest.Status = common.StatusUninstalled.String()
		}
		markRemediated(r.hr, "Helm uninstall remediation for "+describe(latest), helmv2.UninstallSucceededReason, helmv2.UninstallFailedReason, err)
		return err
	}}
}

func (r releaseReconciler) test() *releaseAction {
	hr := r.hr
	timeout := hr.GetTest().GetTimeout(hr.GetTimeout()).Duration
	return &releaseAction{kind: testingRelease, name: "test", timeout: timeout, run: func() error {
		latest := hr.Status.History.Latest()
		hooks, err := r.helm.test()
		latest.SetTestHooks(hooks)
		if err == nil {
			conditions.MarkTrue(hr, helmv2.TestSuccessCondition, helmv2.TestSucceededReason, "Helm test succeeded for %s", describe(latest))
			return nil
		}
		hr.Status.Failures++
		conditions.MarkFalse(hr, helmv2.TestSuccessCondition, helmv2.TestFailedReason, "Helm test failed for %s: %s", describe(latest), err)
		if !latest.HasBeenTested() {
			return err
		}
		if !ignoresTestFailures(hr) {
			hr.GetActiveRemediation().IncrementFailureCount(hr)
		}
		return nil
	}}
}

// unlock marks a pending revision as failed, since Helm refuses to upgrade a release that has one.
func (r releaseReconciler) unlock(pending *releasev1.Release) *releaseAction {
	return &releaseAction{kind: unlocking, name: "unlock", timeout: r.hr.GetTimeout().Duration, run: func() error {
		message := fmt.Sprintf("Unlocked revision %d, which was %s", pending.Version, pending.Info.Status)
		conditions.MarkFalse(r.hr, helmv2.ReleasedCondition, "PendingRelease", "%s", message)
		pending.SetStatus(common.StatusFailed, message)
		return r.helm.config.Releases.Update(pending)
	}}
}
