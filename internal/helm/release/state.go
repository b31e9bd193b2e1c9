package release

import (
	"context"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"slipway.dev/slipway/internal/helm/chart"
)

// state says how a release in Helm's storage differs from the desired one.
type state int

const (
	stateBusy          state = iota // Another Helm client may still be working on a pending revision.
	stateLocked                     // The newest revision is pending or uninstalling, and nothing is working on it.
	stateAbsent                     // There is no revision, or the newest is uninstalled.
	stateMoved                      // The target namespace or the chart's name changed, which an upgrade cannot do.
	stateInstallFailed              // The newest revision failed, and none before it was deployed.
	stateOutOfSync                  // The newest revision is not deployed, or has another chart or other values.
	stateUnmanaged                  // The revision is as wanted, but lacks this step's labels.
	stateUntested                   // The spec enables tests, and they have not passed on this revision.
	stateDrifted                    // Live objects differ from the revision's manifest.
	stateInSync
)

// action is one thing that the Engine does to a release. The values appear in messages, logs and Events' reasons.
type action string

const (
	actionNone         action = "none"
	actionInstall      action = "install"
	actionUpgrade      action = "upgrade"
	actionTest         action = "test"
	actionRollback     action = "rollback"
	actionUninstall    action = "uninstall"
	actionUnlock       action = "unlock"
	actionLabel        action = "claim" // Labels the newest revision, and touches none of its objects.
	actionCorrectDrift action = "repair"
	actionWait         action = "await"
	actionGiveUp       action = "give up"
)

// observation holds the facts from which a release's state follows.
type observation struct {
	// status is the newest revision's, or empty if there is none.
	status      rcommon.Status
	busy        bool
	canRollBack bool
	moved       bool
	// matches says that the newest revision has the wanted chart and values.
	matches  bool
	labelled bool
	untested bool
	// objects is nil until the caller has run detectDrift.
	objects objectDiffs
	// chart is the request's chart, with the exact version in place of a range if observe had to load it.
	chart chart.Ref
}

// observe compares the newest revision with the request. It loads no chart if the revision's labels say that it was
// made from this very one.
func observe(ctx context.Context, req request) (observation, error) {
	last, err := req.history.last()
	if err != nil || last == nil {
		return observation{chart: req.Chart}, err
	}
	markSensitiveIfChartReadsSecrets(ctx, last)
	input := last.Labels[inputLabel]
	sameInput := input == req.inputDigest()
	seen := observation{
		status:      last.Info.Status,
		busy:        pendingTimeLeft(req.target, last) > 0,
		canRollBack: req.history.rollbackTarget() > 0,
		moved:       last.Namespace != req.Spec.TargetNamespace,
		matches:     sameInput && sameVersionAndValues(req, last),
		labelled:    req.history.hasLabels(revisionLabels(req.target)),
		untested:    req.needsTests(last),
	}
	if !seen.matches {
		c, err := req.options.Charts.Load(ctx, req.Chart)
		if err != nil {
			return observation{}, err
		}
		req.Chart.Version = c.Metadata.Version
		renamed := c.Name() != last.Chart.Name()
		seen.moved = req.moves(last, c)
		// Another Helm client's revision has no input label, so it can match only a release that has no other input.
		plain := len(req.Chart.ValuesFiles)+len(req.Spec.PostRenderers) == 0 && req.Spec.CommonMetadata == nil
		seen.matches = !renamed && sameVersionAndValues(req, last) && (sameInput || input == "" && plain)
	}
	seen.chart = req.Chart
	if seen.moved {
		err = checkMove(ctx, req.target, last)
	}
	return seen, err
}

func sameVersionAndValues(req request, last *helmrelease.Release) bool {
	values := upgradeValues(req, last)
	return coreVersion(last.Chart.Metadata.Version) == coreVersion(req.Chart.Version) &&
		(len(last.Config)+len(values) == 0 || digestOf(last.Config) == digestOf(values))
}

// coreVersion drops a version's leading v and its build metadata, which Flux adds to some charts.
func coreVersion(version string) string {
	core, _, _ := strings.Cut(strings.TrimPrefix(version, "v"), "+")
	return core
}

