package contract

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Set is a list of objects that refer to each other by kind and name.
type Set []Object

// Find returns the object that a link names, or nil. A link with no group matches any group.
func (s Set) Find(link Link) Object {
	return s.First(func(o Object) bool {
		return o.GetName() == link.Name && o.GetKind() == link.Kind && (link.Group == "" || link.Group == o.GroupVersionKind().Group)
	})
}

// Where returns the objects that pass a test.
func (s Set) Where(test func(Object) bool) Set {
	return slices.DeleteFunc(slices.Clone(s), func(o Object) bool { return !test(o) })
}

// Without returns the objects that are not among others.
func (s Set) Without(others ...Object) Set {
	return s.Where(func(o Object) bool { return !slices.Contains(others, o) })
}

// First returns the first object that passes a test, or nil.
func (s Set) First(test func(Object) bool) Object {
	if i := slices.IndexFunc(s, test); i >= 0 {
		return s[i]
	}
	return nil
}

// Cluster returns the first Cluster, or nil.
func (s Set) Cluster() Object { return s.First(func(o Object) bool { return Is(o, Cluster) }) }

// Copy returns deep copies.
func (s Set) Copy() Set {
	copies := make(Set, len(s))
	for i, o := range s {
		copies[i] = o.DeepCopy()
	}
	return copies
}

// Reach returns the roots, and then every object of the set that they refer to, however indirectly.
func (s Set) Reach(roots ...Object) Set {
	found := Set(slices.Clone(roots)).Without(nil)
	for i := 0; i < len(found); i++ {
		for _, reference := range References(found[i]) {
			if target := s.Find(reference.Link); target != nil && !slices.Contains(found, target) {
				found = append(found, target)
			}
		}
	}
	return found
}

// Rename gives objects of the set new names, and updates the set's references to them.
func (s Set) Rename(names map[Object]string) {
	renamed := s.Where(func(o Object) bool { return names[o] != "" })
	for _, o := range s {
		for _, reference := range References(o) {
			if target := renamed.Find(reference.Link); target != nil {
				reference.Fields[reference.key] = names[target] + reference.suffix
			}
		}
	}
	for _, o := range renamed {
		o.SetName(names[o])
	}
}

// Reference is a field of an object that names another object.
type Reference struct {
	Link
	// Fields is the map that holds the name.
	Fields map[string]any

	key, suffix string
}

// azureConfig is the suffix of the Secret that Azure's provider creates for a machine template or pool, and names after it.
const azureConfig = "-azure-json"

// References finds the references in an object's spec by their shape, since each provider has fields of its own.
func References(o Object) []Reference {
	var found []Reference
	add := func(kind string, fields map[string]any, key, suffix string) {
		if name, _ := fields[key].(string); name != "" && strings.HasSuffix(name, suffix) {
			found = append(found, Reference{Link{schema.GroupKind{Kind: kind}, strings.TrimSuffix(name, suffix)}, fields, key, suffix})
		}
	}
	var visit func(field string, value any)
	visit = func(field string, value any) {
		if items, ok := value.([]any); ok {
			for _, item := range items {
				visit(field, item)
			}
		}
		fields, ok := value.(map[string]any)
		if !ok {
			return
		}
		link, subject := LinkIn(fields), strings.ToLower(strings.TrimSuffix(field, "Ref"))
		switch {
		case link.Name != "":
			found = append(found, Reference{Link: link, Fields: fields, key: "name"})
		case strings.HasSuffix(subject, "secret") || strings.HasSuffix(subject, "credentials"):
			add("Secret", fields, "name", "")
			add("AzureMachineTemplate", fields, "name", azureConfig)
			add("AzureMachinePool", fields, "name", azureConfig)
		case strings.HasSuffix(subject, "configmap"):
			add("ConfigMap", fields, "name", "")
		case subject == "class":
			add(ClusterClass, fields, "name", "")
		case subject == "topology":
			add(ClusterClass, fields, "class", "")
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if strings.HasSuffix(strings.ToLower(key), "secretname") {
				add("Secret", fields, key, "")
			}
			visit(key, fields[key])
		}
	}
	visit("spec", o.Object["spec"])
	return found
}
