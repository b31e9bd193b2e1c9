package release

import (
	"context"
	"fmt"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"golang.org/x/sync/semaphore"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/pkg/object"
)

// The field managers under which Helm applies objects. Direct delivery uses the helm CLI's, so that `helm rollback`
// meets no conflicts.
const (
	cliManager  = "helm"
	fluxManager = "helm-controller"
)

// bestEffortTimeout bounds a request whose failure is ignored.
const bestEffortTimeout = 5 * time.Second

// Options say which record an Engine works for, and what that record allows.
type Options struct {
	Charts *chart.Fetcher
	Owner  object.Owner
	// DeleteVolumes lets Helm delete volumes and their claims.
	DeleteVolumes bool
	// Downgrade leaves every CRD that exists as it is.
	Downgrade bool
	// ReplaceCRDs lets a chart replace a CRD that is newer than its own, or that came from elsewhere.
	ReplaceCRDs bool
	// HasChart, if set, reports whether the bundle has a release of this chart.
	HasChart func(name string) bool
	// HasRelease, if set, reports whether the bundle has a release of this name and target namespace. Helm annotates
	// objects with only those two, so Remove must not uninstall a release that differs by its storage namespace alone.
	HasRelease func(releaseName, targetNamespace string) bool
	// ChecksFirst promises that every Check and Plan comes before the first write, so that they may share an existenceCache, and
	// Apply may take their renders.
	ChecksFirst bool
}

// Engine runs Helm releases in one cluster. It is safe for concurrent use.
type Engine struct {
	options Options
	forFlux bool
	// live and cached are the same cluster. Only calls that write nothing may use cached, which has the existenceCache.
	live, cached *cluster
	locks        *sync.Map // From Ref.String to a *semaphore.Weighted of size 1.
}

// New returns an Engine without contacting the cluster.
func New(client *object.Client, options Options) *Engine {
	if options.Charts == nil {
		options.Charts = chart.NewFetcher()
	}
	live := newCluster(client, options.Charts)
	cached := *live
	if options.ChecksFirst {
		cached.existence, cached.checking = &existenceCache{client: client}, true
	}
	return &Engine{options: options, live: live, cached: &cached, locks: &sync.Map{}}
}

// ForFlux returns an Engine that renders and applies releases exactly as Flux would, and that shares e's caches and
// locks. The caller must suspend a release's HelmRelease before writing through it.
func (e *Engine) ForFlux() *Engine {
	return &Engine{options: e.options, forFlux: true, live: e.live, cached: e.cached, locks: e.locks}
}

// Charts returns the Engine's source of charts.
func (e *Engine) Charts() *chart.Fetcher { return e.options.Charts }

// Hold does nothing, because only Apply changes a release that is delivered directly.
func (e *Engine) Hold(context.Context, Ref) error { return nil }

// target is a release that is locked for one call of the Engine, and whose history has been read. Its Spec has passed
// through WithDefaults. It is passed by value, and only the history changes during the call.
type target struct {
	Release
	history *history
	cluster *cluster
	options Options
	// forFlux says that Flux runs this release too, before or after this call.
	forFlux bool
	// standIn, if set, replaces the content of each Secret that the release reads.
	standIn *secretdiff.Style
}

// request is a target whose chart is resolved and whose values are merged, so that it can be rendered. See resolve.
type request struct {
	target
	values map[string]any
}

func (t target) fieldManager() string {
	if t.forFlux {
		return fluxManager
	}
	return cliManager
}

// with locks a release, reads its history and calls do. It adds the release's name to the error.
func (e *Engine) with(ctx context.Context, c *cluster, want Release, do func(target) error) (err error) {
	ref := want.Ref()
	defer func() {
		if err != nil {
			err = fmt.Errorf("release %s: %w", ref, err)
		}
	}()
	stored, _ := e.locks.LoadOrStore(ref.String(), semaphore.NewWeighted(1))
	lock := stored.(*semaphore.Weighted)
	if err := lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer lock.Release(1)

	if want.Chart.Name != "" {
		redact.AddPublic(ctx, func() []string { return chartTexts(ctx, e.options.Charts, want.Chart) })
	}
	h, err := readHistory(ctx, c, ref)
	if err != nil {
		return err
	}
	want.Spec = WithDefaults(want.Spec)
	return do(target{Release: want, history: h, cluster: c, options: e.options, forFlux: e.forFlux})
}

// withRef is like with, for a caller that has no spec. It takes the target namespace and the uninstall policy from the
// newest revision.
func (e *Engine) withRef(ctx context.Context, ref Ref, do func(target) error) error {
	spec := helmv2.HelmReleaseSpec{ReleaseName: ref.ReleaseName, StorageNamespace: ref.Namespace, TargetNamespace: ref.Namespace}
	return e.with(ctx, e.live, Release{Name: ref.Name, Spec: spec}, func(t target) error {
		last, err := t.history.last()
		if err != nil {
			return err
		}
		if last != nil {
			t.Spec.TargetNamespace, t.Spec.Uninstall = last.Namespace, parseUninstallLabel(last.Labels[uninstallLabel])
		}
		return do(t)
	})
}
