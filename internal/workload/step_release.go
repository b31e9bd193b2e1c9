package workload

import (
	"context"
	"errors"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// releaseStep installs or upgrades a Helm release through the cluster's delivery.
type releaseStep stepInput

func (s releaseStep) manifests() ([]*unstructured.Unstructured, error) {
	return flux.Objects(*s.spec.Release)
}

// list also finds the highest version of the chart that the release has had, and sets Release.Downgrade if that is
// above the wanted one, so that its CRDs stay. An override or a later platform can lower a chart's version too.
func (s releaseStep) list(ctx context.Context, entry *stepEntry) (err error) {
	r := s.spec.Release
	entry.Releases, entry.Chart, entry.HighestChart = []release.Ref{r.Ref()}, r.Chart.Name, r.Chart.Version
	entry.DriftDetection = release.WithDefaults(r.Spec).DriftDetection
	// A chart may also look a Secret up, but that shows only when the chart is rendered.
	if slices.ContainsFunc(r.Spec.ValuesFrom, func(from helmv2.ValuesReference) bool { return from.Kind == "Secret" }) {
		entry.Public = false
	}
	had := func(name, version string) {
		if name == entry.Chart && lower(entry.HighestChart, version) {
			entry.HighestChart, r.Downgrade = version, true
		}
	}
	for _, old := range s.scope.stored.Steps {
		if old.Chart != entry.Chart || old.HighestChart == entry.HighestChart {
			continue
		}
		// The step may continue a stored step that has its name or its release, or that the bundle has dropped.
		if old.Name == entry.Name || entry.overlaps(old) || s.desired.bundle.Step(old.Name) == nil {
			had(old.Chart, old.HighestChart)
		}
	}
	if s.scope.owner.Adopt && !slices.ContainsFunc(s.scope.stored.Steps, entry.overlaps) {
		var name, version string
		name, version, err = s.desired.delivery.info().helm.InstalledChart(ctx, *r)
		had(name, version)
	}
	return errors.Join(err, s.desired.delivery.validate(s.desired.bundle, s.spec))
}

func (s releaseStep) task(entries stepEntries, m *migrations) task {
	d, r := s.desired.delivery, withoutHeldDependencies(*s.spec.Release, entries)
	apply := d.Apply
	if s.spec.Bootstrap {
		apply = d.Bootstrap
	}
	// A migration often deletes an object that the release could not update or adopt.
	followsMigration := !s.spec.Bootstrap && len(m.pending) > 0
	r.MayPassLater = func(ref object.Ref, err error) bool {
		// An earlier step may also change the admission policy or the webhook that denies the object.
		return mayPassLater(s.scope, m, ref, err) || object.IsDenial(err) && len(s.spec.DependsOn) > 0
	}
	atSite := func(ctx context.Context, r release.Release) release.Release {
		r, _ = d.info().helm.AtSite(ctx, r, s.scope.site(), false) // The dry run that follows meets the same error, and judges it.
		return r
	}
	check := func(ctx context.Context) error {
		err := d.Check(ctx, atSite(ctx, r))
		if foreign, ok := errors.AsType[*object.ForeignError](err); ok && followsMigration && m.touches(foreign.Ref) {
			return nil
		}
		if s.awaitsExtension(err) {
			return nil
		}
		return err
	}
	return task{
		run: func(ctx context.Context) error {
			r, err := d.info().helm.AtSite(ctx, r, s.scope.site(), true)
			if err != nil {
				return err
			}
			return apply(ctx, r)
		},
		patience: helmv2.HelmRelease{Spec: r.Spec}.GetTimeout().Duration,
		check:    check,
		plan: func(ctx context.Context) ([]object.Change, error) {
			changes, err := d.Plan(ctx, atSite(ctx, r))
			if s.awaitsExtension(err) || err != nil && followsMigration && check(ctx) == nil {
				return []object.Change{unchecked(ctx, releaseAsRef(r.Ref()), err)}, nil
			}
			return changes, err
		},
		standIns: func(ctx context.Context, b *platform.Bundle, style secretdiff.Style) ([]*unstructured.Unstructured, error) {
			if other := stepIn(b, s.spec.Name).Release; other != nil {
				return d.RenderWithStandIns(ctx, atSite(ctx, withoutHeldDependencies(*other, entries)), style)
			}
			return nil, nil
		},
	}
}

// awaitsExtension reports whether a dry run failed only because a webhook or an aggregated API does not answer. An earlier
// step may repair that, and the release's own step makes the checks again. Those of an adoption and of a switch of delivery
// are made only beforehand, so they must not be passed over.
func (s releaseStep) awaitsExtension(err error) bool {
	switching := s.scope.stored.Delivery != "" && s.scope.stored.Delivery != s.scope.transition.delivery
	return object.IsExtensionDown(err) && !problem.Is(err) && !s.scope.owner.Adopt && !switching
}

func (s releaseStep) adopts(ctx context.Context, withoutAdopt delivery) bool {
	return problem.Is(withoutAdopt.Check(ctx, *s.spec.Release))
}

// withoutHeldDependencies lets the dependants of a held step go on. Flux would wait for a dependency that is not Ready.
func withoutHeldDependencies(r release.Release, entries stepEntries) release.Release {
	held := func(d helmv2.DependencyReference) bool { return entries.held(d.Name) }
	r.Spec.DependsOn = slices.DeleteFunc(slices.Clone(r.Spec.DependsOn), held)
	return r
}

// eachRelease calls do for each release in turn, and stops at the first error.
func eachRelease(ctx context.Context, refs []release.Ref, do func(context.Context, release.Ref) error) error {
	for _, ref := range refs {
		if err := do(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}

// releaseAsRef names a release in a plan.
func releaseAsRef(r release.Ref) object.Ref {
	return object.Ref{Kind: "Release", Namespace: r.Namespace, Name: r.ReleaseName}
}

// inRelease compares only the release's name. Helm also marks an object with the target namespace, which a Ref lacks.
func inRelease(o *unstructured.Unstructured, ref release.Ref) bool {
	return o.GetAnnotations()["meta.helm.sh/release-name"] == ref.ReleaseName
}
