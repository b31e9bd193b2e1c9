// Package release installs, upgrades and uninstalls Helm releases in this process. It gives a HelmRelease's spec the
// meaning that Flux's helm-controller gives it, with no controller in the cluster.
//
// Start with Engine.Apply in reconcile.go. It repeats three steps until the release is in sync: observe names the
// release's state, nextAction picks an action (both in state.go), and an action_*.go file runs that action on Helm's
// SDK. Helm writes objects through kubeClient (kube_write.go) and its writer (writer.go), and revisions through revisionStore
// (storage.go).
//
// Check and Plan are the read-only forms of Apply. All three dry-run a change with the same writer (try.go). The
// flux_*.go files serve package flux, which delivers the same
// releases through HelmReleases.
package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/object"
)

// Release is the desired state of one Helm release.
type Release struct {
	// Name is the step's name, and the HelmRelease's under Flux.
	Name  string
	Chart chart.Ref
	// Spec holds values and policies. ReleaseName, TargetNamespace and StorageNamespace are always set, and Chart and
	// ChartRef never are.
	Spec helmv2.HelmReleaseSpec
	// Sensitive says that Flux must get the values from a Secret, not from the HelmRelease.
	Sensitive bool
	// Downgrade is Options.Downgrade for this release alone.
	Downgrade bool
	// MayPassLater, if set, reports whether an earlier step may remove the cause of the server's refusal of an object. Check and
	// Plan then let the refusal pass.
	MayPassLater func(object.Ref, error) bool
}

// Ref identifies a release, so that it can be found without rendering the platform.
type Ref struct {
	Name        string `json:"name"`
	ReleaseName string `json:"releaseName"`
	// Namespace holds Helm's history, and the HelmRelease under Flux.
	Namespace string `json:"namespace"`
}

// Ref returns the release's entry for an inventory.
func (r Release) Ref() Ref {
	return Ref{Name: r.Name, ReleaseName: r.Spec.ReleaseName, Namespace: r.Spec.StorageNamespace}
}

// String gives the release as the helm CLI knows it.
func (r Ref) String() string { return r.Namespace + "/" + r.ReleaseName }

// policy wraps the spec in a HelmRelease, whose getters supply the defaults of Flux's API.
func (r Release) policy() *helmv2.HelmRelease { return &helmv2.HelmRelease{Spec: r.Spec} }

// timeout returns an action's own timeout if that is set, and otherwise the release's.
func (r Release) timeout(ofAction *metav1.Duration) time.Duration {
	return cmp.Or(ofAction, new(r.policy().GetTimeout())).Duration
}

// WithDefaults returns a copy of spec with the defaults in which Slipway differs from Flux: CRDs are upgraded, and
// drift is corrected. Install, Upgrade and DriftDetection are never nil in the result.
func WithDefaults(spec helmv2.HelmReleaseSpec) helmv2.HelmReleaseSpec {
	spec = *spec.DeepCopy()
	spec.Interval.Duration = cmp.Or(spec.Interval.Duration, 10*time.Minute)
	spec.Install = cmp.Or(spec.Install, &helmv2.Install{})
	spec.Upgrade = cmp.Or(spec.Upgrade, &helmv2.Upgrade{})
	spec.DriftDetection = cmp.Or(spec.DriftDetection, &helmv2.DriftDetection{})
	spec.DriftDetection.Mode = cmp.Or(spec.DriftDetection.Mode, helmv2.DriftDetectionEnabled)

	// Flux ignores the deprecated skipCRDs, so it is translated to its replacement.
	if spec.Install.SkipCRDs {
		spec.Install.CRDs, spec.Install.SkipCRDs = helmv2.Skip, false
	}
	spec.Install.CRDs = cmp.Or(spec.Install.CRDs, helmv2.CreateReplace)
	if spec.Install.CRDs == helmv2.Skip {
		spec.Upgrade.CRDs = cmp.Or(spec.Upgrade.CRDs, helmv2.Skip)
	}
	spec.Upgrade.CRDs = cmp.Or(spec.Upgrade.CRDs, helmv2.CreateReplace)

	// Helm can replace objects only with client-side apply.
	if spec.Upgrade.Force && spec.Upgrade.ServerSideApply != helmv2.ServerSideApplyEnabled {
		spec.Upgrade.ServerSideApply = helmv2.ServerSideApplyDisabled
	}
	if spec.Rollback != nil && spec.Rollback.Force && spec.Rollback.ServerSideApply != helmv2.ServerSideApplyEnabled {
		spec.Rollback.ServerSideApply = helmv2.ServerSideApplyDisabled
	}
	return spec
}

// Validate returns an error for each field of a spec that is invalid, or that one of the two deliveries does not support.
func Validate(spec helmv2.HelmReleaseSpec) error {
	var v fieldErrors
	v.refuse(spec.Chart != nil, "chart", "name the chart and its version on the release itself")
	v.refuse(spec.ChartRef != nil, "chartRef", "name the chart and its version on the release itself")
	v.refuse(spec.KubeConfig != nil, "kubeConfig", "a release goes to the record's own cluster; remove it")
	v.refuse(spec.ServiceAccountName != "", "serviceAccountName", "releases are not installed as another user; remove it")
	v.refuse(spec.Suspend, "suspend", "use `slipway hold` instead")
	v.refuse(spec.MaxHistory != nil && *spec.MaxHistory < 0, "maxHistory", "must be 0, for no limit, or more")
	v.refuse(spec.Interval.Duration < 0, "interval", "must not be negative")
	v.positive("timeout", spec.Timeout)
	v.oneOf("postRenderStrategy", string(spec.PostRenderStrategy), "combined", "separate", "nohooks")
	if spec.ReleaseName != "" {
		v.add("releaseName", chartutil.ValidateReleaseName(spec.ReleaseName))
	}
	if spec.WaitStrategy != nil {
		v.refuse(spec.WaitStrategy.Name != helmv2.WaitStrategyPoller, "waitStrategy.name",
			"only poller, which is kstatus, is supported; use healthCheckExprs for other rules")
	}
	for i, dependency := range spec.DependsOn {
		v.refuse(dependency.ReadyExpr != "", fmt.Sprintf("dependsOn[%d].readyExpr", i),
			"depend on a `waits` step with that expression instead")
	}
	v.actions(&helmv2.HelmRelease{Spec: spec})
	v.values(spec)
	v.rules(spec)
	return errors.Join(v...)
}

