package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"slipway.dev/slipway/internal/admin/capi/contract"
)

// Annotations list the fields of an object that came from a Secret, so that plans can hide them. An object whose change
// replaces machines also has a digest of its other fields. While that digest is unchanged, the fields from a Secret keep
// their live values, so that a changed Secret alone replaces no machines.
const (
	digestAnnotation       = "slipway.dev/machines-digest"
	secretFieldsAnnotation = "slipway.dev/from-secrets"
	// hiddenFieldsAnnotation lists the fields from a Secret that replace no machines, and so are updated at once.
	hiddenFieldsAnnotation = "slipway.dev/also-from-secrets"
	revisionAnnotation     = "slipway.dev/machine-revision"
)

// machinePart is the part of an object whose change can replace machines.
type machinePart struct {
	object contract.Object
	path   string
	// ignored are the keys under path that do not count.
	ignored []string
}

func machineParts(objects contract.Set) (parts []machinePart) {
	add := func(o contract.Object, path string, ignored ...string) {
		if o != nil {
			parts = append(parts, machinePart{o, path, ignored})
		}
	}
	for _, o := range objects {
		switch {
		case contract.IsTemplate(o.GroupVersionKind().GroupKind()):
			add(o, "spec")
		case contract.Is(o, contract.Cluster) && contract.HasTopology(o):
			add(o, "spec.topology", "workers", "controlPlane")
		case contract.Is(o, contract.Cluster):
			if controlPlane := objects.Find(contract.ControlPlane(o)); contract.HasMachines(controlPlane) {
				add(controlPlane, "spec", "replicas")
			}
		case contract.IsWorker(o):
			add(o, "spec.template.spec")
			if contract.Is(o, contract.MachinePool) {
				add(objects.Find(contract.Infrastructure(o)), "spec")
				add(objects.Find(contract.Bootstrap(o)), "spec")
			}
		}
	}
	return parts
}

// in returns the same part of another object.
func (p machinePart) in(o contract.Object) map[string]any {
	return without(contract.Field(o, p.path), p.ignored...)
}

func without(value any, keys ...string) map[string]any {
	fields, _ := value.(map[string]any)
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(key string, _ any) bool { return slices.Contains(keys, key) })
	return fields
}

func annotateSecretFields(objects contract.Set, counterparts map[contract.Object]contract.Object) {
	all := map[contract.Object][][]string{}
	for _, o := range objects {
		counterpart := counterparts[o]
		if counterpart != o && o.GetKind() != "Secret" {
			all[o] = differences(nil, without(o.Object, "metadata"), without(counterpart.Object, "metadata"))
		}
		content := all[o]
		for _, field := range []string{"labels", "annotations"} {
			path := "metadata." + field
			all[o] = append(all[o], differences([]string{"metadata", field}, contract.Field(o, path), contract.Field(counterpart, path))...)
		}
		setSecretFields(o, content)
	}
	for _, part := range machineParts(objects) {
		o, counterpart := part.object, counterparts[part.object]
		annotate(o.Object, digestAnnotation, contentDigest(counterpart, part.in(counterpart)))
		setSecretFields(o, differences(strings.Split(part.path, "."), part.in(o), part.in(counterpart)))
		annotateOverrides(o, counterpart)
	}
	for o, paths := range all {
		marked := secretFields(o)
		setPaths(o, hiddenFieldsAnnotation, slices.DeleteFunc(paths, func(path []string) bool {
			return slices.ContainsFunc(marked, func(other []string) bool { return slices.Equal(path, other) })
		}))
	}
}

// differences returns the paths at which two values differ. A list counts as one value.
func differences(path []string, a, b any) [][]string {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	x, isMap := a.(map[string]any)
	y, alsoMap := b.(map[string]any)
	if !isMap || !alsoMap {
		return [][]string{slices.Clone(path)}
	}
	var found [][]string
	for _, key := range sets.List(sets.KeySet(x).Union(sets.KeySet(y))) {
		found = append(found, differences(append(path, key), x[key], y[key])...)
	}
	return found
}

func secretFields(o contract.Object) [][]string { return pathsIn(o, secretFieldsAnnotation) }

// fieldsToHide returns every field that came from a Secret.
func fieldsToHide(o contract.Object) [][]string {
	return slices.Concat(secretFields(o), pathsIn(o, hiddenFieldsAnnotation))
}

func pathsIn(o contract.Object, annotation string) (paths [][]string) {
	_ = json.Unmarshal([]byte(o.GetAnnotations()[annotation]), &paths) // Absent means none.
	return slices.DeleteFunc(paths, func(path []string) bool { return len(path) == 0 })
}

func setSecretFields(o contract.Object, paths [][]string) { setPaths(o, secretFieldsAnnotation, paths) }

func setPaths(o contract.Object, annotation string, paths [][]string) {
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", annotation)
	if text, _ := json.Marshal(paths); len(paths) > 0 {
		annotate(o.Object, annotation, string(text))
	}
}

// MakesMachines reports whether a change to a rendered object can replace machines.
func MakesMachines(o contract.Object) bool { return o.GetAnnotations()[digestAnnotation] != "" }

// SameMachines reports whether two rendered objects that make machines differ at most in the values from a Secret.
func SameMachines(a, b contract.Object) bool {
	return MakesMachines(a) && a.GetAnnotations()[digestAnnotation] == b.GetAnnotations()[digestAnnotation]
}

