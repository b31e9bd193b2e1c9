package workload

import (
	"cmp"
	"context"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/platform"
)

const (
	fluxInstallStep = "flux:install"
	fluxDetachStep  = "flux:detach"
	fluxSourcesStep = prunePrefix + "flux:sources"

	// fluxTimeout is long, because a cluster that someone else is making may not have its first workers yet.
	fluxTimeout = 20 * time.Minute
)

// fluxDelivery installs Flux after the bootstrap steps, and writes a HelmRelease for each release.
type fluxDelivery struct {
	*flux.Delivery
	details deliveryInfo
	site    *v1.Site
}

func newFluxDelivery(s *scope, options release.Options) (d fluxDelivery, err error) {
	d.details = deliveryInfo{storedAs: v1.DeliveryFlux, helm: release.New(s.client, options), steps: []string{fluxInstallStep}}
	d.site = s.site()
	var revision string
	if p := s.in.Platform; p != nil {
		revision, d.details.namespaces = p.Ref().String(), []platform.Namespace{{Name: flux.Namespace}}
		if d.details.manifests, err = p.FluxManifests(); err == nil {
			err = moveFluxToSite(s.in, d.details.manifests)
		}
	}
	d.Delivery = flux.New(s.client, d.details.helm, flux.Options{
		Owner: options.Owner, Manifests: d.details.manifests, Revision: revision,
		DeleteVolumes: options.DeleteVolumes, Downgrade: options.Downgrade, ReplaceCRDs: options.ReplaceCRDs,
	})
	return d, err
}

func (d fluxDelivery) info() deliveryInfo { return d.details }

// correctDrift does nothing, because helm-controller corrects the drift.
func (fluxDelivery) correctDrift(context.Context, release.Ref, helmv2.DriftDetection) error {
	return nil
}

// validate refuses a secret in the fields that a HelmRelease can only hold in plain text.
func (fluxDelivery) validate(bundle *platform.Bundle, step platform.Step) error {
	if step.Release.Spec.PostRenderers == nil && step.Release.Spec.CommonMetadata == nil {
		return nil
	}
	plainText := func(b *platform.Bundle) any {
		// A secret that only decides whether the step exists does not show in these fields.
		spec := cmp.Or(stepIn(b, step.Name).Release, step.Release).Spec
		return []any{spec.PostRenderers, spec.CommonMetadata}
	}
	if bundle.DependsOnSecret(plainText) {
		return problem.New("release %s: its postRenderers or commonMetadata hold a secret value, which a HelmRelease would show; "+
			"pass it through values", step.Release.Ref())
	}
	return nil
}

func (d fluxDelivery) setupTasks(s *scope, desired *desired, entries stepEntries) (first, afterBootstrap []task) {
	if s.in.Platform == nil {
		return nil, nil
	}
	// A release that moves to a step of another name must lose its old HelmRelease first. Two HelmReleases would
	// overwrite each other's changes, and deleting one of them would uninstall the release.
	if renamed := entries.renamedReleases(); len(renamed) > 0 {
		first = []task{{name: fluxDetachStep, supporting: true, run: func(ctx context.Context) error {
			return eachRelease(ctx, renamed, d.Detach)
		}}}
	}
	switching := s.stored.Delivery == v1.DeliveryDirect
	install := task{
		name: fluxInstallStep, after: desired.namespaceReady(flux.Namespace), timeout: fluxTimeout, run: d.Install, plan: d.PlanInstall,
		// Under --only, a Flux that is installed already is left as it is.
		supporting: s.transition.firstInstall() || switching,
		check: func(ctx context.Context) error {
			if !s.transition.changesVersion && !switching {
				return nil
			}
			// Only bad input counts, since the bootstrap steps may repair the cause of any other error.
			if _, err := d.PlanInstall(ctx); problem.Is(err) {
				return err
			}
			return nil
		},
	}
	for _, step := range desired.bundle.Steps {
		if step.Bootstrap {
			install.after = append(install.after, step.Name)
		}
	}
	return first, []task{unlessHeld(install, entries)}
}

// stepTasks adds a handover after each bootstrap release. It gives the release to Flux, once Flux is installed.
func (d fluxDelivery) stepTasks(bundle *platform.Bundle, entries stepEntries, step platform.Step, t task) []task {
	if step.Release == nil {
		return []task{t}
	}
	// A HelmRelease waits for the handovers of its dependencies. If Flux found one missing, it would not look again for
	// half a minute.
	var handovers []string
	for _, name := range step.DependsOn {
		if other := stepIn(bundle, name); other.Release != nil && other.Bootstrap && !entries.held(name) {
			handovers = append(handovers, handoverPrefix+name)
		}
	}
	switch {
	case !step.Bootstrap:
		t.after = append(t.after, handovers...)
	case !t.held:
		return []task{t, {
			name: handoverPrefix + step.Name, after: append(handovers, step.Name, fluxInstallStep), sensitive: t.sensitive,
			run: func(ctx context.Context) error {
				r, err := d.details.helm.AtSite(ctx, withoutHeldDependencies(*step.Release, entries), d.site, true)
				if err != nil {
					return err
				}
				return d.Apply(ctx, r)
			},
		}}
	}
	return []task{t}
}

func (d fluxDelivery) pruneTasks(bundle *platform.Bundle, _ stepEntries, after []string) []task {
	var keep []release.Release
	for _, step := range bundle.Steps {
		if step.Release != nil {
			keep = append(keep, *step.Release)
		}
	}
	return []task{{name: fluxSourcesStep, after: after, run: func(ctx context.Context) error { return d.Prune(ctx, keep) }}}
}
