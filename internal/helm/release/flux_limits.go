package release

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// FluxLimits says what Flux must not do to a release. Unlike kubeClient, Flux's Helm cannot skip single objects.
type FluxLimits struct {
	// KeptCRDs names the CRDs among the chart's templates that must stay as they are.
	KeptCRDs []string
	// KeptReplicas names the StatefulSets that must not be scaled back as drift.
	KeptReplicas []string
	// NoUninstall says that an uninstall would delete a volume, or an object that the release only took over.
	NoUninstall bool
	// NoRemediation says that remediating a failure of the next revision would delete such an object, or downgrade a CRD.
	NoRemediation bool
}

// checkForFlux refuses a change in which Flux would delete a protected object, whatever its HelmRelease says.
func checkForFlux(ctx context.Context, t target, next change) error {
	problems := []error{checkHooksForFlux(ctx, t, next.revision)}
	for _, o := range next.dropped() {
		live, err := t.cluster.find(ctx, o)
		if err != nil {
			return err
		}
		if live == nil || t.options.DeleteVolumes || t.options.protects(live) || hasKeepPolicy(live) {
			continue
		}
		claims, err := volumes.Owned(ctx, t.cluster.client, live)
		if err != nil {
			return err
		}
		if len(claims) > 0 {
			problems = append(problems, problem.New("Flux would delete %s, and with it %s; "+
				"use Direct delivery, which keeps the claim, or add DeleteVolumes to spec.allow",
				object.RefOf(live), object.RefOf(claims[0])))
		}
	}
	return errors.Join(problems...)
}

// checkHooksForFlux looks at no annotations, because Helm gives every hook a delete policy and ignores its keep policy.
func checkHooksForFlux(ctx context.Context, t target, revision *helmrelease.Release) error {
	var problems []error
	for _, hook := range revision.Hooks {
		runs := slices.ContainsFunc(hook.Events, func(event helmrelease.HookEvent) bool { return event != helmrelease.HookTest })
		if !runs || t.Spec.Install.DisableHooks && t.Spec.Upgrade.DisableHooks {
			continue
		}
		objects, err := t.cluster.objectsOfHook(revision, hook)
		if err != nil {
			return err
		}
		for _, o := range objects {
			problems = append(problems, checkHookForFlux(ctx, t, o))
		}
	}
	return errors.Join(problems...)
}

func checkHookForFlux(ctx context.Context, t target, hook *unstructured.Unstructured) error {
	const deletes = "%s is a Helm hook, which Flux deletes whenever it runs again; use Direct delivery, which keeps it"
	switch {
	case hook.GroupVersionKind() == gvr.Namespace:
		return problem.New(deletes, object.RefOf(hook))
	case (volumes.Is(hook) || volumes.DeletedWith(hook)) && !t.options.DeleteVolumes:
		return problem.New(deletes+", or add DeleteVolumes to spec.allow", object.RefOf(hook))
	case !isCRD(hook):
		return nil
	}
	live, err := t.cluster.find(ctx, hook)
	if err != nil {
		return err
	}
	why, err := reasonToKeepCRD(ctx, t, hook, live)
	if why != "" && !sameSchema(hook, live) {
		return problem.New("%s is a Helm hook, which Flux would apply, but %s", object.RefOf(hook), problem.Text(why))
	}
	return err
}

// PrepareForFlux must be called just before Flux installs or upgrades a release. It refuses what Check would, annotates
// the objects that the release takes over or must keep, and applies the chart's crds folder, which Flux is told to skip.
func (e *Engine) PrepareForFlux(ctx context.Context, want Release) (limits FluxLimits, err error) {
	err = e.with(ctx, e.live, want, func(t target) error {
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		var next change
		err = retryWithChartCRDs(ctx, req, req.crdPolicy(), func() (err error) {
			next, err = renderChange(ctx, req)
			return err
		})
		if err != nil {
			return err
		}
		if err := checkChange(ctx, req.target, next); err != nil {
			return err
		}
		limits, err = limitsOfChange(ctx, req.target, next)
		if err != nil {
			return err
		}
		err = forEach(next.added(), func(_ int, o *unstructured.Unstructured) error {
			live, err := t.cluster.find(ctx, o)
			return errors.Join(err, markTakenOver(ctx, t, live))
		})
		if err != nil {
			return err
		}
		if err := applyChartCRDs(ctx, req, req.crdPolicy()); err != nil {
			return err
		}
		omitted := slices.DeleteFunc(slices.Clone(next.wanted), func(o *unstructured.Unstructured) bool {
			return !isCRD(o) || !slices.Contains(limits.KeptCRDs, o.GetName())
		})
		return keepFromFlux(ctx, t, slices.Concat(omitted, next.dropped()))
	})
	return limits, err
}

// keepFromFlux sets the keep policy on the protected objects that Flux's next manifest lacks. Helm reads the policy from
// the live object, which may never have had it, or may have lost it to an apply of the crds folder.
func keepFromFlux(ctx context.Context, t target, objects []*unstructured.Unstructured) error {
	return forEach(objects, func(_ int, o *unstructured.Unstructured) error {
		if !t.options.protects(o) {
			return nil
		}
		live, err := t.cluster.find(ctx, o)
		if err != nil || live == nil {
			return err
		}
		return setKeepPolicy(ctx, t.cluster.client, live)
	})
}

