package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
)

// Lint renders every bundle for every sample, and the folder's charts with the values that they would get. It contacts no
// cluster and no repository, so it leaves some charts to CheckChartValues.
func (p *Platform) Lint(ctx context.Context) (warnings []string, err error) {
	bundles, warnings, err := p.renderSamples(ctx)
	_, fluxErr := p.fluxText()
	if err == nil {
		warnings = append(warnings, p.unusedNames(bundles)...)
	}
	return warnings, errors.Join(err, fluxErr, p.checkLockFile(bundles), p.lintCharts(ctx, bundles))
}

// Sample renders a bundle for its first sample. It uses the selection's bundle, enable and disable.
func (p *Platform) Sample(ctx context.Context, selection v1.PlatformSelection) (*Bundle, error) {
	name, err := p.chooseBundle(selection.Bundle)
	if err != nil {
		return nil, err
	}
	return p.renderSample(ctx, selection, p.samplesOf(name)[0], false)
}

// samplesOf returns the indexes of a bundle's samples. If it has none, the index is -1, which means the default values.
func (p *Platform) samplesOf(bundle string) []int {
	var indexes []int
	for i, s := range p.config.Samples {
		if len(s.Bundles) == 0 || slices.Contains(s.Bundles, bundle) {
			indexes = append(indexes, i)
		}
	}
	if indexes == nil {
		return []int{-1}
	}
	return indexes
}

// renderSamples renders each bundle for each of its samples, with and without the optional steps. It returns the renders
// that include the optional steps.
func (p *Platform) renderSamples(ctx context.Context) (bundles []*Bundle, warnings []string, err error) {
	var problems []error
	for _, name := range p.bundles {
		for _, sample := range p.samplesOf(name) {
			selection := v1.PlatformSelection{Bundle: name}
			bundle, err := p.renderSample(ctx, selection, sample, true)
			if err == nil {
				bundles = append(bundles, bundle)
				warnings = append(warnings, bundle.Warnings...)
				if !slices.ContainsFunc(bundle.Steps, func(s Step) bool { return s.Name != SetupStep }) {
					warnings = append(warnings, "bundles/"+name+".yaml: has no steps, so only a record that allows EmptyBundle can use it")
				}
				_, err = p.renderSample(ctx, selection, sample, false)
			}
			// Each further bundle and sample would take as long to fail.
			if errors.As(err, new(*bounded.LimitError)) {
				return bundles, warnings, err
			}
			problems = append(problems, err)
		}
	}
	slices.Sort(warnings)
	return bundles, slices.Compact(warnings), errors.Join(distinct(problems...)...)
}

// distinct splits joined errors, and drops each one whose text has come before.
func distinct(errs ...error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(problem.Split(errors.Join(errs...)), func(err error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})
}

func (p *Platform) renderSample(ctx context.Context, selection v1.PlatformSelection, index int, allOptional bool) (*Bundle, error) {
	valuesAt := p.configAt.field("values")
	if index >= 0 {
		valuesAt = p.configAt.item("samples", index).field("values")
	}
	s, err := p.sampleAt(selection, index)
	if err != nil {
		return nil, err
	}
	in, foundNothing := s.Input(), false
	lookup := in.Lookup
	in.Lookup = func(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := lookup(ctx, apiVersion, kind, namespace, name)
		foundNothing = foundNothing || len(found) == 0
		return found, err
	}
	bundle, report, err := p.render(ctx, in, renderOptions{valuesAt: valuesAt, unlocked: true, allOptional: allOptional})
	if err != nil && !report.executed && (foundNothing || index < 0 && p.config.Schema != nil) {
		err = errors.Join(err, problem.At(configFile, 0, "if a bundle needs values, or objects for lookup to find, give them under samples"))
	}
	return bundle, err
}

// unusedNames warns of names in platform.yaml that match no step. They are not errors, because a step may be rendered
// only for clusters unlike the samples.
func (p *Platform) unusedNames(bundles []*Bundle) []string {
	steps := map[string]bool{}
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			steps[step.Name] = true
		}
	}
	var warnings []string
	check := func(field string, names []string) {
		for i, name := range names {
			if !steps[name] {
				warnings = append(warnings, fmt.Sprint(p.configAt.item(field, i).problem("no bundle has a step %q%s",
					name, problem.Suggest(name, slices.Collect(maps.Keys(steps))))))
			}
		}
	}
	check("bootstrap", p.config.Bootstrap)
	check("removeFirst", p.config.RemoveFirst)
	return warnings
}

// lintCharts renders each of the folder's charts for each release of it.
func (p *Platform) lintCharts(ctx context.Context, bundles []*Bundle) error {
	var problems []error
	overLimit := map[string]bool{}
	for _, bundle := range bundles {
		for _, step := range bundle.Steps {
			if step.Release == nil || p.packed == nil || !p.isLocal(step.Release.Chart) || overLimit[step.Release.Chart.Name] {
				continue
			}
			err := lintRelease(ctx, p.packed[step.Release.Chart.Name], step.Release)
			if ctx.Err() != nil || errors.Is(err, bounded.ErrSubprocess) {
				return cmp.Or(ctx.Err(), err)
			}
			if errors.As(err, new(*bounded.LimitError)) {
				// Each further bundle and sample would take as long to fail.
				overLimit[step.Release.Chart.Name] = true
			}
			if err != nil {
				problems = append(problems, problem.New("chart %s, as release %q: %v", step.Release.Chart.Name, step.Name, err))
			}
		}
	}
	return errors.Join(distinct(problems...)...)
}

func lintRelease(ctx context.Context, archive []byte, r *release.Release) error {
	c, err := parseLocalChart(ctx, archive, r.Chart)
	if err != nil {
		return err
	}
	if len(r.Spec.ValuesFrom) > 0 {
		// The rest of the release's values are in a cluster, so it cannot be rendered here.
		return nil
	}
	values, err := inlineValues(r)
	if err != nil {
		return err
	}
	_, err = chart.Render(ctx, c, chart.RenderOptions{
		Values: values, Lint: true,
		Release:    common.ReleaseOptions{Name: r.Spec.ReleaseName, Namespace: r.Spec.TargetNamespace, Revision: 1, IsInstall: true},
		SkipSchema: skipsSchema(r) || chart.SchemaNeedsNetwork(c),
	})
	return err
}
