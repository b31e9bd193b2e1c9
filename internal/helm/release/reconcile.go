package release

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/object"
)

// Apply returns when the release is deployed as wanted and its objects are ready. It writes nothing if that is so
// already. It reports the result of each action, and records it as an Event.
func (e *Engine) Apply(ctx context.Context, want Release) error {
	if err := Validate(want.Spec); err != nil {
		return err
	}
	return e.with(ctx, e.live, want, func(t target) error {
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		if err := takeOwnership(ctx, req.target); err != nil {
			return err
		}
		return reconcile(ctx, req)
	})
}

// reconcile runs one action at a time, until the release is in sync or its retries are used up.
func reconcile(ctx context.Context, req request) error {
	tried := attempts{start: time.Now(), done: map[action]int{}}
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 30 * time.Second}
	for {
		seen, err := observe(ctx, req)
		if err != nil {
			return errors.Join(tried.failure, err)
		}
		req.Chart = seen.chart
		seen.busy = seen.busy && tried.done[actionWait] < 2
		seen.untested = seen.untested && tried.done[actionTest] == 0
		policy := retryPolicyOf(req.Release, tried.kind)
		next := nextAction(seen, tried, policy)
		// Drift detection reads every object, so it comes last, and not after Helm has just applied and awaited them.
		if next == actionNone && tried.done[actionInstall]+tried.done[actionUpgrade] == 0 {
			seen.objects, err = detectDrift(ctx, req)
			if err != nil {
				return err
			}
			next = nextAction(seen, tried, policy)
		}
		logging.From(ctx).Debug("chose Helm action", "release", req.Ref(),
			"status", seen.status, "action", next, "failures", tried.failures)

		switch {
		case next == actionNone, next == actionCorrectDrift:
			if err := correctDrift(ctx, req.target, seen.objects.drifted()); err != nil {
				return err
			}
			return waitHealthy(ctx, req.target, seen.objects)
		case next == actionGiveUp:
			return tried.failure
		case tried.done[next] > 2:
			return fmt.Errorf("still needs %s after three; is something else changing it?", next)
		case tried.isRetry(next):
			pause := backoff.Step()
			if policy.interval > 0 {
				pause = wait.Jitter(policy.interval, 0.2)
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return errors.Join(tried.failure, ctx.Err())
			}
		}
		result, err := runAction(ctx, req, next, tried)
		if err != nil {
			return err
		}
		if err := tried.record(result); err != nil {
			return err
		}
	}
}

// actionResult is what came of an action that ran to its end.
type actionResult struct {
	action action
	// failure is nil if the action succeeded, or if the spec says to ignore its failure.
	failure error
	// newRevision says that the action stored a revision, even if it then failed.
	newRevision bool
	message     string
}

// runAction runs one action and records an Event for it. The action's own failure is in the result. An error means
// that the action was refused or interrupted, which ends the Apply.
func runAction(ctx context.Context, req request, next action, tried attempts) (result actionResult, err error) {
	result.action = next
	var undo *remediation
	switch {
	case next == actionWait:
		return result, waitForPending(ctx, req.target)
	case tried.unremediated && (next == actionRollback || next == actionUninstall):
		undo, err = newRemediation(req.history, next, tried.kind)
	case next == actionUninstall:
		err = checkReplacement(ctx, req)
	}
	if err != nil {
		return result, err
	}
	if next != actionLabel {
		object.Report(ctx, "running Helm %s", next)
	}

	revisionsBefore := req.history.created
	switch next {
	case actionInstall:
		err = install(ctx, req)
	case actionUpgrade:
		err = upgrade(ctx, req)
	case actionTest:
		err = runTests(ctx, req.target)
	case actionRollback:
		err = rollback(ctx, req.target, undo)
	case actionUninstall:
		err = uninstall(ctx, req.target, undo)
	case actionUnlock:
		err = unlock(ctx, req.history)
	case actionLabel:
		err = req.history.addLabels(ctx, revisionLabels(req.target))
	}
	result.newRevision = req.history.created > revisionsBefore

	if err != nil && ctx.Err() != nil {
		if result.newRevision {
			unlockInterrupted(ctx, req.history)
		}
		return result, errors.Join(tried.failure, fmt.Errorf("%s was interrupted: %w", next, joinOnce(err, ctx.Err())))
	}
	e := actionEvent(ctx, req.history, next, err)
	recordEvent(ctx, req.target, e)
	result.message = e.message
	if next != actionTest || !req.ignoresTestFailures(revisionOf(req.history.newest())) {
		result.failure = err
	}
	return result, nil
}

// attempts is what one Apply has tried so far. It is not stored, so each Apply has all of the spec's retries.
type attempts struct {
	start time.Time
	// kind is actionInstall or actionUpgrade, whichever ran last. Its policy governs the failures.
	kind     action
	failures int
	// failure is the last failure of an install, upgrade or test, and elapsed is the time from start until then.
	failure error
	elapsed time.Duration
	// unremediated says that the last failure has been neither remediated nor retried.
	unremediated bool
	// done counts the actions that have succeeded since the last failure.
	done map[action]int
}

// isRetry reports whether next repeats an action that has failed, and so must follow a pause.
func (a attempts) isRetry(next action) bool {
	return a.failures > 0 && (next == actionInstall || next == actionUpgrade || next == actionTest && len(a.done) == 0)
}

// record adds an action's result. It returns an error for a failure that is neither retried nor remediated.
func (a *attempts) record(r actionResult) error {
	deploys := r.action == actionInstall || r.action == actionUpgrade
	if deploys {
		a.kind = r.action
	}
	switch {
	case r.failure == nil:
		a.done[r.action]++
		if a.unremediated && (r.action == actionRollback || r.action == actionUninstall) {
			a.failure = fmt.Errorf("%w; %s", a.failure, r.message)
		}
		a.unremediated = a.unremediated && (r.action == actionUnlock || r.action == actionWait)
		return nil
	case r.action == actionTest && a.kind == "":
		// An earlier Apply deployed this revision, which may have been in use for long, so it is not remediated.
		return fmt.Errorf("test failed: %w", r.failure)
	case r.action == actionTest || deploys && r.newRevision:
		a.failures++
		a.failure = fmt.Errorf("%s failed: %w", r.action, r.failure)
		a.unremediated, a.elapsed = true, time.Since(a.start)
		clear(a.done)
		return nil
	default:
		// Either Helm changed nothing, as with a chart that does not render, or the remediation itself failed.
		return errors.Join(a.failure, fmt.Errorf("%s failed: %w", r.action, r.failure))
	}
}

// joinOnce joins cause to err, unless err wraps it already.
func joinOnce(err, cause error) error {
	if errors.Is(err, cause) {
		return err
	}
	return errors.Join(err, cause)
}
