package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	_ "time/tzdata" // Charts name time zones, and a subprocess starts before package main's imports are initialized.

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"slipway.dev/slipway/internal/base/bounded"
)

// RenderOptions are what a chart is rendered with.
type RenderOptions struct {
	Values  map[string]any
	Release common.ReleaseOptions
	// Capabilities are Helm's defaults when nil.
	Capabilities *common.Capabilities
	// Lookup is called in the caller's process. When it is nil, the templates' lookup finds nothing.
	Lookup     LookupFunc `json:"-"`
	SkipSchema bool
	// PostRenderer should be nil if it has nothing to do, so that Helm need not parse the whole manifest.
	PostRenderer *PostRenderer
	// Lint only runs the templates, in Helm's lint mode, and gives an empty result.
	Lint bool
}

// Rendered is what Helm's install or upgrade would derive from a chart, and store in a revision.
type Rendered struct {
	Manifest string
	Hooks    []*helmrelease.Hook
	Notes    string
	// Metadata and Defaults are the chart's metadata and values after its dependencies were enabled and imported.
	Metadata *helmchart.Metadata
	Defaults map[string]any

	// lookups has the answers that the templates got.
	lookups map[lookupArgs]map[string]any
}

type renderInput struct {
	Chart   tree
	Options RenderOptions
	Lookups *lookupCache
}

// renderOutput carries a failure as data, because a lookup that is still unresolved may have caused it.
type renderOutput struct {
	Rendered   Rendered
	Failure    string
	Unresolved []lookupArgs
}

var renderTask = bounded.Define(tasks, func(call *bounded.Call, in renderInput) (renderOutput, error) {
	rendered, err := render(call, in.Chart.chart(), in.Options, in.Lookups.lookup)
	if err == nil || errors.As(err, new(*bounded.LimitError)) || len(in.Lookups.unresolved) == 0 {
		return renderOutput{Rendered: rendered, Unresolved: in.Lookups.unresolved}, err
	}
	return renderOutput{Failure: err.Error(), Unresolved: in.Lookups.unresolved}, nil
})

// Render checks values against a chart's schema, runs its templates and post-renders them, all within the limits of
// package bounded. It changes neither the chart nor the values.
func Render(ctx context.Context, c *helmchart.Chart, options RenderOptions) (Rendered, error) {
	in := renderInput{Chart: treeOf(c), Options: options, Lookups: &lookupCache{Known: map[lookupArgs]map[string]any{}}}
	for range maxRenders {
		out, err := renderTask.Run(ctx, c.Name(), in)
		again := false
		if err == nil && options.Lookup != nil {
			again, err = in.Lookups.resolve(out.Unresolved, options.Lookup)
		}
		switch {
		case err != nil:
			return Rendered{}, err
		case again:
		case out.Failure != "":
			return Rendered{}, errors.New(out.Failure)
		default:
			out.Rendered.lookups = in.Lookups.Known
			return out.Rendered, nil
		}
	}
	reason := fmt.Sprintf("its lookups depend on each other past the limit of %d levels", maxRenders)
	return Rendered{}, &bounded.LimitError{File: c.Name(), Reason: reason}
}

// render runs in the subprocess. It takes the steps that Helm's install and upgrade share, in their order.
func render(call *bounded.Call, c *helmchart.Chart, o RenderOptions, lookup LookupFunc) (Rendered, error) {
	call.At(c.Name() + "/Chart.yaml")
	if err := chartutil.ProcessDependencies(c, o.Values); err != nil {
		return Rendered{}, fmt.Errorf("chart dependencies processing failed: %w", err)
	}
	if !o.SkipSchema {
		call.At(strings.Join(schemaFiles(c), " or "))
	}
	data, err := util.ToRenderValuesWithSchemaValidation(c, o.Values, o.Release, o.Capabilities, o.SkipSchema)
	if err != nil {
		return Rendered{}, err
	}
	wanted := c.Metadata.KubeVersion
	if wanted != "" && o.Capabilities != nil && !chartutil.IsCompatibleRange(wanted, o.Capabilities.KubeVersion.String()) {
		return Rendered{}, fmt.Errorf("chart requires kubeVersion: %s which is incompatible with Kubernetes %s",
			wanted, o.Capabilities.KubeVersion.Version)
	}

	helm := engine.Engine{LintMode: o.Lint, CustomTemplateFuncs: template.FuncMap{"lookup": lookup}}
	if call.Final() {
		traceTemplates(call, c, helm.CustomTemplateFuncs)
	}
	files, err := helm.Render(c, data)
	if err != nil {
		return Rendered{}, err
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, traceSuffix) })
	if err := checkOutput(files); err != nil || o.Lint {
		return Rendered{}, err
	}
	for name, text := range files {
		call.At(name)
		if err := checkExpansion(name, []byte(text)); err != nil {
			return Rendered{}, err
		}
	}
	call.At(c.Name())
	revision, err := assemble(c.Name(), files, o)
	if err != nil {
		return Rendered{}, err
	}
	// Helm has split the files into documents, and patches may have added to them.
	all := revision.Manifest
	for _, hook := range revision.Hooks {
		all += "\n---\n" + hook.Manifest
	}
	if len(all) > maxText {
		return Rendered{}, outputTooLarge(c.Name())
	}
	if err := checkExpansion(c.Name(), []byte(all)); err != nil {
		return Rendered{}, err
	}
	return Rendered{Manifest: revision.Manifest, Hooks: revision.Hooks, Notes: revision.Info.Notes, Metadata: c.Metadata, Defaults: c.Values}, nil
}

