package platform

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
)

const maxReleaseName = 53

var (
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	chartPattern  = regexp.MustCompile(`^[A-Za-z0-9][-\w.]*(/[A-Za-z0-9][-\w.]*)*$`)
)

func (s releaseSpec) fill(step *parsedStep, p *Platform, defaults releaseBody) error {
	spec := helmv2.HelmReleaseSpec{
		ReleaseName:        cmp.Or(s.ReleaseName, s.Name),
		TargetNamespace:    s.Namespace,
		StorageNamespace:   cmp.Or(s.StorageNamespace, defaults.StorageNamespace, s.Namespace),
		Timeout:            &metav1.Duration{Duration: step.Timeout},
		Interval:           *cmp.Or(s.Interval, defaults.Interval, &metav1.Duration{}),
		MaxHistory:         cmp.Or(s.MaxHistory, defaults.MaxHistory),
		Install:            cmp.Or(s.Install, defaults.Install),
		Upgrade:            cmp.Or(s.Upgrade, defaults.Upgrade),
		Test:               cmp.Or(s.Test, defaults.Test),
		Rollback:           cmp.Or(s.Rollback, defaults.Rollback),
		Uninstall:          cmp.Or(s.Uninstall, defaults.Uninstall),
		DriftDetection:     cmp.Or(s.DriftDetection, defaults.DriftDetection),
		CommonMetadata:     cmp.Or(s.CommonMetadata, defaults.CommonMetadata),
		WaitStrategy:       cmp.Or(s.WaitStrategy, defaults.WaitStrategy),
		PostRenderStrategy: cmp.Or(s.PostRenderStrategy, defaults.PostRenderStrategy),
		ValuesFrom:         slices.Concat(defaults.ValuesFrom, s.ValuesFrom),
		PostRenderers:      slices.Concat(defaults.PostRenderers, s.PostRenderers),
		HealthCheckExprs:   slices.Concat(defaults.HealthCheckExprs, s.HealthCheckExprs),
	}
	step.Release = &release.Release{Name: s.Name, Spec: *spec.DeepCopy()}
	step.Timeout = releaseDeadline(spec)
	step.values = merge(defaults.Values, s.Values)

	problems := []error{checkNumbers(step.at.field("values"), step.values), checkRange(step.at.field("version"), s.Version)}
	if len(spec.ReleaseName) > maxReleaseName || s.ReleaseName != "" && len(validation.IsDNS1123Subdomain(s.ReleaseName)) > 0 {
		problems = append(problems, step.at.field("releaseName").problem(
			"Helm takes a lower-case name of at most 53 characters, not %q; set another", spec.ReleaseName))
	}
	if spec.StorageNamespace != s.Namespace {
		problems = append(problems, checkLabel(step.at.field("storageNamespace"), spec.StorageNamespace))
	}
	if s.Digest != "" && !digestPattern.MatchString(s.Digest) {
		problems = append(problems, step.at.field("digest").problem("must be sha256: and 64 hexadecimal digits"))
	}
	// The name was checked above. Clearing it keeps Validate from reporting it again.
	spec.ReleaseName = ""
	problems = append(problems, step.at.within(release.Validate(spec)))
	if !chartPattern.MatchString(s.Chart) {
		return errors.Join(append(problems, step.at.field("chart").problem(
			"must be a chart's name, not %q; its repository goes under sources in platform.yaml", s.Chart))...)
	}
	var err error
	step.Release.Chart, err = p.chartRef(step.at, s)
	return errors.Join(append(problems, err)...)
}

// releaseDeadline returns the timeout of a release's step. As in a HelmRelease, spec.timeout applies to each Helm action,
// so the step must leave time for the tests and the remediation that follow an action that used all of it.
func releaseDeadline(spec helmv2.HelmReleaseSpec) time.Duration {
	hr := helmv2.HelmRelease{Spec: spec}
	each, install, upgrade := hr.GetTimeout(), hr.GetInstall(), hr.GetUpgrade()
	attempt := max(install.GetTimeout(each).Duration, upgrade.GetTimeout(each).Duration)
	if hr.GetTest().Enable {
		attempt += hr.GetTest().GetTimeout(each).Duration
	}
	if install.Remediation == nil && upgrade.Remediation == nil {
		return attempt
	}
	// A last retry may start just before the first attempt's time is up.
	return 2*attempt + max(hr.GetRollback().GetTimeout(each).Duration, hr.GetUninstall().GetTimeout(each).Duration)
}

// applyOverrides applies the record's spec.platform.overrides to the releases.
func (r *renderer) applyOverrides(steps []*parsedStep) error {
	overrides, at := r.in.Selection.Overrides, selectionAt.field("overrides")
	if len(overrides) > 0 && !r.platform.config.AllowOverrides {
		return at.problem("platform %s allows none; remove them, or publish a version with allowOverrides: true", r.platform.Ref())
	}
	releases := map[string]*parsedStep{}
	for _, step := range steps {
		if step.Release != nil {
			releases[step.Name] = step
		}
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		step, override := releases[name], overrides[name]
		if step == nil {
			problems = append(problems, at.field(name).problem("bundle %q has no release %q%s",
				r.bundle, name, problem.Suggest(name, slices.Collect(maps.Keys(releases)))))
			continue
		}
		values, err := parseValues(at.field(name).field("values").path, override.Values)
		step.values, problems = merge(step.values, values), append(problems, err)
		if override.Version == "" {
			continue
		}
		if !isExact(override.Version) {
			problems = append(problems, at.field(name).field("version").problem(
				"must be an exact version such as 4.15.2, not %q", override.Version))
		}
		step.Release.Chart.Version, step.Release.Chart.Digest = override.Version, ""
	}
	return errors.Join(problems...)
}

// finishReleases sets each enabled release's values, locked chart, login and HelmRelease dependsOn.
func (r *renderer) finishReleases(ctx context.Context, steps []*parsedStep) error {
	byName := stepsByName(steps)
	var problems []error
	for _, step := range steps {
		if step.Release == nil {
			continue
		}
		var err error
		step.Release.Spec.Values, err = toJSON(step.values)
		if err != nil {
			problems = append(problems, step.at.field("values").problem("%v", err))
		}
		step.Release.Sensitive = r.report.sensitive
		for _, name := range step.DependsOn {
			if other := byName[name].Release; other != nil {
				dependency := helmv2.DependencyReference{Name: name, Namespace: other.Spec.StorageNamespace}
				step.Release.Spec.DependsOn = append(step.Release.Spec.DependsOn, dependency)
			}
		}
		if r.options.unlocked || r.platform.Lock.Draft && r.in.Lookup == nil {
			continue
		}
		step.Release.Chart, err = r.platform.pin(step.at, step.Release.Chart)
		problems = append(problems, err)
		if err := r.login(ctx, &step.Release.Chart.Source); err != nil {
			return err
		}
	}
	return errors.Join(problems...)
}