// NewRevision reports whether a rendered object asks by MACHINE_REVISION for the machines of a live one to be replaced.
func NewRevision(desired, live contract.Object) bool {
	revision := desired.GetAnnotations()[revisionAnnotation]
	return revision != "" && revision != live.GetAnnotations()[revisionAnnotation]
}

// KeepSecretFields returns the object to apply over a live one so that a changed Secret alone replaces no machines. held
// lists the fields that keep their live values.
func KeepSecretFields(desired, live contract.Object) (kept contract.Object, held []string) {
	if !SameMachines(desired, live) {
		return desired, nil
	}
	kept = desired.DeepCopy()
	for _, path := range slices.Concat(secretFields(desired), secretFields(live)) {
		wanted, _, _ := unstructured.NestedFieldNoCopy(kept.Object, path...)
		current, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
		if reflect.DeepEqual(current, wanted) {
			continue
		}
		if !covers(current, wanted) {
			held = append(held, strings.Join(path, "."))
		}
		if !found || unstructured.SetNestedField(kept.Object, current, path...) != nil {
			unstructured.RemoveNestedField(kept.Object, path...)
		}
	}
	setSecretFields(kept, secretFields(live))
	return kept, append(held, keepOverrides(kept, live)...)
}

// HasSecretFields reports whether an object, which may be nil, holds values from a Secret.
func HasSecretFields(o contract.Object) bool { return o != nil && len(fieldsToHide(o)) > 0 }

// HideSecretFields returns copies of two versions of an object for a diff, with the fields from Secrets masked. before may
// be nil. Its annotations are the only way to find values that a Secret used to have.
func HideSecretFields(before, after contract.Object) (contract.Object, contract.Object) {
	before, after = before.DeepCopy(), after.DeepCopy()
	paths, old := fieldsToHide(after), map[string]any{}
	if before != nil {
		paths, old = append(paths, fieldsToHide(before)...), before.Object
	}
	slices.SortFunc(paths, slices.Compare)
	for _, path := range slices.CompactFunc(paths, slices.Equal) {
		was, hadIt, _ := unstructured.NestedFieldNoCopy(old, path...)
		is, hasIt, _ := unstructured.NestedFieldNoCopy(after.Object, path...)
		shown := "(from a Secret)"
		if hadIt {
			_ = unstructured.SetNestedField(old, shown, path...) // The path was just read.
		}
		if hadIt && !reflect.DeepEqual(was, is) {
			shown = "(from a Secret, changed)"
		}
		if hasIt {
			_ = unstructured.SetNestedField(after.Object, shown, path...)
		}
	}
	return before, after
}

// covers reports whether a live value equals the wanted one, apart from fields and items that the server added as defaults.
func covers(live, wanted any) bool {
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, ok := live.(map[string]any)
		for key, value := range wanted {
			ok = ok && covers(fields[key], value)
		}
		return ok
	case []any:
		items, _ := live.([]any)
		return !slices.ContainsFunc(wanted, func(want any) bool {
			return !slices.ContainsFunc(items, func(item any) bool { return covers(item, want) })
		})
	}
	return live == wanted
}

// overridesAnnotation is on a Cluster whose topology has entries that override variables with values from a Secret. For
// each such entry it holds a digest of the other variables. While that is unchanged, the entry keeps its live variables.
const overridesAnnotation = "slipway.dev/overrides-digests"

// topologyEntries returns the control plane and the pools of a Cluster's topology, by their paths.
func topologyEntries(cluster contract.Object) map[string]map[string]any {
	entries := map[string]map[string]any{}
	if controlPlane, set := contract.Field(cluster, "spec.topology.controlPlane").(map[string]any); set {
		entries["spec.topology.controlPlane"] = controlPlane
	}
	for _, list := range []string{"spec.topology.workers.machineDeployments", "spec.topology.workers.machinePools"} {
		for _, entry := range contract.Maps(contract.Field(cluster, list)) {
			entries[fmt.Sprintf("%s[%v]", list, entry["name"])] = entry
		}
	}
	return entries
}

func annotateOverrides(o, counterpart contract.Object) {
	public, digests := topologyEntries(counterpart), map[string]string{}
	for path, entry := range topologyEntries(o) {
		if !reflect.DeepEqual(entry["variables"], public[path]["variables"]) {
			digests[path] = digest([]any{public[path]["class"], public[path]["variables"]})
		}
	}
	if text, _ := json.Marshal(digests); len(digests) > 0 {
		annotate(o.Object, overridesAnnotation, string(text))
	}
}

func overridesDigests(cluster contract.Object) (digests map[string]string) {
	_ = json.Unmarshal([]byte(cluster.GetAnnotations()[overridesAnnotation]), &digests) // Absent means none.
	return digests
}

// keepOverrides copies into kept the live variables of each entry in which only a Secret has changed, and returns their paths.
func keepOverrides(kept, live contract.Object) (held []string) {
	wanted, had := overridesDigests(kept), overridesDigests(live)
	entries, current := topologyEntries(kept), topologyEntries(live)
	for _, path := range slices.Sorted(maps.Keys(wanted)) {
		variables := current[path]["variables"]
		if wanted[path] == had[path] && variables != nil && !covers(variables, entries[path]["variables"]) {
			entries[path]["variables"] = runtime.DeepCopyJSONValue(variables)
			held = append(held, path+".variables")
		}
	}
	return held
}
