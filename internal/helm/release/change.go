package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
)

// change is what an install or an upgrade would do now.
type change struct {
	revision *helmrelease.Release
	// integers is renderedRevision.integers.
	integers []string
	method   method
	// upgrade is false for an install. moved says that an uninstall must come before that.
	upgrade, moved bool
	// wanted are the new revision's objects, and had are those of all the live revisions that it would replace. originals are
	// those of the one revision from which Helm upgrades.
	wanted, had, originals []*unstructured.Unstructured
	// readsCluster says that the chart may render differently once the cluster has changed.
	readsCluster bool
}

func (c change) added() []*unstructured.Unstructured   { return without(c.wanted, c.had) }
func (c change) dropped() []*unstructured.Unstructured { return without(c.had, c.wanted) }
func (c change) writer(t target) writer                { return newWriter(t, c.method, c.originals, c.wanted) }

// hooks returns the hooks that the change runs at one of two events, whichever is its own.
func (c change) hooks(r Release, ofInstall, ofUpgrade helmrelease.HookEvent) []*helmrelease.Hook {
	event, disabled := ofInstall, r.Spec.Install.DisableHooks
	if c.upgrade {
		event, disabled = ofUpgrade, r.Spec.Upgrade.DisableHooks
	}
	return slices.DeleteFunc(slices.Clone(c.revision.Hooks), func(h *helmrelease.Hook) bool {
		return disabled || !slices.Contains(h.Events, event)
	})
}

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
		next.moved = req.moves(revisions[0], c)
		// As in observation.state, a release that was never deployed is installed again.
		if !next.moved && (revisions[0].Info.Status != rcommon.StatusFailed && !revisions[0].Info.Status.IsPending() || req.history.rollbackTarget() > 0) {
			last, next.upgrade = revisions[0], true
		}
	}
	next.method, next.readsCluster = req.methodOf(last), readsCluster(c, req.values)
	rendered, err := renderRevision(ctx, req, c, last)
	if err != nil {
		return next, err
	}
	next.revision, next.integers = rendered.Release, rendered.integers
	var errs [3]error
	next.wanted, errs[0] = req.cluster.objectsOf(ctx, next.revision)
	next.had, errs[1] = req.cluster.objectsOf(ctx, revisions...)
	if next.upgrade && len(revisions) == 1 {
		next.originals = next.had
	} else if next.upgrade {
		next.originals, errs[2] = req.cluster.objectsOf(ctx, upgradeBase(revisions))
	}
	return next, errors.Join(errs[:]...)
}

// moves reports whether the target namespace or the chart's name has changed since last, which an upgrade cannot do.
func (r Release) moves(last *helmrelease.Release, c *helmchart.Chart) bool {
	reinstalls := r.Spec.Upgrade.GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return last.Namespace != r.Spec.TargetNamespace || reinstalls && c.Name() != last.Chart.Name()
}

// upgradeBase returns the one of the live revisions from which Helm upgrades: the deployed one, or else the newest.
func upgradeBase(revisions []*helmrelease.Release) *helmrelease.Release {
	if oldest := revisions[len(revisions)-1]; oldest.Info.Status == rcommon.StatusDeployed {
		return oldest
	}
	return revisions[0]
}

func readsCluster(c *helmchart.Chart, values map[string]any) bool {
	return mentions(c, values, word("lookup")) || mentions(c, values, word("APIVersions"))
}

// tooEarlyError is a failure to render that may go away once the steps before this one have run.
type tooEarlyError struct{ error }

func isTooEarly(err error) bool { return errors.As(err, new(*tooEarlyError)) }

// renderRevision renders an upgrade from last, or an install if last is nil. It reports a broken chart as bad input, and a
// chart that may need an earlier step as a tooEarlyError.
func renderRevision(ctx context.Context, req request, c *helmchart.Chart, last *helmrelease.Release) (revision *renderedRevision, err error) {
	// A lookup can fail as any request can.
	err = req.history.retry(ctx, func(context.Context) (err error) {
		if last == nil {
			revision, err = renderChart(ctx, req, c, chart.CopyValues(req.values), req.firstRevision())
		} else {
			revision, err = renderUpgrade(ctx, req, c, last)
		}
		return err
	})
	if err == nil {
		return revision, nil
	}
	switch text := err.Error(); {
	case ctx.Err() != nil, errors.Is(err, bounded.ErrSubprocess), errors.Is(err, errNoCapabilities):
		return nil, err
	case errors.As(err, new(*bounded.LimitError)):
		return nil, fmt.Errorf("chart %s: %w", req.Chart, err)
	case strings.Contains(text, "parse error at"):
	case strings.Contains(text, "chart requires kubeVersion"): // The same run may be upgrading Kubernetes.
		return nil, &tooEarlyError{err}
	case len(req.Spec.ValuesFrom) > 0, readsCluster(c, req.values) && !strings.Contains(text, "specifications of the schema"):
		return nil, &tooEarlyError{err}
	}
	return nil, problem.New("chart %s: %s", req.Chart, strings.TrimSpace(err.Error()))
}

// renderWithChartCRDs is renderChange for a caller that may write. After a tooEarlyError it creates the chart's missing CRDs
// and renders again, because an install or an upgrade creates them first, and so the templates may rely on them.
func renderWithChartCRDs(ctx context.Context, req request, policy helmv2.CRDsPolicy) (change, error) {
	next, failure := renderChange(ctx, req)
	if !isTooEarly(failure) || policy == helmv2.Skip {
		return next, failure
	}
	if applied, err := applyChartCRDs(ctx, req, helmv2.Create); err != nil || !applied {
		return next, errors.Join(failure, err)
	}
	retryDuringCRDLag(ctx, func() bool {
		next, failure = renderChange(ctx, req)
		return isTooEarly(failure)
	})
	return next, failure
}
