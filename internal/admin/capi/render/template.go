package render

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/provider"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/envsubst"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/pkg/templates"
)

// template is a parsed ClusterTemplate.
type template struct {
	spec *v1.ClusterTemplateSpec
	ref  v1.VersionedRef
	isGo bool
	// file names the template in errors.
	file, text string
	// clusterctl is the parsed text, unless that is a Go template.
	clusterctl *envsubst.Template
	patches    []*patch
	// known holds the variables of the text, of the patches and of spec.variables, by name.
	known map[string]templates.Variable
	// versionAlias is the variable that holds the control plane's version, if that is not KUBERNETES_VERSION.
	versionAlias string
}

// Text returns a template's text, and decompresses it if necessary.
func Text(spec *v1.ClusterTemplateSpec) (string, error) {
	if len(spec.Compressed) == 0 {
		return spec.Text, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(spec.Compressed))
	var data []byte
	if err == nil {
		data, err = yamlfile.ReadAll(spec.ObjectName(), reader)
	}
	if err != nil {
		return "", problem.New("template %s: spec.compressed cannot be read as gzip: %v; publish it again with slipway template add",
			spec.VersionedRef, err)
	}
	return string(data), nil
}

func compile(spec *v1.ClusterTemplateSpec) (t *template, err error) {
	t = &template{
		spec: spec, ref: spec.VersionedRef, isGo: spec.Format == v1.FormatGo,
		file: "template " + spec.Name, known: map[string]templates.Variable{},
	}
	t.text, err = Text(spec)
	if err != nil {
		return nil, err
	}
	if t.isGo {
		t.addVariables(goVariables(t.text, spec.Variables), true)
	} else {
		text, err := yamlfile.Text(t.file, []byte(t.text))
		if err == nil {
			t.clusterctl, err = envsubst.Parse(t.file, text)
		}
		if err != nil {
			return nil, err
		}
		for _, v := range t.clusterctl.Variables() {
			t.addVariables([]templates.Variable{templates.Variable(v)}, true)
		}
		t.versionAlias = versionAlias(t.text)
	}
	var problems []error
	for i, source := range spec.Patches {
		p, err := compilePatch(fmt.Sprintf("%s, spec.patches[%d]", t.file, i), source)
		problems = append(problems, err)
		if err == nil {
			t.patches = append(t.patches, p)
			t.addVariables(p.variables, source.When == "")
			t.addVariables([]templates.Variable{{Name: source.When}}, false)
		}
	}
	for _, v := range spec.Variables {
		t.addVariables([]templates.Variable{{Name: v.Name, Required: v.Required && v.Default == nil}}, true)
	}
	return t, errors.Join(problems...)
}

// addVariables adds to t.known. always is false for the variables of a patch that can be off, which are not always required.
func (t *template) addVariables(variables []templates.Variable, always bool) {
	for _, v := range variables {
		if v.Name == "" {
			continue
		}
		before := t.known[v.Name]
		v.Required, v.Default = before.Required || always && v.Required, cmp.Or(before.Default, v.Default)
		if v.Required {
			v.Default = nil
		}
		t.known[v.Name] = v
	}
}

func (t *template) hasVariable(variable string) bool { return t.known[variable].Name != "" }

var (
	goAction   = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	goVariable = regexp.MustCompile(`\.Variables(?:\.(\w+)| +"(\w+)")`)
	goFallback = regexp.MustCompile(`\b(default|if|with|coalesce|empty)\b`)
)

// goVariables finds the variables of a Go template. A variable is required if the text never tests it or gives it a
// default, unless spec.variables declares it.
func goVariables(text string, declared []v1.Variable) []templates.Variable {
	optional := map[string]bool{}
	for _, action := range goAction.FindAllString(text, -1) {
		for _, match := range goVariable.FindAllStringSubmatch(action, -1) {
			name := match[1] + match[2]
			optional[name] = optional[name] || goFallback.MatchString(action)
		}
	}
	var found []templates.Variable
	for _, name := range slices.Sorted(maps.Keys(optional)) {
		isDeclared := slices.ContainsFunc(declared, func(v v1.Variable) bool { return v.Name == name })
		found = append(found, templates.Variable{Name: name, Required: !optional[name] && !isDeclared})
	}
	return found
}

