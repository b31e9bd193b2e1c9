// Package templates turns text into Kubernetes objects: plain manifests, Go templates, and templates in clusterctl's
// ${VARIABLE} syntax. Slipway renders every cluster template and platform with it.
//
// Objects, Render and Substitute cover the usual cases. GoTemplate and Clusterctl give more control.
//
// A value cannot change a template's structure: whatever a string holds, and whether the template prints it bare, in
// quotes or in a block, it cannot add an object or a field beside its own. The same input always gives the same objects.
// Input past a limit, such as an alias bomb or an endless loop, is refused. Each name is the file name used in errors.
package templates

import (
	"context"
	"slices"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/envsubst"
	"slipway.dev/slipway/internal/format/gotemplate"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// Objects reads YAML or JSON that is not a template.
func Objects(name, text string) ([]*unstructured.Unstructured, error) {
	docs, err := yamlfile.Parse(name, []byte(text))
	if err != nil {
		return nil, err
	}
	return yamlfile.Objects(docs)
}

// Render executes a Go template with values as its dot. It is a strict GoTemplate of one file that trusts no value.
func Render(ctx context.Context, name, text string, values map[string]any) ([]*unstructured.Unstructured, error) {
	t := GoTemplate{Name: name, Files: map[string]string{name: text}, Data: values, Untrusted: []any{values}, Strict: true}
	return t.Objects(ctx)
}

// GoTemplate is a Go template and its data. The template has sprig's functions and Helm's include, tpl, required, toYaml
// and fromYaml, but no clock, randomness, environment, files or DNS.
type GoTemplate struct {
	// Name is the file to render.
	Name string
	// Files holds the text of that file and of the partials that it may include, by name.
	Files map[string]string
	// Data is the template's dot. The template can change the maps in it, with set or merge.
	Data any
	// Untrusted lists the parts of Data whose strings and keys must not change the template's structure.
	Untrusted []any
	// Funcs are extra functions. Their results are untrusted, and their time does not count towards the limit.
	Funcs template.FuncMap
	// Strict makes it an error to read a key that a map lacks.
	Strict bool
}

// Objects executes the template, and reads each document of its output as a Kubernetes object.
func (t GoTemplate) Objects(ctx context.Context) ([]*unstructured.Unstructured, error) {
	docs, err := gotemplate.Render(ctx, gotemplate.Input(t))
	if err != nil {
		return nil, err
	}
	return yamlfile.Objects(docs)
}

// Documents executes the template, and returns the YAML documents of its output that are not empty.
func (t GoTemplate) Documents(ctx context.Context) (documents []Document, err error) {
	docs, err := gotemplate.Render(ctx, gotemplate.Input(t))
	for _, doc := range docs {
		documents = append(documents, doc)
	}
	return documents, err
}

// Document is one YAML document of a template's output. Its errors give the template's file and line.
type Document interface {
	// Decode fills a Go value by its json tags, and reports every unknown field and wrong type.
	Decode(into any) error
	// Object reads the document as a Kubernetes object, as kubectl would.
	Object() (*unstructured.Unstructured, error)
	// Fragment is Object for a document of any shape.
	Fragment() (any, error)
	// Line returns the template's line for a field such as spec.ports[0].name, or for its nearest ancestor that exists.
	Line(field string) int
}

// Substitute fills a clusterctl template. A variable that has neither a value nor a default is an error.
func Substitute(name, text string, values map[string]string) ([]*unstructured.Unstructured, error) {
	text, err := yamlfile.Text(name, []byte(text))
	if err != nil {
		return nil, err
	}
	t, variables, err := ParseClusterctl(name, text)
	if err != nil {
		return nil, err
	}
	if missing := Missing(variables, values); len(missing) > 0 {
		return nil, problem.At(name, 0, "%s is not set, and has no default; give it a value", missing[0])
	}
	return t.Objects(values)
}

// Clusterctl is a parsed template in clusterctl's syntax. Its methods treat a variable with no value as empty, so call
// Missing first. It is safe for concurrent use.
type Clusterctl interface {
	// Objects fills a template of Kubernetes objects.
	Objects(values map[string]string) ([]*unstructured.Unstructured, error)
	// Value fills a template that is one YAML document of any shape, such as a patch.
	Value(values map[string]string) (any, error)
	// Text fills a template that is plain text, such as a name. Nothing is escaped.
	Text(values map[string]string) (string, error)
}

// ParseClusterctl parses a template in clusterctl's syntax, and returns the variables that it uses, sorted by name.
func ParseClusterctl(name, text string) (t Clusterctl, variables []Variable, err error) {
	parsed, err := envsubst.Parse(name, text)
	if err != nil {
		return nil, nil, err
	}
	for _, v := range parsed.Variables() {
		variables = append(variables, Variable(v))
	}
	return parsed, variables, nil
}

// Variable is a variable that a template uses.
type Variable struct {
	Name string
	// Default is the template's default as written, or nil if it gives none.
	Default *string
	// Required is true if the template cannot be rendered without a value.
	Required bool
}

// Missing returns the sorted names of the required variables that are not in values.
func Missing(variables []Variable, values map[string]string) (names []string) {
	for _, v := range variables {
		if _, set := values[v.Name]; v.Required && !set {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
