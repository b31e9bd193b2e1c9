package release

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
)

// HandToFlux prepares a release for a HelmRelease that is about to be created or resumed. It takes ownership of the
// release, waits for a helm command that is working on it, and makes its objects safe for Flux to upgrade.
func (e *Engine) HandToFlux(ctx context.Context, want Release) error {
	return e.with(ctx, e.live, want, func(t target) error {
		if err := takeOwnership(ctx, t); err != nil {
			return err
		}
		last, err := t.history.last()
		if err == nil && pendingTimeLeft(t, last) > 0 {
			err = waitForPending(ctx, t)
		}
		if err == nil && t.history.installed() {
			err = t.history.addLabels(ctx, ownerLabels(t))
		}
		if err != nil {
			return err
		}
		return transferObjects(ctx, t, fluxManager)
	})
}

// HandToCLI lets the helm CLI change a release that Flux has run, without --force-conflicts.
func (e *Engine) HandToCLI(ctx context.Context, ref Ref) error {
	return e.withRef(ctx, ref, func(t target) error { return transferObjects(ctx, t, cliManager) })
}

// TakeFromFlux labels the newest revision as made from want, so that Apply does not upgrade it. The caller must have
// checked that Flux made it from the same chart and values, and must have deleted its HelmRelease.
func (e *Engine) TakeFromFlux(ctx context.Context, want Release) error {
	return e.with(ctx, e.live, want, func(t target) error {
		t, err := resolveChart(ctx, t)
		if err != nil {
			return err
		}
		if err := takeOwnership(ctx, t); err != nil {
			return err
		}
		if err := transferObjects(ctx, t, cliManager); err != nil {
			return err
		}
		// The labels come last, because a run that finds them does not call TakeFromFlux again.
		return t.history.addLabels(ctx, revisionLabels(t))
	})
}

// transferObjects gives manager the fields that Helm has set in the release's objects. For Flux it also sets the keep
// policy on the protected ones, because Flux's first upgrade may drop them, and Helm then reads the live object's policy.
func transferObjects(ctx context.Context, t target, manager string) error {
	revisions, err := t.history.liveRevisions()
	if err != nil || len(revisions) == 0 {
		return err
	}
	objects, err := t.cluster.objectsOf(ctx, revisions...)
	if err != nil {
		return err
	}
	last := revisions[0]
	return forEach(without(objects, nil), func(_ int, o *unstructured.Unstructured) error {
		live, err := t.cluster.find(ctx, o)
		if err != nil || live == nil || inOtherRelease(live, last.Name, last.Namespace) {
			return err
		}
		if last.ApplyMethod == string(helmrelease.ApplyMethodServerSideApply) {
			err = t.cluster.transferHelmFields(ctx, live, manager)
		}
		if err == nil && manager == fluxManager && t.options.protects(live) {
			err = setKeepPolicy(ctx, t.cluster.client, live)
		}
		return err
	})
}

// Verify reports whether a release that Flux calls Ready is deployed as wanted and has not drifted since. If so, it
// labels the release and waits for it to be healthy.
func (e *Engine) Verify(ctx context.Context, want Release) (current bool, err error) {
	err = e.with(ctx, e.live, want, func(t target) error {
		last, err := t.history.last()
		if err != nil || last == nil || last.Info.Status != rcommon.StatusDeployed {
			return err
		}
		req, err := resolve(ctx, t)
		if err != nil || !sameVersionAndValues(req, last) {
			return err
		}
		diffs, err := detectDrift(ctx, req)
		if err != nil || req.correctsDrift() && len(diffs.drifted()) > 0 {
			return err
		}
		current = true
		if err := req.history.addLabels(ctx, revisionLabels(req.target)); err != nil {
			return err
		}
		return waitHealthy(ctx, req.target, diffs)
	})
	return current, err
}

// MarkDelivered labels a release that Flux has just deployed from want, and waits for it to be healthy.
func (e *Engine) MarkDelivered(ctx context.Context, want Release) error {
	return e.with(ctx, e.live, want, func(t target) error {
		t, err := resolveChart(ctx, t)
		if err != nil {
			return err
		}
		if err := t.history.addLabels(ctx, revisionLabels(t)); err != nil {
			return err
		}
		if !t.history.installed() {
			return errors.New("its HelmRelease is Ready, but Helm has no such release; apply again")
		}
		diffs, err := detectDrift(ctx, request{target: t})
		if err != nil {
			return err
		}
		return waitHealthy(ctx, t, diffs)
	})
}

// MarkOwned labels a release as this step's. Call it before deleting the HelmRelease that proves who owns the release.
func (e *Engine) MarkOwned(ctx context.Context, want Release) error {
	return e.with(ctx, e.live, want, func(t target) error { return t.history.addLabels(ctx, ownerLabels(t)) })
}

// ReplaceHeldBackCRDs applies the outdatedCRDs of a release that Flux has deployed.
func (e *Engine) ReplaceHeldBackCRDs(ctx context.Context, want Release) error {
	return e.with(ctx, e.live, want, func(t target) error {
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		outdated, err := outdatedCRDs(ctx, req)
		if err != nil {
			return err
		}
		return reapply(ctx, req.target, outdated)
	})
}

