package flux

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/release"
)

const (
	// sparedAnnotation holds a digest of the release that was written as a downgrade.
	sparedAnnotation = "slipway.dev/crds-kept-for"
	// fromNothing follows that digest if the release was not installed then.
	fromNothing = "-new"
)

// situation is what the cluster has that bears on a release's HelmRelease.
type situation struct {
	// live is our HelmRelease of this very release, or nil. Any other is about to be replaced, and its health says nothing.
	live *unstructured.Unstructured
	// backFromNothing says that a downgrade brings back a release that is not installed. Some of its CRDs may have
	// outlived it, and others may be missing.
	backFromNothing bool
	// overtaken says that a later chart may have been installed directly while live, which is suspended, named an
	// earlier one.
	overtaken bool
	// inherits says that a failed install would be uninstalled, and would take with it objects that it did not make.
	inherits bool
}

func (d *Delivery) situationOf(ctx context.Context, r release.Release, live *unstructured.Unstructured) (s situation, err error) {
	if d.runs(live, r.Ref()) {
		s.live, s.overtaken = live, r.Downgrade && suspended(live)
	}
	if s.live == nil && (d.options.Downgrade || r.Downgrade) {
		installed, err := d.direct.Installed(ctx, r)
		if err != nil {
			return s, err
		}
		s.backFromNothing = !installed
	}
	remedy := r.Spec.Install.GetRemediation()
	if ready, _, _ := releaseReady("")(s.live); !ready && (remedy.GetRetries() != 0 || remedy.MustRemediateLastFailure()) {
		s.inherits, err = d.direct.Inherits(ctx, r)
	}
	return s, err
}

// guard changes a spec so that Flux destroys nothing in this situation, and returns the HelmRelease's annotations.
func (s situation) guard(spec *helmv2.HelmReleaseSpec, downgrade bool) map[string]string {
	if s.inherits {
		spec.Install.Remediation = nil
	}
	// A downgrade's treatment of CRDs lasts until the release changes again, whatever later runs are told.
	content := shortHash(spec.ChartRef, spec.Values, spec.ValuesFrom, spec.PostRenderers)
	var mark, liveChart string
	if s.live != nil {
		liveChart, _, _ = unstructured.NestedString(s.live.Object, "spec", "chartRef", "name")
		mark = s.live.GetAnnotations()[sparedAnnotation]
	}
	switch {
	case mark == content+fromNothing, s.backFromNothing:
		// Even Flux's Create overwrites a CRD, by server-side apply. So Slipway makes those that are missing.
		spec.Install.CRDs, spec.Upgrade.CRDs = helmv2.Skip, helmv2.Skip
		return map[string]string{sparedAnnotation: content + fromNothing}
	case mark == content, s.overtaken, downgrade && (mark != "" || liveChart != spec.ChartRef.Name):
		spareCRDs(spec)
		return map[string]string{sparedAnnotation: content}
	}
	return nil
}