// PlanFluxLimits returns what PrepareForFlux would, and writes nothing. A chart that cannot be rendered yet has no limits.
func (e *Engine) PlanFluxLimits(ctx context.Context, want Release) (limits FluxLimits, err error) {
	err = e.with(ctx, e.cached, want, func(t target) error {
		req, err := resolve(ctx, t)
		if err != nil {
			return err
		}
		next, err := renderChange(ctx, req)
		if err == nil {
			limits, err = limitsOfChange(ctx, req.target, next)
		}
		return err
	})
	if isTooEarly(err) || errors.Is(err, errNoValues) {
		return limits, nil
	}
	return limits, err
}

// DeployedFluxLimits returns the limits that apply for as long as the newest revision is deployed. It loads no chart.
func (e *Engine) DeployedFluxLimits(ctx context.Context, want Release) (limits FluxLimits, err error) {
	err = e.with(ctx, e.live, want, func(t target) error {
		last, err := t.history.last()
		if err != nil || last == nil {
			return err
		}
		objects, err := t.cluster.objectsOf(last)
		if err == nil {
			limits, err = limitsOfObjects(ctx, t, objects)
		}
		return err
	})
	return limits, err
}

// limitsOfObjects returns the limits that apply for as long as a release has these objects.
func limitsOfObjects(ctx context.Context, t target, objects []*unstructured.Unstructured) (limits FluxLimits, err error) {
	for _, o := range objects {
		if volumes.DeletedByScaling(o) && !t.options.DeleteVolumes {
			limits.KeptReplicas = append(limits.KeptReplicas, o.GetName())
		}
	}
	if retryPolicyOf(t.Release, actionUpgrade).remediation != actionUninstall {
		return limits, nil
	}
	last, err := t.history.last()
	if err != nil || last == nil {
		return limits, err
	}
	limits.NoUninstall, err = unsafeToDelete(ctx, t, objects, firstDeployed(last))
	return limits, err
}

// unsafeToDelete reports whether deleting these objects would delete a volume, or an object that the release has not
// created since the given time.
func unsafeToDelete(ctx context.Context, t target, objects []*unstructured.Unstructured, since time.Time) (bool, error) {
	var unsafe atomic.Bool
	err := forEach(objects, func(_ int, o *unstructured.Unstructured) error {
		if t.options.protects(o) {
			return nil
		}
		live, err := t.cluster.find(ctx, o)
		if err != nil {
			return err
		}
		var claims []*unstructured.Unstructured
		if live != nil {
			claims, err = volumes.Owned(ctx, t.cluster.client, live)
		}
		if volumes.Is(o) || volumes.DeletedWith(o) || len(claims) > 0 ||
			live != nil && (t.takesOver(live) || wasTakenOver(live, since)) {
			unsafe.Store(true)
		}
		return err
	})
	return unsafe.Load(), err
}

// limitsOfChange adds to limitsOfObjects the limits that apply only to the next install or upgrade.
func limitsOfChange(ctx context.Context, t target, next change) (FluxLimits, error) {
	limits, err := limitsOfObjects(ctx, t, next.wanted)
	if err != nil {
		return limits, err
	}
	upgradesCRD := false
	for _, o := range next.wanted {
		if !isCRD(o) {
			continue
		}
		live, err := t.cluster.find(ctx, o)
		if err != nil {
			return limits, err
		}
		keep, err := keepCRDAndReport(ctx, t, o, live)
		if err != nil {
			return limits, err
		}
		if keep {
			limits.KeptCRDs = append(limits.KeptCRDs, o.GetName())
		}
		upgradesCRD = upgradesCRD || !keep && live != nil && !sameSchema(o, live)
	}
	limits.NoRemediation, err = unsafeToRemediate(ctx, t, next, upgradesCRD)
	limits.NoRemediation = limits.NoRemediation || limits.NoUninstall
	return limits, err
}

// unsafeToRemediate computes FluxLimits.NoRemediation, for both the spec's remediation and its cleanupOnFail.
func unsafeToRemediate(ctx context.Context, t target, next change, upgradesCRD bool) (bool, error) {
	kind, undone := actionUpgrade, next.added()
	if !slices.ContainsFunc(t.history.secrets, wasDeployed) || !t.history.installed() {
		kind, undone = actionInstall, next.wanted
	}
	remediate := retryPolicyOf(t.Release, kind).remediation
	cleansUp := kind == actionUpgrade && t.Spec.Upgrade.CleanupOnFail
	switch {
	case remediate == actionRollback && (upgradesCRD || slices.ContainsFunc(next.wanted, volumes.DeletedByScaling)),
		cleansUp && slices.ContainsFunc(undone, t.options.protects):
		return true, nil
	case remediate == actionNone:
		return false, nil
	case kind == actionUpgrade:
		// A failed revision may have taken objects over that a rollback to the one before it deletes.
		revisions, err := t.history.liveRevisions()
		if err != nil {
			return false, err
		}
		deployed, err := t.cluster.objectsOf(revisions[len(revisions)-1]) // An installed release has a live revision.
		if err != nil {
			return false, err
		}
		undone = without(next.wanted, deployed)
	}
	return unsafeToDelete(ctx, t, undone, t.history.failuresBegan())
}
