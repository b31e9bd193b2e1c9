// Package managed reads and edits an object's metadata.managedFields, which say what a server-side apply may remove.
package managed

import (
	"bytes"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Entries are an object's managedFields.
type Entries []metav1.ManagedFieldsEntry

// Split returns the entries that match, and the rest.
func (all Entries) Split(match func(metav1.ManagedFieldsEntry) bool) (matching, rest Entries) {
	for _, entry := range all {
		if match(entry) {
			matching = append(matching, entry)
		} else {
			rest = append(rest, entry)
		}
	}
	return matching, rest
}

// Fields returns the fields that any of the entries owns.
func (all Entries) Fields() *fieldpath.Set {
	union := &fieldpath.Set{}
	for _, entry := range all {
		fields := &fieldpath.Set{}
		// The API server stores only entries that it can parse.
		if entry.FieldsV1 != nil && fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) == nil {
			union = union.Union(fields)
		}
	}
	return union
}

// Without returns the entries without these fields, and without any entry that then owns none.
func (all Entries) Without(fields *fieldpath.Set) (rest Entries) {
	for _, entry := range all {
		if left := (Entries{entry}).Fields().Difference(fields); !left.Empty() {
			rest = append(rest, WithFields(entry, left))
		}
	}
	return rest
}

// WithFields returns a copy of an entry that owns exactly these fields.
func WithFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	raw, _ := fields.ToJSON() // Its keys came from JSON.
	entry.FieldsType, entry.FieldsV1 = "FieldsV1", metav1.NewFieldsV1(string(raw))
	return entry
}

// Under returns the fields that are at or below any of the paths.
func Under(fields *fieldpath.Set, paths ...fieldpath.Path) *fieldpath.Set {
	return fields.Difference(fields.RecursiveDifference(fieldpath.NewSet(paths...)))
}

// At returns the value at a path of an unstructured object's content, or nil. A map or a list in it is not a copy.
func At(content any, path fieldpath.Path) any {
	for _, step := range path {
		fields, _ := content.(map[string]any)
		items, _ := content.([]any)
		content = nil
		if step.FieldName != nil {
			content = fields[*step.FieldName]
		} else if i := slices.IndexFunc(items, func(item any) bool { return selects(step, item) }); i >= 0 {
			content = items[i]
		}
	}
	return content
}

// selects reports whether a step of a path names a list's item. A manifest may leave out a key that has a default, such as
// a port's protocol.
func selects(step fieldpath.PathElement, item any) bool {
	if step.Key == nil {
		return step.Value != nil && value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	return fields != nil && !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
		return fields[key.Name] != nil && !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

// FirstPrefixes returns, for each of the fields, the shortest prefix of its path that matches, if one does. Each is listed once.
func FirstPrefixes(fields *fieldpath.Set, match func(fieldpath.Path) bool) (prefixes []fieldpath.Path) {
	found := &fieldpath.Set{}
	fields.Iterate(func(path fieldpath.Path) {
		for end := 1; end <= len(path); end++ {
			if match(path[:end]) {
				found.Insert(path[:end].Copy())
				return
			}
		}
	})
	found.Iterate(func(path fieldpath.Path) { prefixes = append(prefixes, path.Copy()) })
	return prefixes
}

// HasItem reports whether a list has an item with the same key as the given one. like is the step to any item of that list,
// and says which fields are the key.
func HasItem(list, item any, like fieldpath.PathElement) bool {
	fields, _ := item.(map[string]any)
	var key value.FieldList
	for _, field := range *like.Key {
		if fields[field.Name] != nil {
			key = append(key, value.Field{Name: field.Name, Value: value.NewValueInterface(fields[field.Name])})
		}
	}
	return At(list, fieldpath.Path{{Key: &key}}) != nil
}

// LastWriter returns the manager that wrote most recently, of those that own a field with this name, or "" if none does.
// Times have whole seconds, so it returns "a or b" for a tie.
func LastWriter(o metav1.Object, field string) string {
	var newest metav1.Time
	var managers []string
	for _, entry := range o.GetManagedFields() {
		has := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
		if !has || entry.Subresource != "" || entry.Time == nil || entry.Time.Before(&newest) {
			continue
		}
		if newest.Before(entry.Time) {
			managers, newest = nil, *entry.Time
		}
		managers = append(managers, entry.Manager)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(managers))), " or ")
}
