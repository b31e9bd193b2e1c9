package flux

import (
	"context"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// Apply writes or resumes the release's HelmRelease, and returns when Flux reports this generation ready or failed.
// Call it only once the release's dependencies are ready.
func (d *Delivery) Apply(ctx context.Context, given release.Release) error {
	r, err := d.prepare(ctx, given)
	if err != nil {
		return err
	}
	return d.applyPrepared(ctx, r)
}

func (d *Delivery) applyPrepared(ctx context.Context, r release.Release) error {
	live, err := d.findHelmRelease(ctx, r.Ref())
	if err != nil {
		return err
	}
	if err := d.applySources(ctx, r.Chart); err != nil {
		return err
	}
	live, limits, err := d.handOver(ctx, r, live)
	if err == nil && (limits.NoRemediation || limits.DropsSecretKey) {
		limits.FluxLimits, err = d.deployBeforeFlux(ctx, r, live)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout(r.Spec))
	defer cancel()
	change, err := d.applyHelmRelease(ctx, r, live, limits)
	if err != nil {
		return err
	}
	return d.waitForRelease(ctx, r, change)
}

// handOver makes it safe for Flux to install or upgrade the release. live is the HelmRelease that has the step's name, or nil.
// It returns the HelmRelease to update, which is nil if one must be created, and the limits that the new spec must have.
func (d *Delivery) handOver(
	ctx context.Context, r release.Release, live *unstructured.Unstructured,
) (*unstructured.Unstructured, limits, error) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout(r.Spec))
	defer cancel()
	live, err := d.dropStaleHelmRelease(ctx, r.Ref(), live)
	if err == nil && (live == nil || suspended(live)) {
		err = d.forFlux.HandToFlux(ctx, r)
	}
	if err != nil {
		return nil, limits{}, err
	}
	limits, err := d.limitsOf(ctx, r, live, d.forFlux.PrepareForFlux)
	if err == nil && d.options.ReplaceCRDs {
		err = d.forFlux.ReplaceHeldBackCRDs(ctx, r)
	}
	return live, limits, err
}

// dropStaleHelmRelease returns live if it is the owner's HelmRelease for this release and is not being deleted.
// Another owner's is left for HandToFlux to refuse or delete.
func (d *Delivery) dropStaleHelmRelease(
	ctx context.Context, ref release.Ref, live *unstructured.Unstructured,
) (*unstructured.Unstructured, error) {
	switch {
	case live != nil && live.GetDeletionTimestamp() != nil:
		return nil, d.client.Wait(ctx, object.RefOf(live), object.Gone)
	case d.manages(live, ref):
		return live, nil
	case d.owns(live):
		// The step now names another release. If the HelmRelease were updated, Flux would uninstall the old release, and
		// only pruning may decide that.
		return nil, d.detach(ctx, live)
	}
	return nil, nil
}

// deployBeforeFlux runs Helm itself, for a revision whose remediation by Flux would lose data, or in which Flux would
// leave a dropped key in a Secret. It returns the limits that apply once that revision is deployed.
func (d *Delivery) deployBeforeFlux(
	ctx context.Context, r release.Release, live *unstructured.Unstructured,
) (release.FluxLimits, error) {
	object.Report(ctx, "going directly, since Flux could not undo a failure without a loss")
	if live != nil {
		if err := d.suspend(ctx, object.RefOf(live)); err != nil {
			return release.FluxLimits{}, err
		}
	}
	if err := d.forFlux.Apply(ctx, r); err != nil {
		return release.FluxLimits{}, err
	}
	return d.forFlux.DeployedFluxLimits(ctx, r)
}

// releaseTimeout bounds a wait for Flux, which reports the release's own timeout sooner. It leaves time for hooks, and for
// an earlier action that must end first if the cluster's own Flux does not cancel health checks.
func releaseTimeout(spec helmv2.HelmReleaseSpec) time.Duration {
	hr := helmv2.HelmRelease{Spec: spec}
	action := max(hr.GetInstall().GetTimeout(hr.GetTimeout()).Duration, hr.GetUpgrade().GetTimeout(hr.GetTimeout()).Duration)
	total := 2*action + 2*time.Minute
	if hr.GetTest().Enable {
		total += hr.GetTest().GetTimeout(hr.GetTimeout()).Duration
	}
	return total
}
