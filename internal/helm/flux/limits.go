package flux

import (
	"cmp"
	"context"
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

// limits are the changes to a HelmRelease's spec that keep Flux from deleting or downgrading what must be kept.
type limits struct {
	release.FluxLimits
	// omitCRDs is empty, or holds one post-renderer with omitPatch. It goes last.
	omitCRDs []helmv2.PostRenderer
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
		hr.Spec.PostRenderers, l.omitCRDs = splitOmitCRDs(hr.Spec.PostRenderers)
		replacesCRDs := d.options.ReplaceCRDs && len(l.omitCRDs) > 0
		if !replacesCRDs && upgradeInputs(hr.Spec) == upgradeInputs(helmReleaseSpec(r, d.options.Owner)) {
			// No upgrade is due. The CRD settings stay as they are, since a change to the post-renderers would cause one.
			l.installCRDs, l.upgradeCRDs = hr.GetInstall().CRDs, hr.GetUpgrade().CRDs
			l.FluxLimits, err = d.forFlux.DeployedFluxLimits(ctx, r)
			return l, err
		}
	}
	found, err := forNextRevision(ctx, r)
	l = limits{FluxLimits: found}
	if len(found.KeptCRDs) > 0 {
		l.omitCRDs = []helmv2.PostRenderer{patchOf(kustomize.Selector{Kind: gvr.CRD.Kind, Name: anyOf(found.KeptCRDs)}, omitPatch)}
	}
	return l, err
}

// upgradeInputs hashes the fields in which a change makes Flux deploy a new revision.
func upgradeInputs(spec helmv2.HelmReleaseSpec) string {
	return shortHash(helmv2.HelmRelease{Spec: spec}.GetValues(), helmv2.HelmReleaseSpec{
		ChartRef: spec.ChartRef, ValuesFrom: spec.ValuesFrom, PostRenderers: spec.PostRenderers, TargetNamespace: spec.TargetNamespace,
	})
}

func splitOmitCRDs(renderers []helmv2.PostRenderer) (rest, omit []helmv2.PostRenderer) {
	last := len(renderers) - 1
	isOmit := func(p kustomize.Patch) bool { return p.Patch == omitPatch }
	if last < 0 || renderers[last].Kustomize == nil || !slices.ContainsFunc(renderers[last].Kustomize.Patches, isOmit) {
		return renderers, nil
	}
	return renderers[:last], renderers[last:]
}

func (l limits) applyTo(spec *helmv2.HelmReleaseSpec) {
	// With server-side apply, even the policy Create overwrites a CRD. So PrepareForFlux applies the crds folder instead.
	spec.Install.CRDs, spec.Upgrade.CRDs = cmp.Or(l.installCRDs, helmv2.Skip), cmp.Or(l.upgradeCRDs, helmv2.Skip)
	spec.PostRenderers = append(spec.PostRenderers, l.omitCRDs...)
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
