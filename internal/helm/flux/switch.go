package flux

import (
	"context"
	"fmt"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// ToDirect moves releases from Flux to Direct delivery. It uses Delivery's Hold and Remove, since any release may still
// have a HelmRelease. It stores no state, so an interrupted switch can simply be applied again.
type ToDirect struct{ *Delivery }

// Check finds what would stop Apply, and writes nothing.
func (t ToDirect) Check(ctx context.Context, r release.Release) error {
	if err := t.direct.Check(ctx, r); err != nil {
		return err
	}
	viaFlux, inSync, err := t.findUnderFlux(ctx, r)
	if err != nil || !inSync || !inlinesValuesFiles(r, viaFlux) {
		return err
	}
	return refuseChangeBySwitch(ctx, t.forFlux, viaFlux, t.direct, r)
}

// Plan says what Apply would change, and which hooks it would run.
func (t ToDirect) Plan(ctx context.Context, r release.Release) ([]object.Change, error) {
	if err := t.Check(ctx, r); err != nil {
		return nil, err
	}
	changes, err := t.planRelease(ctx, r)
	if err != nil {
		return nil, err
	}
	running, err := t.helmReleasesOf(ctx, r.Ref())
	for _, hr := range running {
		changes = append(changes, object.Change{Ref: object.RefOf(hr), Action: object.Delete, Note: "its release stays installed"})
	}
	return changes, err
}

func (t ToDirect) planRelease(ctx context.Context, r release.Release) ([]object.Change, error) {
	viaFlux, inSync, err := t.findUnderFlux(ctx, r)
	if err != nil {
		return nil, err
	}
	if inSync && !inlinesValuesFiles(r, viaFlux) {
		return t.forFlux.Plan(ctx, viaFlux)
	}
	changes, err := t.direct.Plan(ctx, r)
	if err != nil {
		return nil, err
	}
	if switched, err := t.direct.InSync(ctx, r); switched || err != nil {
		return changes, err
	}
	hooks, err := t.direct.PlanUpgradeHooks(ctx, r)
	return append(changes, hooks...), err
}

// Apply deletes the release's HelmRelease and applies the release directly. A release that Flux has in sync keeps its
// revision.
func (t ToDirect) Apply(ctx context.Context, r release.Release) error {
	if err := t.detachAllOf(ctx, r.Ref()); err != nil {
		return err
	}
	viaFlux, inSync, err := t.findUnderFlux(ctx, r)
	if err == nil && inSync && !inlinesValuesFiles(r, viaFlux) {
		err = t.direct.TakeFromFlux(ctx, r)
	}
	if err != nil {
		return err
	}
	return t.direct.Apply(ctx, r)
}

// findUnderFlux returns the release as Flux runs it, and whether the newest revision was made from that.
func (t ToDirect) findUnderFlux(ctx context.Context, r release.Release) (viaFlux release.Release, inSync bool, err error) {
	viaFlux, err = t.prepare(ctx, r)
	if problem.Is(err) { // The user may be switching because Flux delivery refuses this release.
		return viaFlux, false, nil
	}
	if err != nil {
		return viaFlux, false, err
	}
	inSync, err = t.forFlux.InSync(ctx, viaFlux)
	return viaFlux, inSync, err
}

// inlinesValuesFiles reports whether prepare moved valuesFiles into spec.values. If so, the two deliveries store
// different values, and the switch needs an upgrade.
func inlinesValuesFiles(r, viaFlux release.Release) bool {
	return len(r.Chart.ValuesFiles) > 1 && len(viaFlux.Chart.ValuesFiles) == 0
}

// refuseChangeBySwitch returns an error if the other delivery would render the same release differently. A switch must
// not restart or reconfigure anything.
func refuseChangeBySwitch(
	ctx context.Context, now *release.Engine, from release.Release, next *release.Engine, to release.Release,
) error {
	changed, err := now.ChangedBySwitch(ctx, from, next, to)
	if err != nil || len(changed) == 0 {
		return err
	}
	names := make([]string, len(changed))
	for i, ref := range changed {
		names[i] = ref.String()
	}
	fix := "Flux passes every number to a chart as a float, so first quote the numbers that these use, and apply that"
	if len(to.Chart.ValuesFiles) > 0 && len(from.Chart.ValuesFiles) > 0 {
		fix = "Flux adds +1 to the version of a chart with valuesFiles, and passes every number as a float; " +
			"first move the files' content into values, quote the numbers that these use, and apply that"
	}
	return problem.New("release %s: switching the delivery would change %s. %s", to.Ref(), graph.Some(names), problem.Text(fix))
}

// reconciledKinds are the kinds that the two controllers reconcile. Any use of Flux's other controllers needs one of them.
var reconciledKinds = []schema.GroupVersionKind{
	helmReleaseKind, helmChartKind, repositoryKind,
	sourcev1.GroupVersion.WithKind(sourcev1.GitRepositoryKind), sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind),
	sourcev1.GroupVersion.WithKind(sourcev1.BucketKind), sourcev1.GroupVersion.WithKind(sourcev1.ExternalArtifactKind),
}

