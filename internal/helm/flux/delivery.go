// Package flux installs Flux's source-controller and helm-controller in a workload cluster, and delivers releases to them
// as HelmReleases.
//
// Read apply.go first: it lists the phases of delivering one release. Package release does whatever needs Helm itself,
// such as rendering, checking ownership and uninstalling.
package flux

import (
	"context"
	"errors"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/pkg/object"
)

var (
	helmReleaseKind = helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind)
	helmChartKind   = sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind)
	repositoryKind  = sourcev1.GroupVersion.WithKind(sourcev1.HelmRepositoryKind)
)

// Options configure a Delivery.
type Options struct {
	Owner object.Owner
	// Manifests are the objects that make up Flux; see the function Manifests.
	Manifests []*unstructured.Unstructured
	// Revision is the platform's name and version. When it changes, Flux is asked to fetch each repository's index again.
	Revision string
	// These are as in release.Options.
	DeleteVolumes, Downgrade, ReplaceCRDs bool
}

// Delivery runs releases through Flux. Make a new one for each reconcile of a cluster, because it remembers which sources
// it has applied. It is safe for concurrent use.
type Delivery struct {
	client  *object.Client
	options Options
	// forFlux renders and applies a release as helm-controller would, and direct as Direct delivery does.
	forFlux, direct *release.Engine

	// tasks maps each key given to once to its *sharedTask.
	tasks sync.Map
}

// New returns a Delivery without contacting the cluster. The Engine must have the same owner.
func New(c *object.Client, direct *release.Engine, o Options) *Delivery {
	return &Delivery{client: c, options: o, forFlux: direct.ForFlux(), direct: direct}
}

// Check finds what would stop Apply, and writes nothing.
func (d *Delivery) Check(ctx context.Context, given release.Release) error {
	r, live, err := d.prepareAndFind(ctx, given)
	if err != nil {
		return err
	}
	if err := d.forFlux.Check(ctx, r); err != nil || d.manages(live, r.Ref()) {
		return err
	}
	return refuseChangeBySwitch(ctx, d.direct, given, d.forFlux, r)
}

// Plan returns the changes that Flux would make to the release, followed by those to its Secrets and HelmRelease.
func (d *Delivery) Plan(ctx context.Context, given release.Release) ([]object.Change, error) {
	r, live, err := d.prepareAndFind(ctx, given)
	if err != nil {
		return nil, err
	}
	changes, err := d.forFlux.Plan(ctx, r)
	if err != nil {
		return nil, err
	}
	if !d.manages(live, r.Ref()) {
		// A new HelmRelease makes Flux upgrade a release that is already installed, even if nothing differs.
		hooks, err := d.forFlux.PlanUpgradeHooks(ctx, r)
		if err := errors.Join(err, refuseChangeBySwitch(ctx, d.direct, given, d.forFlux, r)); err != nil {
			return nil, err
		}
		changes = append(changes, hooks...)
	}
	limits, err := d.limitsOf(ctx, r, live, d.forFlux.PlanFluxLimits)
	if err != nil {
		return nil, err
	}
	hr, err := newHelmRelease(r, limits, d.options.Owner)
	if err != nil {
		return nil, err
	}
	// The sources are left out. Their names are hashes of their specs, so a change to one shows in spec.chartRef.
	for _, o := range append(secretsOf(r, limits, d.options), hr) {
		change, err := d.client.Diff(ctx, o, d.ownerWithoutAdopt())
		if foreign, ok := errors.AsType[*object.ForeignError](err); ok && o == hr {
			change, err = object.Change{Ref: foreign.Ref, Action: object.Create}.WithDiff(nil, o), nil
		}
		if err != nil {
			return nil, err
		}
		if change.Writes() {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

// RenderWithStandIns returns the release's objects as Flux would render them, followed by its HelmRelease and Secrets.
func (d *Delivery) RenderWithStandIns(
	ctx context.Context, given release.Release, style secretdiff.Style,
) ([]*unstructured.Unstructured, error) {
	r, err := d.prepare(ctx, given)
	if err != nil {
		return nil, err
	}
	objects, err := d.forFlux.RenderWithStandIns(ctx, r, style)
	if err != nil {
		return nil, err
	}
	hr, err := newHelmRelease(r, limits{}, d.options.Owner)
	if err != nil {
		return nil, err
	}
	return append(append(objects, hr), secretsOf(r, limits{}, d.options)...), nil
}

// ownerWithoutAdopt is the owner for HelmReleases and their sources. To adopt a release, Apply deletes the other
// owner's HelmRelease and creates a new one, since server-side apply would leave that owner's fields in place.
func (d *Delivery) ownerWithoutAdopt() object.Owner { return object.Owner{ID: d.options.Owner.ID} }

func (d *Delivery) owns(o *unstructured.Unstructured) bool {
	return o != nil && object.OwnedBy(o, d.options.Owner.ID)
}

type sharedTask struct {
	sync.Mutex
	succeeded bool
}

// once runs a task that several releases need, unless it has already succeeded. Callers with the same key take turns.
func (d *Delivery) once(key string, run func() error) error {
	stored, _ := d.tasks.LoadOrStore(key, &sharedTask{})
	task := stored.(*sharedTask)
	task.Lock()
	defer task.Unlock()
	if task.succeeded {
		return nil
	}
	err := run()
	task.succeeded = err == nil
	return err
}
