package release

import (
	"context"
	"errors"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/volumes"
)

// Check finds what would stop Apply, and writes nothing: a release or an object that has another owner, and a chart
// that does not load or render. For a release that needs no change it makes one request.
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
		if err := renderAndCheck(ctx, req); !isTooEarly(err) {
			return err
		}
		return nil
	})
}

// change is what an install or an upgrade would do now.
type change struct {
	revision *helmrelease.Release
	// wanted are the new revision's objects, and had are those of the live revisions that it would replace.
	wanted, had []*unstructured.Unstructured
}

func (c change) added() []*unstructured.Unstructured   { return without(c.wanted, c.had) }
func (c change) dropped() []*unstructured.Unstructured { return without(c.had, c.wanted) }

func renderChange(ctx context.Context, req request) (next change, err error) {
	revisions, err := req.history.liveRevisions()
	if err != nil {
		return next, err
	}
	c, err := req.options.Charts.Load(ctx, req.Chart)
	if err != nil {
		return next, err
	}
	var last *helmrelease.Release
	if len(revisions) > 0 {
		last = revisions[0]
	}
	next.revision, err = renderPreview(ctx, req, c, last)
	if err != nil {
		return next, err
	}
	next.wanted, err = req.cluster.objectsOf(next.revision)
	if err != nil {
		return next, err
	}
	next.had, err = req.cluster.objectsOf(revisions...)
	return next, err
}

// tooEarlyError is a failure to render that may go away once the steps before this one have run.
type tooEarlyError struct{ error }

func isTooEarly(err error) bool { return errors.As(err, new(*tooEarlyError)) }

// renderPreview renders an upgrade from last, or an install if last is nil, for a caller that will not store the
// result. It reports a broken chart as bad input, and a chart that may need an earlier step as a tooEarlyError.
func renderPreview(ctx context.Context, req request, c *helmchart.Chart, last *helmrelease.Release) (*helmrelease.Release, error) {
	readsCluster := mentions(c, req.values, "lookup") || mentions(c, req.values, "APIVersions")
	revision, err := renderChart(ctx, req, c, upgradeValues(req, last), req.firstRevision(last != nil))
	if err == nil {
		return revision, nil
	}
	switch text := err.Error(); {
	case ctx.Err() != nil, errors.Is(err, bounded.ErrSubprocess), errors.Is(err, errNoCapabilities):
		return nil, err
	case strings.Contains(text, "parse error at"), errors.As(err, new(*bounded.LimitError)):
	case strings.Contains(text, "chart requires kubeVersion"): // The same run may be upgrading Kubernetes.
		return nil, &tooEarlyError{err}
	case len(req.Spec.ValuesFrom) > 0, readsCluster && !strings.Contains(text, "specifications of the schema"):
		return nil, &tooEarlyError{err}
	}
	return nil, problem.New("chart %s: %s", req.Chart, strings.TrimSpace(err.Error()))
}

// retryWithChartCRDs calls render. After a tooEarlyError it creates the chart's missing CRDs and calls render again,
// because an install or an upgrade creates them first, and so the templates may rely on them.
func retryWithChartCRDs(ctx context.Context, req request, policy helmv2.CRDsPolicy, render func() error) error {
	failure := render()
	if !isTooEarly(failure) {
		return failure
	}
	if crds, err := chartCRDs(ctx, req, policy); err != nil || len(crds) == 0 {
		return errors.Join(failure, err)
	}
	if err := applyChartCRDs(ctx, req, helmv2.Create); err != nil {
		return errors.Join(failure, err)
	}
	retryDuringCRDLag(ctx, func() bool {
		failure = render()
		return isTooEarly(failure)
	})
	return failure
}

func renderAndCheck(ctx context.Context, req request) error {
	next, err := renderChange(ctx, req)
	if err != nil {
		return err
	}
	return checkChange(ctx, req.target, next)
}

// checkChange refuses a change that would take over another owner's objects, or delete volumes.
func checkChange(ctx context.Context, t target, next change) error {
	added := next.added()
	if t.forFlux && t.history.installed() {
		// Flux's manifest omits the CRDs that are kept as they are, so every upgrade seems to add them.
		added = slices.DeleteFunc(added, func(o *unstructured.Unstructured) bool { return isKeptCRD(ctx, t, o) })
	}
	err := errors.Join(checkObjectOwners(ctx, t, added), checkScaling(ctx, t, next.wanted))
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
