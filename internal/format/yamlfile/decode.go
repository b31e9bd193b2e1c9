package yamlfile

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"slipway.dev/slipway/internal/base/problem"
)

// Decode fills a Go value by its json tags, and reports every unknown field and wrong type.
//
// A string receives a scalar exactly as it was written, such as 1.30, on or 0123. A free-form value (any, or a type such as
// apiextensionsv1.JSON) keeps integers exact, reads only true and false as booleans, and refuses a number that would be
// printed differently from how it was written. An Unstructured or a RawExtension is read as Object reads it.
func (d *Document) Decode(into any) error {
	r := &reader{file: d.File}
	value := r.typed(d.root, reflect.TypeOf(into), "")
	if len(r.problems) > 0 {
		return errors.Join(r.problems...)
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = kjson.Unmarshal(data, into)
	}
	if err != nil {
		r.refuse(d.root, "", "%v", err)
	}
	return errors.Join(r.problems...)
}

// Object reads the document as a Kubernetes manifest, as kubectl would: yes is true, and 0644 is octal.
func (d *Document) Object() (*unstructured.Unstructured, error) {
	r := &reader{file: d.File}
	content := r.object(d.root, "")
	if len(r.problems) > 0 {
		return nil, errors.Join(r.problems...)
	}
	return &unstructured.Unstructured{Object: content}, nil
}

// Objects reads each document as Object does.
func Objects(docs []*Document) ([]*unstructured.Unstructured, error) {
	objects := make([]*unstructured.Unstructured, len(docs))
	var problems []error
	for i := 0; i < len(docs) && len(problems) < maxProblems; i++ {
		var err error
		objects[i], err = docs[i].Object()
		if err != nil {
			problems = append(problems, err)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return objects, nil
}

// Fragment is Object for a document of any shape, such as a patch.
func (d *Document) Fragment() (any, error) {
	r := &reader{file: d.File}
	value := r.tree(d.root, "", r.manifestScalar)
	return value, errors.Join(r.problems...)
}

// reader converts nodes to JSON values, and collects the problems that it finds.
type reader struct {
	file     string
	problems []error
}

func (r *reader) refuse(n *yaml.Node, path, format string, a ...any) {
	if len(r.problems) < maxProblems {
		r.problems = append(r.problems, &problem.Problem{File: r.file, Line: n.Line, Field: path, Message: fmt.Sprintf(format, a...)})
	}
}

func (r *reader) expectKind(n *yaml.Node, kind yaml.Kind, path, want string) bool {
	if n.Kind != kind {
		got := map[yaml.Kind]string{yaml.MappingNode: "a map", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}[n.Kind]
		r.refuse(n, path, "must be %s, not %s", want, got)
	}
	return n.Kind == kind
}

func (r *reader) object(n *yaml.Node, path string) map[string]any {
	if !r.expectKind(n, yaml.MappingNode, path, "a Kubernetes object, with apiVersion and kind") {
		return nil
	}
	content, _ := r.tree(n, path, r.manifestScalar).(map[string]any)
	for _, field := range []string{"apiVersion", "kind"} {
		if text, _ := content[field].(string); text == "" {
			if key := similarKey(n, field); key != nil {
				r.refuse(key, child(path, key.Value), "unknown field; did you mean %q?", field)
			} else {
				r.refuse(n, child(path, field), "is required in a Kubernetes object")
			}
		}
	}
	return content
}

func (r *reader) typed(n *yaml.Node, t reflect.Type, path string) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case isNull(n):
		return nil
	case t == reflect.TypeFor[unstructured.Unstructured]():
		return r.object(n, path)
	case t == reflect.TypeFor[runtime.RawExtension]():
		return r.tree(n, path, r.manifestScalar)
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return r.custom(n, t, path)
	case t.Kind() == reflect.Interface:
		return r.tree(n, path, r.exactScalar)
	case t.Kind() == reflect.Struct:
		return r.structure(n, t, path)
	case t.Kind() == reflect.Map:
		out := map[string]any{}
		r.expectKind(n, yaml.MappingNode, path, "a map of key: value")
		for key, value := range entries(n) {
			out[key.Value] = r.element(value, t.Elem(), child(path, key.Value))
		}
		return out
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		text := strings.Join(strings.Fields(n.Value), "")
		if _, err := base64.StdEncoding.DecodeString(text); r.expectKind(n, yaml.ScalarNode, path, "base64") && err != nil {
			r.refuse(n, path, "is not valid base64")
		}
		return text
	case t.Kind() == reflect.Slice:
		out := []any{}
		if r.expectKind(n, yaml.SequenceNode, path, `a list, with "- " before each item`) {
			for i, item := range n.Content {
				out = append(out, r.element(item, t.Elem(), child(path, "["+strconv.Itoa(i)+"]")))
			}
		}
		return out
	}
	return r.typedScalar(n, t, path)
}

