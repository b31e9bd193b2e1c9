package chart

import (
	"path"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"

	"slipway.dev/slipway/internal/base/bounded"
)

// Helm does not say which file it is working on. The functions here find that out, so that a chart which exceeds a limit
// fails with the file's name.

// traceSuffix, added to a template's name, gives a name that Helm runs just before it, because Helm runs templates in
// descending order of name.
const traceSuffix = "\x00"

// traceTemplates parses each template alone. Before each, it adds a template that reports the file's name and prints nothing.
func traceTemplates(call *bounded.Call, c *helmchart.Chart, funcs template.FuncMap) {
	funcs["slipwayAt"] = func(name string) string {
		call.At(strings.TrimSuffix(name, traceSuffix))
		return ""
	}
	traced := slices.Clone(c.Templates) // A subchart with two aliases shares the slice.
	for _, file := range c.Templates {
		if strings.HasSuffix(file.Name, traceSuffix) {
			continue // A nested subchart is visited once for each alias of its parent.
		}
		call.At(path.Join(c.ChartFullPath(), file.Name))
		tree := &parse.Tree{Name: file.Name, Mode: parse.SkipFuncCheck}
		_, _ = tree.Parse(string(file.Data), "", "", map[string]*parse.Tree{}) // Helm reports the mistakes.
		traced = append(traced, &common.File{Name: file.Name + traceSuffix, Data: []byte("{{ slipwayAt .Template.Name }}")})
	}
	c.Templates = traced
	for _, sub := range c.Dependencies() {
		traceTemplates(call, sub, funcs)
	}
}

// schemaFiles lists the schemas of a chart and its subcharts, or else its values.yaml.
func schemaFiles(c *helmchart.Chart) (files []string) {
	if c.Schema != nil {
		files = append(files, c.ChartFullPath()+"/values.schema.json")
	}
	for _, sub := range c.Dependencies() {
		files = append(files, schemaFiles(sub)...)
	}
	if len(files) == 0 && c.IsRoot() {
		return []string{c.Name() + "/values.yaml"}
	}
	return files
}
