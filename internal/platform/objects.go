package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/gvr"
)

// Side is a platform with the input that Compare renders it for. No Secret is read, so Input needs no SecretValues, Generated
// or SourceSecret.
type Side struct {
	// Platform is nil for a cluster that has none.
	Platform *Platform
	Input    Input
	// Archives holds the platform's own charts if they are not pushed yet. A loaded folder needs none.
	Archives chart.Archives
	Charts   *chart.Fetcher
	// Reach returns a chart's source with its login, or an error if it may not be contacted.
	Reach func(context.Context, chart.Ref) (chart.Source, error)
}

// SideFor returns the Side of a publisher, who reaches every source with the options' logins and mirrors.
func (p *Platform) SideFor(in Input, o PublishOptions) (Side, error) {
	sources, err := p.redirect(PublishOptions{Mirrors: o.Mirrors, PlainHTTP: o.PlainHTTP})
	reach := func(_ context.Context, ref chart.Ref) (chart.Source, error) {
		return o.withLogin(sources, ref.Source.Name)
	}
	return Side{Platform: p, Input: in, Charts: o.Charts, Reach: reach}, err
}

// renderedStep is what one step puts in a cluster.
type renderedStep struct {
	name string
	// namespace is for the objects that name none.
	namespace      string
	objects, hooks []*unstructured.Unstructured
	// unknown says why the step's objects could not be rendered, if the same step may work on a cluster.
	unknown error
}

// renderObjects renders the bundle and its charts. The first result is for the namespaces, which belong to no step.
func (s Side) renderObjects(ctx context.Context) (steps []renderedStep, warnings []string, _ error) {
	p, in := s.Platform, s.Input
	if p == nil {
		return nil, nil, nil
	}
	in.withoutSecrets = true
	options := renderOptions{valuesAt: selectionAt.field("values"), unlocked: p.Lock.Draft}
	bundle, report, err := p.render(ctx, in, options)
	if err != nil && report.lackedCluster {
		err = errors.Join(err, ErrNeedsCluster)
	}
	if err != nil {
		return nil, nil, err
	}
	steps = []renderedStep{{name: "namespaces"}}
	for _, n := range bundle.Namespaces {
		manifest := &unstructured.Unstructured{}
		manifest.SetGroupVersionKind(gvr.Namespace)
		manifest.SetName(n.Name)
		if n.Privileged {
			manifest.SetLabels(map[string]string{"pod-security.kubernetes.io/enforce": "privileged"})
		}
		if !n.External {
			steps[0].objects = append(steps[0].objects, manifest)
		}
	}
	var problems []error
	for _, step := range bundle.Steps {
		rendered, err := s.renderStep(ctx, step)
		if err != nil && report.lackedCluster {
			rendered.unknown = err
		} else if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", step.Name, err))
		}
		steps = append(steps, rendered)
	}
	return steps, bundle.Warnings, cmp.Or(ctx.Err(), errors.Join(problems...))
}

func (s Side) renderStep(ctx context.Context, step Step) (renderedStep, error) {
	rendered := renderedStep{name: step.Name}
	switch {
	case step.Objects != nil:
		rendered.namespace, rendered.objects = step.Objects.Namespace, step.Objects.Manifests
	case step.Job != nil:
		rendered.objects = []*unstructured.Unstructured{step.Job}
	case step.Release != nil:
		rendered.namespace = step.Release.Spec.TargetNamespace
		c, err := s.loadChart(ctx, step.Release.Chart)
		if errors.Is(err, ErrNotReached) {
			rendered.unknown = err
			return rendered, nil
		} else if err != nil {
			return rendered, err
		}
		rendered.objects, rendered.hooks, err = s.renderRelease(ctx, c, step.Release)
		if err != nil && len(step.Release.Spec.ValuesFrom) > 0 {
			rendered.unknown = fmt.Errorf("it does not render without its valuesFrom: %w", err)
		} else if err != nil {
			return rendered, err
		}
	}
	return rendered, nil
}

// ErrNotReached is for Side.Reach to wrap. The releases of that chart are then left out of the comparison.
var ErrNotReached = errors.New("its chart was not fetched")

func (s Side) loadChart(ctx context.Context, ref chart.Ref) (_ *helmchart.Chart, err error) {
	p := s.Platform
	if local, found := p.Lock.Local[ref.Name]; found && ref.Source.Name == localSource && ref.Version == local.Version {
		if archive := cmp.Or[chart.Archives](s.Archives, p).ChartArchive(ref.Name); archive != nil {
			return parseLocalChart(ctx, archive, ref)
		}
	}
	ref, _ = p.lockFile.apply(ref)
	ref.Source, err = s.Reach(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.Charts.Load(ctx, ref)
}

func (s Side) renderRelease(ctx context.Context, c *helmchart.Chart, r *release.Release) (objects, hooks []*unstructured.Unstructured, _ error) {
	values, err := inlineValues(r)
	if err != nil {
		return nil, nil, err
	}
	options := chart.RenderOptions{Values: values, Capabilities: common.DefaultCapabilities.Copy(), SkipSchema: chart.SchemaNeedsNetwork(c)}
	if version, err := common.ParseKubeVersion(s.Input.Cluster.KubernetesVersion); err == nil {
		options.Capabilities.KubeVersion = *version
	}
	if s.Input.APIVersions != nil {
		served, err := s.Input.APIVersions(ctx)
		if err != nil {
			return nil, nil, err
		}
		options.Capabilities.APIVersions = append(served[:len(served):len(served)], options.Capabilities.APIVersions...)
	}
	if s.Input.Lookup != nil {
		options.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			return s.Input.Lookup(ctx, apiVersion, kind, namespace, name)
		}
	}
	objects, hooks, err = r.RenderInstall(ctx, c, options)
	if err != nil && ctx.Err() == nil {
		err = problem.New("%v", err)
	}
	return objects, hooks, err
}

// FindSource returns the platform's source that has a chart's URL, with the login from its secretRef. A source with a login is
// found only for the charts that the platform was published with, since the login may open others.
func (p *Platform) FindSource(
	ctx context.Context, ref chart.Ref, readSecret func(context.Context, string) (map[string][]byte, error),
) (_ chart.Source, found bool, _ error) {
	for _, s := range p.sources() {
		isChart := func(key string) bool { return strings.HasPrefix(key+" ", s.Name+"/"+ref.Name+" ") }
		if s.URL == ref.Source.URL && (s.SecretRef == nil || slices.ContainsFunc(slices.Collect(maps.Keys(p.Lock.Charts)), isChart)) {
			reached := s.chartSource()
			err := (&renderer{platform: p, in: Input{SourceSecret: readSecret}}).login(ctx, &reached)
			return reached, true, err
		}
	}
	return chart.Source{}, false, nil
}
