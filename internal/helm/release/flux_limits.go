package release

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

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
	// Controlled lists the fields that an autoscaler or another controller owns, which are not drift either.
	Controlled []ControlledFields
	// Scaled lists the objects whose live replicas the next revision must keep.
	Scaled []ScaledObject
	// Integers holds the paths of the values that the next revision must get as integers; see IntegersForFlux.
	Integers []string
	// DropsSecretKey says that the next revision drops a key of stringData, which Flux's client-side patch would leave.
	DropsSecretKey bool
	// NoUninstall says that an uninstall would delete a volume, or an object that the release only took over.
	NoUninstall bool
	// NoRemediation says that remediating a failure of the next revision would delete such an object, or downgrade a CRD.
	NoRemediation bool
}

// ControlledFields are JSON pointers into one object.
type ControlledFields struct {
	Ref   object.Ref
	Paths []string
}

// ScaledObject is an object with the replicas that something other than Helm has given it.
type ScaledObject struct {
	Ref      object.Ref
	Replicas int64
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
		objects, err := t.cluster.objectsOfHook(ctx, revision, hook)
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
		next, err := renderWithChartCRDs(ctx, req, req.crdPolicy())
		if err != nil {
			return err
		}
		if err := checkChange(ctx, req.target, next); err != nil {
			return err
		}
		if err := tryNow(ctx, req, next); err != nil {
			return err
		}
		limits, err = limitsOfChange(ctx, req.target, next)
		if err != nil {
			return err
		}
		added := next.added()
		err = forEach(next.wanted, func(_ int, o *unstructured.Unstructured) error {
			live, err := t.cluster.find(ctx, o)
			if err == nil && slices.Contains(added, o) {
				err = markTakenOver(ctx, t, live)
			}
			if err != nil || !next.method.serverSide || isKeptCRD(ctx, t, o) {
				return err
			}
			return t.cluster.prepareForApply(ctx, o, live, fluxManager)
		})
		if err != nil {
			return err
		}
		if _, err := applyChartCRDs(ctx, req, req.crdPolicy()); err != nil {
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
		objects, err := t.cluster.objectsOf(ctx, last)
		if err == nil {
			limits, err = limitsOfObjects(ctx, t, objects, nil)
		}
		return err
	})
	return limits, err
}

// limitsOfObjects returns the limits that apply for as long as a release has these objects, and lacks the dropped ones.
func limitsOfObjects(ctx context.Context, t target, objects, dropped []*unstructured.Unstructured) (limits FluxLimits, err error) {
	autoscalers := newAutoscalers(t.cluster.client, objects, dropped)
	for _, o := range objects {
		if volumes.DeletedByScaling(o) && !t.options.DeleteVolumes {
			limits.KeptReplicas = append(limits.KeptReplicas, o.GetName())
		}
		paths := placeholderPaths(o)
		if _, scalable := replicasOf(o); scalable {
			scaled, err := autoscalers.scales(ctx, o)
			if err != nil {
				return limits, err
			}
			if scaled {
				paths = append(paths, ReplicasPath)
			}
		}
		if len(paths) > 0 && !isCRD(o) {
			limits.Controlled = append(limits.Controlled, ControlledFields{Ref: object.RefOf(o), Paths: paths})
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
	limits, err := limitsOfObjects(ctx, t, next.wanted, next.dropped())
	if err != nil {
		return limits, err
	}
	if err := limits.addUpdates(ctx, next.writer(t), next.wanted); err != nil {
		return limits, err
	}
	limits.Integers = next.integers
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

// addUpdates sets Scaled and DropsSecretKey, and makes sure that pinned replicas are not corrected as drift.
func (l *FluxLimits) addUpdates(ctx context.Context, w writer, wanted []*unstructured.Unstructured) error {
	for _, o := range wanted {
		original := w.originals[identityOf(o)]
		if original == nil {
			continue
		}
		if !w.serverSide && !w.replace && o.GroupVersionKind() == gvr.Secret {
			had, _, _ := unstructured.NestedMap(original.Object, "stringData")
			has, _, _ := unstructured.NestedMap(o.Object, "stringData")
			l.DropsSecretKey = l.DropsSecretKey || !sets.KeySet(has).IsSuperset(sets.KeySet(had))
		}
		_, has := replicasOf(o)
		if _, had := replicasOf(original); !has && !had {
			continue
		}
		live, err := w.target.cluster.find(ctx, o)
		if err != nil {
			return err
		}
		replicas, keep, err := w.scaledReplicas(ctx, o, live)
		if err != nil {
			return err
		}
		if keep {
			l.Scaled = append(l.Scaled, ScaledObject{Ref: object.RefOf(o), Replicas: replicas})
		}
		if keep && !has {
			l.Controlled = append(l.Controlled, ControlledFields{Ref: object.RefOf(o), Paths: []string{ReplicasPath}})
		}
	}
	return nil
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
		deployed, err := t.cluster.objectsOf(ctx, revisions[len(revisions)-1]) // An installed release has a live revision.
		if err != nil {
			return false, err
		}
		undone = without(next.wanted, deployed)
	}
	return unsafeToDelete(ctx, t, undone, t.history.failuresBegan())
}