// element reads an item of a list or a map. Unlike a struct's field it cannot be unset, so null is the text "null" where a
// string is expected, and an error where an object is expected.
func (r *reader) element(n *yaml.Node, t reflect.Type, path string) any {
	if isNull(n) && t.Kind() == reflect.String {
		return n.Value
	}
	if t == reflect.TypeFor[unstructured.Unstructured]() {
		return r.object(n, path)
	}
	return r.typed(n, t, path)
}

// custom reads a json.Unmarshaler. It runs the type's decoder here, where an error can still be given a line.
func (r *reader) custom(n *yaml.Node, t reflect.Type, path string) any {
	value := r.tree(n, path, r.exactScalar)
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, reflect.New(t).Interface())
	}
	switch {
	case err != nil && t.Name() == "Duration":
		r.refuse(n, path, "must be a duration with a unit, such as 90s, 10m or 1h30m")
	case err != nil:
		r.refuse(n, path, "%v", err)
	}
	return value
}

func (r *reader) structure(n *yaml.Node, t reflect.Type, path string) any {
	out, fields := map[string]any{}, jsonFields(t)
	names := slices.Sorted(maps.Keys(fields))
	r.expectKind(n, yaml.MappingNode, path, "a map with fields such as "+strings.Join(names[:min(len(names), 3)], ", "))
	for key, value := range entries(n) {
		if field, ok := fields[key.Value]; ok {
			out[key.Value] = r.typed(value, field, child(path, key.Value))
		} else {
			r.refuse(key, child(path, key.Value), "unknown field%s", fieldHint(key.Value, names))
		}
	}
	return out
}

func fieldHint(got string, names []string) string {
	if strings.Contains(got, "\u00a0") {
		return "; it has a no-break space (U+00A0), so type this line's spaces again"
	}
	if suggestion := problem.Suggest(got, names); suggestion != "" {
		return suggestion
	}
	return "; the fields here are " + strings.Join(names, ", ")
}

func jsonFields(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case field.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			promoted := jsonFields(inner)
			maps.Copy(promoted, fields)
			fields = promoted
		case name == "-" || !field.IsExported():
		default:
			fields[cmp.Or(name, field.Name)] = field.Type
		}
	}
	return fields
}

// FlagValue converts the value of a flag such as --set. Only true, false, null and a plain decimal integer get a type, so
// 1.30, on and 0123 stay strings.
func FlagValue(text string) any {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(whole, 10) == text {
		return whole
	}
	switch text {
	case "true", "false":
		return text == "true"
	case "null":
		return nil
	}
	return text
}

// tree reads a value that has no Go type. The scalar function converts each scalar.
func (r *reader) tree(n *yaml.Node, path string, scalar func(*yaml.Node, string) any) any {
	switch n.Kind {
	case yaml.MappingNode:
		out := make(map[string]any, len(n.Content)/2)
		for key, value := range entries(n) {
			out[key.Value] = r.tree(value, child(path, key.Value), scalar)
		}
		return out
	case yaml.SequenceNode:
		out := make([]any, len(n.Content))
		for i, item := range n.Content {
			out[i] = r.tree(item, child(path, "["+strconv.Itoa(i)+"]"), scalar)
		}
		return out
	}
	if r.refuseTag(n, path) || isNull(n) {
		return nil
	}
	return scalar(n, path)
}