func checkOutput(files map[string]string) error {
	total, largest := 0, ""
	for _, name := range slices.Sorted(maps.Keys(files)) {
		total += len(files[name])
		if len(files[name]) > len(files[largest]) {
			largest = name
		}
	}
	if total > maxText {
		return outputTooLarge(largest)
	}
	return nil
}

func outputTooLarge(file string) error {
	reason := fmt.Sprintf("the chart's output is larger than the limit of %d MiB; look for a long loop", maxText>>20)
	return &bounded.LimitError{File: file, Reason: reason}
}

// assemble has Helm separate the notes and hooks, post-render and sort. Helm offers that only as part of an install, so this
// is a dry run of a chart whose templates print the rendered files.
func assemble(name string, files map[string]string, o RenderOptions) (*helmrelease.Release, error) {
	printed := &helmchart.Chart{Metadata: &helmchart.Metadata{Name: name}}
	for file := range files {
		printer := &common.File{Name: strings.TrimPrefix(file, name+"/"), Data: []byte("{{ rendered .Template.Name }}")}
		printed.Templates = append(printed.Templates, printer)
	}
	config := action.NewConfiguration()
	config.CustomTemplateFuncs = template.FuncMap{"rendered": func(file string) string { return files[file] }}
	install := action.NewInstall(config)
	install.ReleaseName, install.Namespace, install.DryRunStrategy = o.Release.Name, o.Release.Namespace, action.DryRunClient
	if o.PostRenderer != nil {
		install.PostRenderer, install.PostRenderStrategy = o.PostRenderer, o.PostRenderer.Strategy
	}
	revision, err := install.Run(printed, nil)
	if err != nil {
		return nil, err
	}
	return revision.(*helmrelease.Release), nil
}

type chartAndValues struct {
	Chart  tree
	Values map[string]any
}

var crdsTask = bounded.Define(tasks, func(_ *bounded.Call, in chartAndValues) ([]helmchart.CRD, error) {
	c := in.Chart.chart()
	if err := chartutil.ProcessDependencies(c, in.Values); err != nil {
		return nil, err
	}
	return c.CRDObjects(), nil
})

// CRDs returns the files in the crds folders of a chart and of the subcharts that the values enable.
func CRDs(ctx context.Context, c *helmchart.Chart, values map[string]any) ([]helmchart.CRD, error) {
	files := c.CRDObjects()
	if len(files) == 0 || len(c.Dependencies()) == 0 {
		return files, nil
	}
	return crdsTask.Run(ctx, c.Name(), chartAndValues{Chart: treeOf(c), Values: values})
}

// tree is a chart in a form that package bounded can copy. Helm keeps a chart's subcharts in a private field.
type tree struct {
	Root      *helmchart.Chart
	Subcharts []tree
}

// treeOf returns a chart's tree, which shares its content.
func treeOf(c *helmchart.Chart) tree {
	t := tree{Root: c}
	for _, sub := range c.Dependencies() {
		t.Subcharts = append(t.Subcharts, treeOf(sub))
	}
	return t
}

// chart rebuilds the chart from a tree that was copied.
func (t tree) chart() *helmchart.Chart {
	t.Root.SetDependencies()
	for _, sub := range t.Subcharts {
		t.Root.AddDependency(sub.chart())
	}
	return t.Root
}
