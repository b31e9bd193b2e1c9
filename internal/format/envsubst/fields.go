package envsubst

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
)

// ObjectsWithFields is Objects for a template in which a variable on a line of its own may hold more fields. fields has the text
// for each variable that may. If the template cannot be read otherwise, that text is pasted there, as clusterctl does. It may only
// add to the objects, and of their metadata only to labels and annotations.
func (t *Template) ObjectsWithFields(values, fields map[string]string) ([]*unstructured.Unstructured, error) {
	objects, err := t.Objects(values)
	if err == nil || len(fields) == 0 {
		return objects, err
	}
	pasted := map[string]string{}
	for name := range fields {
		if t.standsAlone(name) {
			pasted[name] = ""
		}
	}
	// A variable that can be read where it is, as in a block or as a field's whole value, is an ordinary one.
	for _, name := range slices.Sorted(maps.Keys(pasted)) {
		delete(pasted, name)
		if _, _, err := t.parse(values, pasted); err != nil {
			pasted[name] = ""
		}
	}
	without, err := t.objects(values, pasted)
	if err != nil {
		return nil, err
	}
	objects = without
	// They are pasted one after another, so that an error names the variable.
	for _, name := range slices.Sorted(maps.Keys(pasted)) {
		pasted[name] = fields[name]
		objects, err = t.objects(values, pasted)
		// The parser's error is left out, because it may quote the value, which may be a secret.
		if err != nil {
			return nil, problem.At(t.name, 0, "the fields in %s do not fit there; write them as YAML with no key twice, "+
				"and indent each line as it would be in the template", name)
		}
		if !slices.EqualFunc(without, objects, onlyAdds) {
			return nil, problem.At(t.name, 0, "%s may only add fields; it cannot add an object, or change a kind, a name, "+
				"a namespace or a field that the template has", name)
		}
	}
	return objects, nil
}

// standsAlone reports whether the template has a variable at the start of a line.
func (t *Template) standsAlone(variable string) (found bool) {
	var out strings.Builder
	_ = expand(&out, t.parts, map[string]string{variable: "x"}, func(string, string) error {
		before := strings.TrimRight(out.String(), " ")
		found = found || before == "" || strings.HasSuffix(before, "\n")
		return nil
	})
	return found
}

func onlyAdds(before, after *unstructured.Unstructured) bool {
	identity := func(o *unstructured.Unstructured) any {
		metadata, _ := o.Object["metadata"].(map[string]any)
		metadata = maps.Clone(metadata)
		delete(metadata, "labels")
		delete(metadata, "annotations")
		return metadata
	}
	return reflect.DeepEqual(identity(before), identity(after)) && within(before.Object, after.Object)
}

// within reports whether after has every field and item that before has.
func within(before, after any) bool {
	switch before := before.(type) {
	case nil:
		return true
	case map[string]any:
		fields, ok := after.(map[string]any)
		for key, value := range before {
			ok = ok && within(value, fields[key])
		}
		return ok
	case []any:
		items, ok := after.([]any)
		for _, item := range items {
			if len(before) > 0 && within(before[0], item) {
				before = before[1:]
			}
		}
		return ok && len(before) == 0
	}
	return before == after
}
