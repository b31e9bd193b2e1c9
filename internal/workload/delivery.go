package workload

import (
	"cmp"
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// delivery is how a cluster gets its Helm releases: from Slipway itself (directDelivery), or from Flux (fluxDelivery).
// newDelivery chooses one. Everything that differs between them is a method here, so no caller asks which it has.
type delivery interface {
	releaser
	// Bootstrap applies a release that must run before the delivery's own controllers can, such as the network.
	Bootstrap(context.Context, release.Release) error
	correctDrift(context.Context, release.Ref, helmv2.DriftDetection) error
	info() deliveryInfo
	// validate refuses a release step that this delivery cannot install safely.
	validate(*platform.Bundle, platform.Step) error
	// setupTasks returns the tasks that precede every step, and those that come between the bootstrap steps and the rest.
	setupTasks(*scope, *desired, stepEntries) (first, afterBootstrap []task)
	// stepTasks returns a step's task, with any dependencies and further tasks that the delivery adds.
	stepTasks(*platform.Bundle, stepEntries, platform.Step, task) []task
	// pruneTasks returns the tasks that remove the delivery's own stale objects, after the given tasks.
	pruneTasks(_ *platform.Bundle, _ stepEntries, after []string) []task
}

// releaser acts on one release. Its methods set their own deadlines, with room for a rollback.
type releaser interface {
	Check(context.Context, release.Release) error
	Plan(context.Context, release.Release) ([]object.Change, error)
	RenderWithStandIns(context.Context, release.Release, secretdiff.Style) ([]*unstructured.Unstructured, error)
	Apply(context.Context, release.Release) error
	Hold(context.Context, release.Ref) error
	Remove(context.Context, release.Ref) error
	Forget(context.Context, release.Ref) error
}

// deliveryInfo describes a delivery to the rest of the run.
type deliveryInfo struct {
	// storedAs is the delivery that the inventory names until the run has pruned.
	storedAs v1.Delivery
	// helm reads Helm's storage, which both deliveries use.
	helm *release.Engine
	// namespaces and manifests are those of the delivery's controllers.
	namespaces []platform.Namespace
	manifests  []*unstructured.Unstructured
	// steps names the delivery's tasks that a user may put on hold.
	steps []string
	// renderWarnings go with an offline render that has releases.
	renderWarnings []string
}

// ChooseDelivery returns the delivery that the record names, or else the one that the cluster has, or else the
// platform's default. The platform is nil when the record has none.
func ChooseDelivery(record *v1.WorkloadCluster, has v1.Delivery, p *platform.Platform) v1.Delivery {
	if p == nil {
		return has
	}
	return cmp.Or(record.Spec.Platform.Delivery, has, p.DefaultDelivery())
}

// newDelivery returns the delivery of the scope's transition. It asks the cluster only if the inventory shows a use of
// Flux, so an offline render can call it too.
func newDelivery(ctx context.Context, s *scope, options release.Options) (delivery, error) {
	switch {
	case s.transition.delivery == v1.DeliveryFlux:
		return newFluxDelivery(s, options)
	case s.stored.Delivery == v1.DeliveryFlux:
		return newSwitchToDirect(ctx, s, options)
	default:
		return newDirectDelivery(ctx, s, options)
	}
}

func helmOptions(s *scope, bundle *platform.Bundle) release.Options {
	anyRelease := func(match func(*release.Release) bool) bool {
		return slices.ContainsFunc(bundle.Steps, func(step platform.Step) bool { return step.Release != nil && match(step.Release) })
	}
	return release.Options{
		Charts: s.in.Charts, Owner: s.owner, ChecksFirst: true, Downgrade: s.transition.keepCRDs,
		DeleteVolumes: s.allows(v1.AllowDeleteVolumes), ReplaceCRDs: s.allows(v1.AllowReplaceCRDs),
		HasChart: func(name string) bool {
			return anyRelease(func(r *release.Release) bool { return r.Chart.Name == name })
		},
		HasRelease: func(name, namespace string) bool {
			return anyRelease(func(r *release.Release) bool {
				return r.Spec.ReleaseName == name && r.Spec.TargetNamespace == namespace
			})
		},
	}
}