var (
	controlPlaneKind = regexp.MustCompile(`(?m)^kind: *\w*ControlPlane\s*$`)
	versionField     = regexp.MustCompile(`(?m)^  version: *["']?\$\{(\w+)\}["']?\s*$`)
)

func versionAlias(text string) string {
	for document := range strings.SplitSeq(text, "\n---") {
		match := versionField.FindStringSubmatch(document)
		if match != nil && match[1] != kubernetesVersion && controlPlaneKind.MatchString(document) {
			return match[1]
		}
	}
	return ""
}

// execute fills in the template's text, without its patches.
func (e *executor) execute(ctx context.Context, s scope, values map[string]string) (contract.Set, error) {
	t, record, pool := e.template, e.record, s.pool
	if !t.isGo {
		return t.clusterctl.ObjectsWithFields(values, e.addedFields(s, values))
	}
	variables := map[string]any{}
	for name := range t.known {
		variables[name] = values[name]
	}
	data := map[string]any{
		"Name": record.Name, "Namespace": record.Namespace, "KubernetesVersion": values[kubernetesVersion],
		"ControlPlane": map[string]any{"Replicas": values[controlPlaneCount]}, "Variables": variables, "Pool": poolData(pool),
	}
	if err := refuseChosenKinds(t.file, t.text); err != nil {
		return nil, err
	}
	return templates.GoTemplate{
		Name: t.file, Files: map[string]string{t.file: t.text}, Data: data, Strict: true,
		Untrusted: []any{record.Name, record.Namespace, slices.Collect(maps.Values(values)), poolStrings(pool)},
	}.Objects(ctx)
}

// addedFields returns the text of each variable that may add fields: those that the publisher has opened, and those whose value is
// the publisher's own. A value that only stands in for another adds none.
func (e *executor) addedFields(s scope, values map[string]string) map[string]string {
	fields := map[string]string{}
	for name, value := range values {
		opened := slices.ContainsFunc(e.template.spec.Variables, func(v v1.Variable) bool { return v.Name == name && v.AddsFields })
		switch {
		case value == standIn(name) && e.standIns, e.givenBy(s, name, value) == "" && markerPattern.MatchString(value):
			fields[name] = ""
		case opened, e.givenBy(s, name, value) == "" && filledFrom(name) == "":
			fields[name] = value
		}
	}
	return fields
}

var chosenKind = regexp.MustCompile(`(?m)^(kind|apiVersion): .*\{\{[^}]*\.Variables`)

func refuseChosenKinds(file, text string) error {
	if at := chosenKind.FindStringIndex(text); at != nil {
		return problem.At(file, 1+strings.Count(text[:at[0]], "\n"),
			"a variable would let a record choose an object's kind; write the kinds out, and choose among them with if")
	}
	return nil
}

// poolData returns .Pool, which is nil outside a pool's scope.
func poolData(pool *v1.NodePool) any {
	if pool == nil {
		return nil
	}
	labels := map[string]any{}
	for key, value := range pool.Labels {
		labels[key] = value
	}
	return map[string]any{"Name": pool.Name, "Replicas": replicasOf(pool), "Labels": labels, "Taints": taintFields(pool.Taints, provider.Plain)}
}

// poolStrings returns the parts of .Pool that the record's author chose.
func poolStrings(pool *v1.NodePool) []any {
	if pool == nil {
		return nil
	}
	found := []any{pool.Name, pool.Labels}
	for _, taint := range pool.Taints {
		found = append(found, taint.Key, taint.Value)
	}
	return found
}
