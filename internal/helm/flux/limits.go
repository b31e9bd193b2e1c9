package flux

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// omitPatch removes CRDs from a chart's manifest. Helm leaves them in the cluster, because they have resource-policy: keep.
const omitPatch = "$patch: delete\napiVersion: v1\nkind: Any\nmetadata:\n  name: any\n"

// replicasPatch keeps an object's replicas through an upgrade. An integer follows it.
const replicasPatch = "apiVersion: v1\nkind: Any\nmetadata:\n  name: any\n# as scaled when the upgrade began\nspec:\n  replicas: "

// limits are the changes to a HelmRelease's spec that keep Flux from deleting or downgrading what must be kept.
type limits struct {
	release.FluxLimits
	// patches hold an omitPatch and replicasPatches, for the last post-renderer. Like integers, they change only with an upgrade.
	patches []kustomize.Patch
	// integers are the paths of the values that Flux must pass as integers.
	integers []string
	// installCRDs and upgradeCRDs are the policies that a deployed HelmRelease has for the crds folder. Empty means Skip.
	installCRDs, upgradeCRDs helmv2.CRDsPolicy
}

// limitsOf returns a release's limits. live is its HelmRelease, or nil. It calls forNextRevision only if Flux is going to
// install or upgrade.
func (d *Delivery) limitsOf(ctx context.Context, r release.Release, live *unstructured.Unstructured,
	forNextRevision func(context.Context, release.Release) (release.FluxLimits, error),
) (l limits, err error) {
	if d.manages(live, r.Ref()) && isReady(live) {
		var hr helmv2.HelmRelease
		if err := object.Into(live, &hr); err != nil {
			return l, err
		}
		_, l.patches = splitPatches(hr.Spec.PostRenderers)
		l.integers = integersOf(hr.Spec)
		replacesCRDs := d.options.ReplaceCRDs && slices.ContainsFunc(l.patches, func(p kustomize.Patch) bool { return p.Patch == omitPatch })
		if !replacesCRDs && !d.upgradeIsDue(r, hr.Spec) {
			// No upgrade is due. The other limits stay as they are, since a change to them would cause one.
			l.installCRDs, l.upgradeCRDs = hr.GetInstall().CRDs, hr.GetUpgrade().CRDs
			l.FluxLimits, err = d.forFlux.DeployedFluxLimits(ctx, r)
			return l, err
		}
	}
	found, err := forNextRevision(ctx, r)
	l = limits{FluxLimits: found, integers: found.Integers}
	if len(found.KeptCRDs) > 0 {
		l.patches = []kustomize.Patch{{Patch: omitPatch, Target: &kustomize.Selector{Kind: gvr.CRD.Kind, Name: anyOf(found.KeptCRDs)}}}
	}
	for _, scaled := range found.Scaled {
		l.patches = append(l.patches, kustomize.Patch{Patch: replicasPatch + fmt.Sprintln(scaled.Replicas), Target: selectorOf(scaled.Ref)})
	}
	return l, err
}

// upgradeIsDue reports whether the release needs another revision than a live HelmRelease's spec describes.
func (d *Delivery) upgradeIsDue(r release.Release, live helmv2.HelmReleaseSpec) bool {
	live.PostRenderers, _ = splitPatches(live.PostRenderers)
	return upgradeInputs(live) != upgradeInputs(helmReleaseSpec(r, integersOf(live), d.options.Owner))
}

// upgradeInputs hashes the fields in which a change makes Flux deploy a new revision.
func upgradeInputs(spec helmv2.HelmReleaseSpec) string {
	return shortHash(helmv2.HelmRelease{Spec: spec}.GetValues(), helmv2.HelmReleaseSpec{
		ChartRef: spec.ChartRef, ValuesFrom: spec.ValuesFrom, PostRenderers: spec.PostRenderers, TargetNamespace: spec.TargetNamespace,
	})
}

// splitPatches takes the post-renderer that holds limits.patches off the end of the list, if it is there.
func splitPatches(renderers []helmv2.PostRenderer) (rest []helmv2.PostRenderer, patches []kustomize.Patch) {
	last := len(renderers) - 1
	isLimit := func(p kustomize.Patch) bool { return p.Patch == omitPatch || strings.HasPrefix(p.Patch, replicasPatch) }
	if last < 0 || renderers[last].Kustomize == nil || !slices.ContainsFunc(renderers[last].Kustomize.Patches, isLimit) {
		return renderers, nil
	}
	return renderers[:last], renderers[last].Kustomize.Patches
}

// selectorOf leaves out the namespace, which a chart's manifest often lacks.
func selectorOf(ref object.Ref) *kustomize.Selector {
	return &kustomize.Selector{Kind: ref.Kind, Name: anyOf([]string{ref.Name})}
}

func (l limits) applyTo(spec *helmv2.HelmReleaseSpec) {
	// With server-side apply, even the policy Create overwrites a CRD. So PrepareForFlux applies the crds folder instead.
	spec.Install.CRDs, spec.Upgrade.CRDs = cmp.Or(l.installCRDs, helmv2.Skip), cmp.Or(l.upgradeCRDs, helmv2.Skip)
	if len(l.patches) > 0 {
		spec.PostRenderers = append(spec.PostRenderers, helmv2.PostRenderer{Kustomize: &helmv2.Kustomize{Patches: l.patches}})
	}
	for _, fields := range l.Controlled {
		spec.DriftDetection.Ignore = append(spec.DriftDetection.Ignore, helmv2.IgnoreRule{Paths: fields.Paths, Target: selectorOf(fields.Ref)})
	}
	if len(l.KeptReplicas) > 0 {
		target := &kustomize.Selector{Kind: "StatefulSet", Name: anyOf(l.KeptReplicas)}
		rule := helmv2.IgnoreRule{Paths: []string{release.ReplicasPath}, Target: target}
		spec.DriftDetection.Ignore = append(spec.DriftDetection.Ignore, rule)
	}
	if l.NoUninstall {
		spec.Install.Remediation, spec.Upgrade.Remediation.Strategy = nil, new(helmv2.RollbackRemediationStrategy)
	}
}

// anyOf returns a pattern for a kustomize.Selector that matches exactly these names.
func anyOf(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "(" + strings.Join(quoted, "|") + ")"
}