// upToDate reports whether the release needs no install or upgrade.
func (o observation) upToDate() bool {
	return o.status == rcommon.StatusDeployed && o.matches && !o.moved
}

func (o observation) state() state {
	switch {
	case o.status.IsPending() && o.busy:
		return stateBusy
	case o.status.IsPending(), o.status == rcommon.StatusUninstalling:
		return stateLocked
	case o.status == "", o.status == rcommon.StatusUninstalled:
		return stateAbsent
	case o.moved:
		return stateMoved
	case o.status == rcommon.StatusFailed && !o.canRollBack:
		return stateInstallFailed
	case !o.upToDate():
		return stateOutOfSync
	case !o.labelled:
		return stateUnmanaged
	case o.untested:
		return stateUntested
	case len(o.objects.drifted()) > 0:
		return stateDrifted
	default:
		return stateInSync
	}
}

var actionForState = map[state]action{
	stateBusy:          actionWait,
	stateLocked:        actionUnlock, // An interrupted uninstall may have deleted nothing, so it is not finished.
	stateAbsent:        actionInstall,
	stateMoved:         actionUninstall,
	stateInstallFailed: actionInstall, // An upgrade would skip the install hooks, which have never finished.
	stateOutOfSync:     actionUpgrade,
	stateUnmanaged:     actionLabel,
	stateUntested:      actionTest,
	stateDrifted:       actionCorrectDrift,
	stateInSync:        actionNone,
}

// nextAction returns the action for the release's state, unless the policy has another answer to an earlier failure.
func nextAction(seen observation, tried attempts, policy retryPolicy) action {
	current := seen.state()
	if tried.failures > 0 && current != stateBusy && current != stateLocked {
		exhausted := policy.exhausted(tried)
		remediate := tried.unremediated && (!exhausted || policy.remediateLast)
		switch {
		case remediate && (policy.remediation == actionUninstall || policy.remediation == actionRollback && seen.canRollBack):
			return policy.remediation
		case exhausted:
			return actionGiveUp
		}
	}
	return actionForState[current]
}

// maxAttempts bounds `retries: -1` and RetryOnFailure, because Apply has to return. The next Apply starts again.
const maxAttempts = 4

// retryPolicy says how the failures of an install or an upgrade are handled.
type retryPolicy struct {
	// retries is negative for no limit.
	retries int
	// remediation is actionRollback or actionUninstall, or actionNone if no failure is ever remediated.
	remediation   action
	remediateLast bool
	// interval is the pause before a retry, if the spec gives one.
	interval time.Duration
	timeout  time.Duration
}

// retryPolicyOf returns the policy of spec.upgrade if kind is actionUpgrade, and otherwise that of spec.install.
func retryPolicyOf(r Release, kind action) retryPolicy {
	install, upgrade := r.policy().GetInstall(), r.policy().GetUpgrade()
	spec, retry, timeout := install.GetRemediation(), install.GetRetry(false), r.timeout(install.Timeout)
	if kind == actionUpgrade {
		spec, retry, timeout = upgrade.GetRemediation(), upgrade.GetRetry(false), r.timeout(upgrade.Timeout)
	}
	if retry != nil {
		return retryPolicy{retries: -1, remediation: actionNone, interval: retry.GetRetryInterval(), timeout: timeout}
	}
	policy := retryPolicy{retries: spec.GetRetries(), remediateLast: spec.MustRemediateLastFailure(), timeout: timeout}
	switch {
	case policy.retries == 0 && !policy.remediateLast:
		policy.remediation = actionNone
	case spec.GetStrategy() == helmv2.RollbackRemediationStrategy:
		// With no limit there is no last failure, so Flux rolls back every one.
		policy.remediation, policy.remediateLast = actionRollback, policy.remediateLast || policy.retries < 0
	default:
		policy.remediation = actionUninstall
	}
	return policy
}

func (p retryPolicy) exhausted(tried attempts) bool {
	if p.retries >= 0 {
		return tried.failures > p.retries
	}
	return tried.failures >= maxAttempts || tried.elapsed+p.interval >= p.timeout
}