// InstalledBy reports whether the cluster has a helm-controller that Install made for this owner.
func InstalledBy(ctx context.Context, c *object.Client, ownerID string) (bool, error) {
	live, err := c.FindAnyVersion(ctx, object.NewRef(gvr.Deployment, Namespace, helmController))
	return live != nil && object.OwnedBy(live, ownerID), err
}

// OtherUse returns a reason why Flux must stay after the owner's releases stop using it, or "" if there is none.
func OtherUse(ctx context.Context, c *object.Client, ownerID string) (string, error) {
	deployments, err := c.List(ctx, gvr.Deployment, "", "")
	if err != nil {
		return "", err
	}
	for _, o := range deployments {
		partOfFlux := controllerIn(o) != "" || o.GetLabels()["app.kubernetes.io/part-of"] == "flux"
		if partOfFlux && (!object.OwnedBy(o, ownerID) || o.GetAnnotations()["meta.helm.sh/release-name"] != "") {
			return fmt.Sprintf("%s is not part of Slipway's Flux", object.RefOf(o)), nil
		}
	}
	for _, kind := range reconciledKinds {
		all, err := c.List(ctx, kind, "", "")
		if err != nil && !object.IsAbsent(err) {
			return "", err
		}
		for _, o := range all {
			if !object.OwnedBy(o, ownerID) || o.GetLabels()[deliveryLabel] == "" {
				return fmt.Sprintf("%s uses it", object.RefOf(o)), nil
			}
		}
	}
	return "", nil
}

// DetachRest deletes the HelmReleases that remain, such as those of held steps, and their sources and Secrets. Their
// releases stay installed.
func (t ToDirect) DetachRest(ctx context.Context) error {
	all, err := t.listOwned(ctx, helmReleaseKind, "")
	if err != nil {
		return err
	}
	for _, hr := range all {
		if err := t.detach(ctx, hr); err != nil {
			return err
		}
	}
	return t.Prune(ctx, nil)
}

// PlanUninstall says what Uninstall would delete. The controllers come first, so that none runs without its RBAC.
func (t ToDirect) PlanUninstall(ctx context.Context) ([]object.Change, error) {
	var controllers, rest []object.Change
	for _, o := range t.options.Manifests {
		kind := o.GroupVersionKind()
		if kind == gvr.Namespace || kind == gvr.CRD {
			continue
		}
		live, err := t.client.Find(ctx, object.RefOf(o))
		switch change := (object.Change{Ref: object.RefOf(o), Action: object.Delete}); {
		case err != nil:
			return nil, err
		case !t.owns(live):
		case kind == gvr.Deployment:
			controllers = append(controllers, change)
		default:
			rest = append(rest, change)
		}
	}
	return append(controllers, rest...), nil
}

// Uninstall deletes Flux's controllers and their RBAC, and keeps its namespace and CRDs. Call it after DetachRest.
// It fails if anything else uses Flux.
func (t ToDirect) Uninstall(ctx context.Context) error {
	use, err := OtherUse(ctx, t.client, t.options.Owner.ID)
	if err != nil {
		return err
	}
	if use != "" {
		return fmt.Errorf("not removing Flux, because now %s; apply again to keep it", use)
	}
	for _, kind := range []schema.GroupVersionKind{helmChartKind, repositoryKind} {
		if err := object.OnConflict(func() error { return t.removeSourceFinalizers(ctx, kind) }); err != nil {
			return err
		}
	}
	changes, err := t.PlanUninstall(ctx)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if _, err := t.client.Delete(ctx, change.Ref, t.ownerWithoutAdopt()); err != nil {
			return err
		}
	}
	return nil
}

// removeSourceFinalizers lets deleted sources of a kind disappear without source-controller. Its finalizer only deletes
// artifacts, and those go with its pod.
func (t ToDirect) removeSourceFinalizers(ctx context.Context, kind schema.GroupVersionKind) error {
	all, err := t.listOwned(ctx, kind, "")
	if err != nil {
		return err
	}
	for _, source := range all {
		others := slices.DeleteFunc(source.GetFinalizers(), func(f string) bool { return f == sourcev1.SourceFinalizer })
		metadata := map[string]any{"resourceVersion": source.GetResourceVersion(), "finalizers": others}
		if err := t.patchMetadata(ctx, object.RefOf(source), metadata); err != nil && !object.IsAbsent(err) {
			return err
		}
	}
	return nil
}