// Trouble says why a failed hook or an object of the release's newest revision is not ready, or "" if it finds no reason.
func (e *Engine) Trouble(ctx context.Context, want Release) (why string) {
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	_ = e.with(ctx, e.live, want, func(t target) error { // The caller has a failure to report already.
		last, err := t.history.last()
		if err != nil || last == nil {
			return err
		}
		objects, err := t.cluster.objectsOf(ctx, last)
		for _, hook := range last.Hooks {
			if hook.LastRun.Phase == helmrelease.HookPhaseFailed {
				failed, _ := t.cluster.objectsOfHook(ctx, last, hook)
				objects = append(failed, objects...)
			}
		}
		for i := 0; i < len(objects) && why == ""; i++ {
			live, _ := t.cluster.find(ctx, objects[i])
			if ready, _, _ := object.Ready(live); live != nil && !ready {
				why = t.cluster.client.PodTrouble(ctx, live)
			}
		}
		return err
	})
	return why
}

// InSync reports whether the release's newest revision is deployed and was made from want.
func (e *Engine) InSync(ctx context.Context, want Release) (bool, error) {
	return e.isUpToDate(ctx, e.live, want)
}

func (e *Engine) isUpToDate(ctx context.Context, c *cluster, want Release) (upToDate bool, err error) {
	err = e.with(ctx, c, want, func(t target) error {
		if !t.history.installed() {
			return nil
		}
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		seen, err := observe(ctx, req)
		upToDate = seen.upToDate()
		return err
	})
	if errors.Is(err, errNoValues) {
		return false, nil
	}
	return upToDate, err
}

// PlanUpgradeHooks lists the hooks that an upgrade to want would run. It lists none for a release that is not
// installed, or that cannot be rendered yet.
func (e *Engine) PlanUpgradeHooks(ctx context.Context, want Release) (changes []object.Change, err error) {
	err = e.withUpgradePreview(ctx, want, func(t target, next *helmrelease.Release) error {
		for _, hook := range next.Hooks {
			var events []string
			for _, on := range hook.Events {
				upgrading := on == helmrelease.HookPreUpgrade || on == helmrelease.HookPostUpgrade
				if upgrading && !t.Spec.Upgrade.DisableHooks || on == helmrelease.HookTest && t.selectsTest(hook) {
					events = append(events, string(on))
				}
			}
			if len(events) == 0 {
				continue
			}
			objects, err := t.cluster.objectsOfHook(ctx, next, hook)
			if err != nil {
				return err
			}
			note := "runs as a " + strings.Join(events, " and ") + " hook"
			for _, o := range objects {
				changes = append(changes, object.Change{Ref: object.RefOf(o), Action: object.Create, Note: note})
			}
		}
		return nil
	})
	return changes, err
}

// ChangedBySwitch names the objects that would change only because next renders the release instead of e. from and to
// are the same release, as each Engine runs it. It names none if the release is not in sync with from, since that is
// upgraded anyway, and it omits objects that render differently each time.
func (e *Engine) ChangedBySwitch(ctx context.Context, from Release, next *Engine, to Release) (changed []object.Ref, err error) {
	inSync, err := e.isUpToDate(ctx, e.cached, from)
	if err != nil || !inSync {
		return nil, err
	}
	before, err := e.renderContent(ctx, from)
	if err != nil {
		return nil, err
	}
	after, err := next.renderContent(ctx, to)
	if err != nil || reflect.DeepEqual(before, after) {
		return nil, err
	}
	again, err := e.renderContent(ctx, from)
	for ref, content := range before {
		if !reflect.DeepEqual(content, after[ref]) && reflect.DeepEqual(content, again[ref]) {
			changed = append(changed, ref)
		}
	}
	slices.SortFunc(changed, func(a, b object.Ref) int { return strings.Compare(a.String(), b.String()) })
	return changed, err
}

// renderContent returns the objects of an upgrade without their metadata and without post-rendering, because Flux
// delivery adds labels and annotations there that restart nothing.
func (e *Engine) renderContent(ctx context.Context, want Release) (map[object.Ref]map[string]any, error) {
	want.Spec.PostRenderers = nil
	byRef := map[object.Ref]map[string]any{}
	return byRef, e.withUpgradePreview(ctx, want, func(t target, next *helmrelease.Release) error {
		objects, err := t.cluster.objectsOf(ctx, next)
		for _, o := range objects {
			byRef[object.RefOf(o)] = o.Object
			delete(o.Object, "metadata")
		}
		return err
	})
}

// withUpgradePreview calls do with the revision that an upgrade would store, unless the release is not installed or
// cannot be rendered until an earlier step has run.
func (e *Engine) withUpgradePreview(ctx context.Context, want Release, do func(target, *helmrelease.Release) error) error {
	err := e.with(ctx, e.cached, want, func(t target) error {
		if !t.history.installed() {
			return nil
		}
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		last, err := req.history.last()
		if err != nil {
			return err
		}
		c, err := req.options.Charts.Load(ctx, req.Chart)
		if err != nil {
			return err
		}
		if req.forFlux && len(req.Chart.ValuesFiles) > 0 {
			// Flux repacks such a chart, with its HelmChart's generation as the version's build metadata.
			c.Metadata.Version = coreVersion(c.Metadata.Version) + "+1"
		}
		next, err := renderRevision(ctx, req, c, last)
		if err != nil {
			return err
		}
		return do(req.target, next.Release)
	})
	if isTooEarly(err) || errors.Is(err, errNoValues) {
		return nil
	}
	return err
}
