// Package secretdiff keeps secrets out of a plan's diffs, whatever form a template has given them.
//
// The caller renders again with stand-ins for the secrets. A value that comes out the same each time does not derive
// from a secret, and is public. A diff shows what is public, and masks all else.
package secretdiff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// facts is a set of strings that describe an object. Each is the path of a field, or a path with the scalar or the line of a
// string that it holds. The items of a list share one path, unless they have names.
type facts = sets.Set[string]

func keyAt(path, key string) string { return path + "\x00" + key }

func itemAt(path string, item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return path + "\x01" + name
}

func valueAt(path string, value any) string { return path + "\x02" + fmt.Sprint(value) }

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

func factsOf(o *unstructured.Unstructured) facts {
	found := facts{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		found.Insert(path)
		switch v := value.(type) {
		case map[string]any:
			for key, field := range v {
				walk(keyAt(path, key), field)
			}
		case []any:
			for _, item := range v {
				walk(itemAt(path, item), item)
			}
		case string:
			for _, line := range linesOf(v) {
				found.Insert(valueAt(path, line))
			}
		default:
			found.Insert(valueAt(path, v))
		}
	}
	if o != nil {
		walk("", o.Object)
	}
	return found
}

// Masker masks the changes of one step.
type Masker struct {
	// public has, for each kind and name, the facts that every render with that object agrees on.
	public map[string]facts
	words  *redact.Words
}

// NewMasker takes the step's objects from each render with stand-ins that succeeded. With none, no value is public.
func NewMasker(words *redact.Words, renders ...[]*unstructured.Unstructured) Masker {
	m := Masker{public: map[string]facts{}, words: words}
	for _, objects := range renders {
		// Objects of one kind and name may be in several namespaces.
		found := map[string]facts{}
		for _, o := range objects {
			found[idOf(object.RefOf(o))] = factsOf(object.ForDisplay(o)).Union(found[idOf(object.RefOf(o))])
		}
		for id, these := range found {
			if earlier := m.public[id]; earlier != nil {
				these = these.Intersection(earlier)
			}
			m.public[id] = these
		}
	}
	return m
}

func idOf(ref object.Ref) string { return ref.Kind + "/" + ref.Name }

// Mask returns a change with only the public parts of its name and its diff. A value that the change removes is public
// only if the new render has it too, since it may derive from a secret that is no longer known.
func (m Masker) Mask(change object.Change) object.Change {
	public, rendered := m.public[idOf(change.Ref)]
	if !rendered {
		change.Ref.Name = m.words.Name(change.Ref.Name)
	}
	change.Ref.Namespace = m.words.Name(change.Ref.Namespace)
	before, after := object.ForDisplay(change.Before), object.ForDisplay(change.After)
	was, is := side{m.words, public, factsOf(after), " (old)"}, side{m.words, public, factsOf(before), " (new)"}
	if before == nil {
		is.suffix = ""
	}
	return change.WithDiff(was.object(before, change.Ref), is.object(after, change.Ref))
}

// side masks the old or the new side of a diff. What is not public is left out if the other side has it too, and is
// otherwise masked.
type side struct {
	words         *redact.Words
	public, other facts
	suffix        string
}

func (s side) object(o *unstructured.Unstructured, ref object.Ref) *unstructured.Unstructured {
	if o == nil {
		return nil
	}
	shown := &unstructured.Unstructured{Object: s.fields("", o.Object)}
	shown.SetGroupVersionKind(ref.GroupVersionKind())
	shown.SetName(ref.Name)
	shown.SetNamespace(ref.Namespace)
	return shown
}

func (s side) fields(path string, fields map[string]any) map[string]any {
	shown := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		at := keyAt(path, key)
		value, show := s.value(at, fields[key])
		switch {
		case !show:
		case s.public.Has(at) || s.words.Public(key):
			shown[key] = value
		default:
			shown[redact.Mask] = redact.Mask + s.suffix
		}
	}
	return shown
}

func (s side) value(path string, value any) (shown any, show bool) {
	matters := s.public.Has(path) || !s.other.Has(path)
	switch v := value.(type) {
	case map[string]any:
		fields := s.fields(path, v)
		return fields, matters || len(fields) > 0
	case []any:
		items := []any{}
		for _, item := range v {
			masked, show := s.value(itemAt(path, item), item)
			if show {
				items = append(items, masked)
			}
		}
		return items, matters || len(items) > 0
	case string:
		return s.text(path, v)
	}
	if s.public.Has(valueAt(path, value)) {
		return value, true
	}
	return redact.Mask + s.suffix, !s.other.Has(valueAt(path, value))
}

func (s side) text(path, text string) (shown string, show bool) {
	var lines []string
	mask := redact.Mask + s.suffix
	for _, line := range linesOf(text) {
		switch {
		case s.public.Has(valueAt(path, line)):
			lines = append(lines, line)
		case s.other.Has(valueAt(path, line)):
		case len(lines) == 0 || lines[len(lines)-1] != mask: // The number of a secret's lines is not shown.
			lines = append(lines, mask)
		}
	}
	return strings.Join(lines, "\n"), len(lines) > 0
}
