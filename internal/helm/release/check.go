package release

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/kube/volumes"
)

// Check finds what would stop Apply, and writes nothing: a release or an object that has another owner, a chart that
// does not load or render, and an upgrade that the server refuses. An install is tried only by Apply, when its namespace exists.
// For a release that needs no change it makes one request.
func (e *Engine) Check(ctx context.Context, want Release) error {
	if err := Validate(want.Spec); err != nil {
		return err
	}
	return e.with(ctx, e.cached, want, func(t target) error {
		if _, err := checkOwnership(ctx, t); err != nil {
			return err
		}
		req, err := resolve(ctx, t)
		if errors.Is(err, errNoValues) {
			_, err = t.options.Charts.Resolve(ctx, req.Chart)
			return err
		} else if err != nil {
			return err
		}
		seen, err := observe(ctx, req)
		if err != nil || seen.upToDate() {
			return err
		}
		req.Chart = seen.chart
		next, err := renderChange(ctx, req)
		if isTooEarly(err) {
			return nil
		}
		if err == nil {
			err = checkChange(ctx, req.target, next)
		}
		if err == nil && req.history.installed() {
			_, err = tryAhead(ctx, req, next)
		}
		return err
	})
}

// checkReplacement refuses to uninstall a release unless the install that follows can work.
func checkReplacement(ctx context.Context, req request) error {
	next, err := renderWithChartCRDs(ctx, req, req.Spec.Install.CRDs)
	if err == nil {
		err = checkChange(ctx, req.target, next)
	}
	if err != nil {
		return err
	}
	return tryNow(ctx, req, next)
}

// checkChange refuses a change that would take over another owner's objects, delete volumes, or not fit in Helm's storage.
func checkChange(ctx context.Context, t target, next change) error {
	added := next.added()
	if t.forFlux && t.history.installed() {
		// Flux's manifest omits the CRDs that are kept as they are, so every upgrade seems to add them.
		added = slices.DeleteFunc(added, func(o *unstructured.Unstructured) bool { return isKeptCRD(ctx, t, o) })
	}
	err := errors.Join(checkObjectOwners(ctx, t, added), checkScaling(ctx, t, next.wanted), checkSize(next.revision))
	if err != nil || !t.forFlux {
		return err
	}
	return checkForFlux(ctx, t, next)
}

// checkScaling refuses to scale a StatefulSet down if that deletes claims.
func checkScaling(ctx context.Context, t target, wanted []*unstructured.Unstructured) error {
	return forEach(wanted, func(_ int, o *unstructured.Unstructured) error {
		if !volumes.DeletedByScaling(o) {
			return nil
		}
		live, err := t.cluster.find(ctx, o)
		if err != nil {
			return err
		}
		return volumes.CheckScale(ctx, live, o, t.options.DeleteVolumes)
	})
}
