package workload

import (
	"context"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/object"
)

// directDelivery runs Helm in this process. It has no controllers in the cluster, so it adds no tasks.
type directDelivery struct {
	releaser
	details deliveryInfo
}

func newDirectDelivery(ctx context.Context, s *scope, options release.Options) (_ delivery, err error) {
	helm := release.New(s.client, options)
	const warning = "releases are shown as HelmReleases; with Direct delivery, Slipway installs them itself and writes none"
	details := deliveryInfo{storedAs: s.transition.delivery, helm: helm, renderWarnings: []string{warning}}
	// An earlier switch to Direct may have left Flux installed.
	inFluxNamespace := func(c pullsecret.Copy) bool { return c.Namespace == flux.Namespace }
	if s.in.Platform != nil && slices.ContainsFunc(s.stored.PullSecrets, inFluxNamespace) {
		details.namespaces, err = keptFluxNamespace(ctx, s)
	}
	return directDelivery{releaser: helm, details: details}, err
}

func (d directDelivery) Bootstrap(ctx context.Context, r release.Release) error {
	return d.Apply(ctx, r)
}

func (d directDelivery) correctDrift(ctx context.Context, ref release.Ref, policy helmv2.DriftDetection) error {
	return d.details.helm.CorrectDrift(ctx, ref, policy)
}

func (d directDelivery) info() deliveryInfo                                      { return d.details }
func (directDelivery) validate(*platform.Bundle, platform.Step) error            { return nil }
func (directDelivery) setupTasks(*scope, *desired, stepEntries) (_, _ []task)    { return nil, nil }
func (directDelivery) pruneTasks(*platform.Bundle, stepEntries, []string) []task { return nil }

func (directDelivery) stepTasks(_ *platform.Bundle, _ stepEntries, _ platform.Step, t task) []task {
	return []task{t}
}

// switchToDirect is the directDelivery of a run that finds the cluster delivered by Flux. It deletes each HelmRelease
// before it applies the release, and uninstalls Flux when it prunes. The opposite switch needs no type of its own.
type switchToDirect struct {
	directDelivery
	toDirect flux.ToDirect
	// keepFlux says why Flux stays installed, if it does. Only the switch decides this: a later run could not tell an
	// unused Flux from one whose users are between two HelmReleases.
	keepFlux string
}

func newSwitchToDirect(ctx context.Context, s *scope, options release.Options) (delivery, error) {
	from, err := newFluxDelivery(s, options)
	if err != nil {
		return nil, err
	}
	d := switchToDirect{toDirect: flux.ToDirect{Delivery: from.Delivery}}
	d.releaser = d.toDirect
	d.details = deliveryInfo{storedAs: v1.DeliveryFlux, helm: from.details.helm, manifests: from.details.manifests}
	if s.in.Record.Spec.Held(fluxInstallStep) {
		d.keepFlux = fluxInstallStep + " is on hold"
	} else {
		d.keepFlux, err = flux.OtherUse(ctx, s.client, s.owner.ID)
	}
	if d.keepFlux != "" {
		d.details.namespaces, err = keptFluxNamespace(ctx, s)
	}
	return d, err
}

// keptFluxNamespace returns Flux's namespace if Slipway installed that Flux, since its pods still need pull secrets.
func keptFluxNamespace(ctx context.Context, s *scope) ([]platform.Namespace, error) {
	installed, err := flux.InstalledBy(ctx, s.client, s.owner.ID)
	if !installed {
		return nil, err
	}
	return []platform.Namespace{{Name: flux.Namespace}}, err
}

func (d switchToDirect) pruneTasks(_ *platform.Bundle, entries stepEntries, after []string) []task {
	detach := task{name: fluxSourcesStep, after: after, run: d.toDirect.DetachRest}
	uninstall := task{
		name: prunePrefix + fluxInstallStep, after: []string{detach.name}, run: d.toDirect.Uninstall, plan: d.toDirect.PlanUninstall,
	}
	why := d.keepFlux
	for _, entry := range entries.wanted {
		if slices.ContainsFunc(d.details.manifests, func(o *unstructured.Unstructured) bool {
			return o.GetKind() != "Namespace" && entry.hasObject(object.RefOf(o))
		}) {
			why = fmt.Sprintf("step %q applies it", entry.Name)
		}
	}
	if why != "" {
		uninstall.skip = graph.Skip("Flux stays installed: %s", why)
		uninstall.plan = planKeep(object.Ref{Kind: "Step", Name: fluxInstallStep}, "Flux stays installed: "+why)
	}
	return []task{detach, uninstall}
}