// refuseTag refuses a value such as "!secret x", whose first word YAML would silently drop, and reports whether it did.
func (r *reader) refuseTag(n *yaml.Node, path string) bool {
	switch n.Tag {
	case "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!binary", "!!merge":
		return false
	}
	r.refuse(n, path, "starts with !, which YAML reads as a tag; put the value in quotes")
	return true
}

var digits = regexp.MustCompile(`^-?[1-9][0-9]*$`)

// exactScalar converts a scalar of a free-form value, by the rules that Decode describes.
func (r *reader) exactScalar(n *yaml.Node, path string) any {
	switch n.Tag {
	case "!!bool":
		return strings.EqualFold(n.Value, "true")
	case "!!int", "!!float":
		number := r.number(n, path)
		written, _ := json.Marshal(number)
		_, whole := number.(int64)
		fraction, _ := number.(float64)
		switch {
		case number == nil:
		case !whole && digits.MatchString(n.Value):
			r.refuse(n, path, "%s is too large to keep as a number; write %q to keep it as text", n.Value, n.Value)
		case !whole && strconv.FormatFloat(fraction, 'g', -1, 64) == n.Value:
			// Templates, toYaml and kubectl print 0.00001 as 1e-05, and what they print must be readable.
		case string(written) != n.Value:
			r.refuse(n, path, "%s would arrive as the number %s; write %q to keep it as text, or %s for the number",
				n.Value, written, n.Value, written)
		}
		return number
	}
	return n.Value
}

func (r *reader) manifestScalar(n *yaml.Node, path string) any {
	if truth, ok := boolean(n.Value); ok && (n.Style == 0 || n.Tag == "!!bool") {
		return truth
	}
	if n.Tag == "!!int" || n.Tag == "!!float" {
		return r.number(n, path)
	}
	return n.Value
}

// number returns an int64 or a float64, as Kubernetes' JSON decoder does.
func (r *reader) number(n *yaml.Node, path string) any {
	var whole int64
	if n.Tag == "!!int" && n.Decode(&whole) == nil {
		return whole
	}
	var fraction float64
	if err := n.Decode(&fraction); err != nil || math.IsInf(fraction, 0) || math.IsNaN(fraction) {
		r.refuse(n, path, "%s is no number that Kubernetes can store; write %q to keep it as text", n.Value, n.Value)
		return nil
	}
	if fraction == math.Trunc(fraction) && math.Abs(fraction) < 1<<53 {
		return int64(fraction)
	}
	return fraction
}

// boolean parses the booleans of YAML 1.1, which kubectl and Helm use.
func boolean(word string) (truth, ok bool) {
	switch word {
	case "true", "True", "TRUE", "yes", "Yes", "YES", "y", "Y", "on", "On", "ON":
		return true, true
	case "false", "False", "FALSE", "no", "No", "NO", "n", "N", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

func (r *reader) typedScalar(n *yaml.Node, t reflect.Type, path string) any {
	if !r.expectKind(n, yaml.ScalarNode, path, "a single value") || r.refuseTag(n, path) {
		return nil
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		truth, ok := boolean(n.Value)
		if !ok {
			r.refuse(n, path, "must be true or false")
		}
		return truth
	case zero.CanInt(), zero.CanUint():
		text := strings.TrimSuffix(n.Value, ".0") // Some programs write every number with a point.
		whole, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err != nil || strconv.FormatInt(whole, 10) != text:
			r.refuse(n, path, "must be a whole number in plain digits, such as 3")
		case zero.CanInt() && zero.OverflowInt(whole), zero.CanUint() && (whole < 0 || zero.OverflowUint(uint64(whole))):
			r.refuse(n, path, "%d is out of range", whole)
		}
		return whole
	case zero.CanFloat():
		return r.number(n, path)
	}
	return n.Value
}