type fieldErrors []error

func (v *fieldErrors) refuse(wrong bool, field, message string) {
	if wrong {
		*v = append(*v, problem.Field(field, "%s", message))
	}
}

func (v *fieldErrors) add(field string, err error) {
	if err != nil {
		v.refuse(true, field, err.Error())
	}
}

func (v *fieldErrors) oneOf(field, got string, known ...string) {
	v.refuse(got != "" && !slices.Contains(known, got), field, fmt.Sprintf("%q is not one of %s", got, strings.Join(known, ", ")))
}

func (v *fieldErrors) positive(field string, d *metav1.Duration) {
	v.refuse(d != nil && d.Duration <= 0, field, "must be above zero, such as 5m")
}

func (v *fieldErrors) strategy(field, name string, interval *metav1.Duration, remediation bool) {
	retry := name == string(helmv2.ActionStrategyRetryOnFailure)
	v.refuse(!retry && name != string(helmv2.ActionStrategyRemediateOnFailure), field+".strategy.name",
		"must be RemediateOnFailure or RetryOnFailure")
	v.refuse(!retry && interval != nil, field+".strategy.retryInterval", "only RetryOnFailure takes one")
	v.refuse(retry && remediation, field+".remediation", "RetryOnFailure never remediates; remove one of the two")
	v.positive(field+".strategy.retryInterval", interval)
}

func (v *fieldErrors) actions(hr *helmv2.HelmRelease) {
	install, upgrade, rollback, uninstall := hr.GetInstall(), hr.GetUpgrade(), hr.GetRollback(), hr.GetUninstall()
	v.positive("install.timeout", install.Timeout)
	v.positive("upgrade.timeout", upgrade.Timeout)
	v.positive("test.timeout", hr.GetTest().Timeout)
	v.positive("rollback.timeout", rollback.Timeout)
	v.positive("uninstall.timeout", uninstall.Timeout)
	v.oneOf("install.crds", string(install.CRDs), "Skip", "Create", "CreateReplace")
	v.oneOf("upgrade.crds", string(upgrade.CRDs), "Skip", "Create", "CreateReplace")
	v.oneOf("upgrade.serverSideApply", string(upgrade.ServerSideApply), "enabled", "disabled", "auto")
	v.oneOf("rollback.serverSideApply", string(rollback.ServerSideApply), "enabled", "disabled", "auto")
	v.oneOf("upgrade.chartNameChangeStrategy", string(upgrade.ChartNameChangeStrategy), "Reinstall", "InPlaceUpdate")
	v.oneOf("upgrade.remediation.strategy", string(upgrade.GetRemediation().GetStrategy()), "rollback", "uninstall")
	v.oneOf("uninstall.deletionPropagation", uninstall.GetDeletionPropagation(), "background", "foreground", "orphan")
	if s := install.Strategy; s != nil {
		v.strategy("install", s.Name, s.RetryInterval, install.Remediation != nil)
	}
	if s := upgrade.Strategy; s != nil {
		v.strategy("upgrade", s.Name, s.RetryInterval, upgrade.Remediation != nil)
	}
	const forced = "Helm cannot replace objects while serverSideApply is enabled; remove one of the two"
	v.refuse(upgrade.Force && upgrade.ServerSideApply == helmv2.ServerSideApplyEnabled, "upgrade.force", forced)
	v.refuse(rollback.Force && rollback.ServerSideApply == helmv2.ServerSideApplyEnabled, "rollback.force", forced)
	//nolint:staticcheck // The field is refused because it is deprecated.
	v.refuse(rollback.Recreate, "rollback.recreate", "Helm 4 does not restart pods on a rollback; remove it")
}

func (v *fieldErrors) values(spec helmv2.HelmReleaseSpec) {
	if spec.Values != nil {
		if _, err := parseValues(spec.Values.Raw, "values"); err != nil {
			*v = append(*v, err)
		}
	}
	for i, from := range spec.ValuesFrom {
		field := fmt.Sprintf("valuesFrom[%d]", i)
		v.refuse(from.Kind != "Secret" && from.Kind != "ConfigMap", field+".kind", "must be Secret or ConfigMap")
		v.refuse(from.Name == "", field+".name", "must be set")
		v.refuse(from.Literal && from.TargetPath == "", field+".literal", "needs a targetPath")
	}
}

func (v *fieldErrors) rules(spec helmv2.HelmReleaseSpec) {
	if drift := spec.DriftDetection; drift != nil {
		v.oneOf("driftDetection.mode", string(drift.Mode), "enabled", "warn", "disabled")
		_, err := compileIgnoreRules(drift.Ignore)
		v.add("driftDetection.ignore", err)
	}
	_, err := compileHealthRules(spec.HealthCheckExprs)
	v.add("healthCheckExprs", err)
}
