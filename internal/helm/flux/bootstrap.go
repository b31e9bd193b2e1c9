package flux

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// Bootstrap applies a release that Flux itself depends on, such as the network. It goes through Flux only if the
// controllers are available and fluxCanDeploy agrees. Otherwise it suspends the HelmRelease and runs Helm itself, and the
// caller must call Apply once Flux runs.
func (d *Delivery) Bootstrap(ctx context.Context, given release.Release) error {
	r, live, err := d.prepareAndFind(ctx, given)
	if err != nil {
		return err
	}
	if d.manages(live, r.Ref()) {
		done, err := d.tryThroughFlux(ctx, r, live)
		if done {
			return err
		}
		if err != nil {
			object.Report(ctx, "going directly: %v", err)
		}
		if err := d.suspend(ctx, object.RefOf(live)); err != nil {
			return err
		}
	}
	if live == nil {
		// In a switch from Direct delivery, Flux will upgrade the release when it takes it over. Avoid a second upgrade here.
		inSync, err := d.direct.InSync(ctx, given)
		if err != nil {
			return err
		}
		if inSync {
			return d.direct.Apply(ctx, given)
		}
	}
	return d.forFlux.Apply(ctx, r)
}

// tryThroughFlux applies the release through Flux, and stops if a controller becomes unavailable. done is true if the
// HelmRelease became Ready, its Helm action failed, or ctx ended. Otherwise the caller must run Helm itself.
func (d *Delivery) tryThroughFlux(ctx context.Context, r release.Release, live *unstructured.Unstructured) (done bool, err error) {
	if can, err := d.fluxCanDeploy(ctx, r, live); !can {
		return false, err
	}
	controllers, err := d.availableControllers(ctx)
	if len(controllers) == 0 {
		return false, err
	}
	watched, stop := context.WithCancel(ctx)
	lost := make(chan error, 1)
	go func() {
		defer stop()
		lost <- forEach(watched, controllers, func(ctx context.Context, o *unstructured.Unstructured) error {
			return d.client.Wait(object.WithReporter(ctx, nil), object.RefOf(o), failWhenUnavailable)
		})
	}()
	err = d.applyPrepared(watched, r)
	interrupted := watched.Err() != nil
	stop()
	if why := <-lost; err != nil && interrupted && ctx.Err() == nil {
		return false, fmt.Errorf("lost Flux: %w", why)
	}
	return err == nil || ctx.Err() != nil || errors.Is(err, errHelmFailed), err
}

// fluxCanDeploy reports whether the HelmRelease is Ready or is being deployed from this very input, as after an interrupted
// run. Suspending it then would cancel a sound upgrade. Flux also needs a HelmRelease for each dependency, and one that
// has gone directly is suspended or absent.
func (d *Delivery) fluxCanDeploy(ctx context.Context, r release.Release, live *unstructured.Unstructured) (bool, error) {
	var hr helmv2.HelmRelease
	if err := object.Into(live, &hr); err != nil || !isReadyOrProgressing(live) {
		return false, err
	}
	if !isReady(live) && d.upgradeIsDue(r, hr.Spec) {
		return false, nil
	}
	for _, dependency := range r.Spec.DependsOn {
		other, err := d.client.Find(ctx, object.NewRef(helmReleaseKind, cmp.Or(dependency.Namespace, hr.Namespace), dependency.Name))
		if err != nil || !isReadyOrProgressing(other) {
			return false, err
		}
	}
	return true, nil
}

// failWhenUnavailable is an object.Check that is never done.
func failWhenUnavailable(deployment *unstructured.Unstructured) (bool, string, error) {
	if up, why, _ := available(deployment); !up {
		return false, "", errors.New(why)
	}
	return false, "available", nil
}
