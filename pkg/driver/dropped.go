package driver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// checkDropped handles the fields that the manifest lacks but a server-side apply would keep, because another field manager
// owns them too. A consent that stayed would be unsafe, so it is removed from merged, the result of the dry run. Any other
// field that stayed would be a surprise, so it is refused.
func (d *Driver) checkDropped(ctx context.Context, change *recordChange, merged *unstructured.Unstructured) error {
	if change.live == nil {
		return nil
	}
	spec, wanted := mapAt(merged.Object, "spec"), maps.Clone(mapAt(change.manifest.Object, "spec"))
	change.revokes = len(extraFields("", spec["allow"], wanted["allow"])) > 0
	if change.revokes {
		delete(spec, "allow")
		copyField(spec, wanted, "allow")
	}
	// Rollouts and holds write these two fields, so no manifest has them.
	copyField(wanted, spec, "assigned")
	copyField(wanted, spec, "holds")
	dropped := droppedLabels(change, merged)
	if len(otherManagers(change.live, d.fieldManager, extraFields("spec", spec, wanted))) > 0 {
		// Some of those fields may be the CRD's defaults. A dry run that replaces the whole spec shows which.
		alone, err := d.patch(ctx, object.RefOf(change.live), []string{metav1.DryRunAll}, operation{"replace", "/spec", wanted})
		if err != nil {
			return err
		}
		dropped = append(dropped, extraFields("spec", spec, alone.Object["spec"])...)
	}
	var problems []error
	held := otherManagers(change.live, d.fieldManager, dropped)
	for _, path := range slices.Sorted(maps.Keys(held)) {
		problems = append(problems, problem.Field(path, `is not in this record, but %s has set it, so it would stay; `+
			`add it to the record, or remove it with "kubectl edit workloadcluster %s -n %s"`,
			strings.Join(held[path], " and "), change.live.GetName(), change.live.GetNamespace()))
	}
	return errors.Join(problems...)
}

func copyField(to, from map[string]any, key string) {
	if value, set := from[key]; set {
		to[key] = value
	}
}

// field holds a field's path for messages, and the key of its last part in managedFields.
type field struct{ path, key string }

// extraFields lists the fields of merged that wanted lacks, or has with another value. It matches the items of a list by
// name, or else by value.
func extraFields(path string, merged, wanted any) (found []field) {
	switch merged := merged.(type) {
	case map[string]any:
		others, _ := wanted.(map[string]any)
		for key, value := range merged {
			other, set := others[key]
			_, isMap := value.(map[string]any)
			_, isList := value.([]any)
			switch inner := path + "." + key; {
			case set && (isMap || isList):
				found = append(found, extraFields(inner, value, other)...)
			case set && value == other, !set && meansAbsent(inner, value):
			default:
				found = append(found, field{inner, "f:" + key})
			}
		}
	case []any:
		others, _ := wanted.([]any)
		for _, item := range merged {
			name, key := identify(item)
			i := slices.IndexFunc(others, func(other any) bool {
				_, otherKey := identify(other)
				return otherKey == key
			})
			if i < 0 {
				found = append(found, field{fmt.Sprintf("%s[%s]", path, name), key})
			} else {
				found = append(found, extraFields(fmt.Sprintf("%s[%s]", path, name), item, others[i])...)
			}
		}
	}
	return found
}

// meansAbsent reports whether a record means the same without a field. That holds for false and empty fields, except among
// values and variables, and for spec.platform.delivery, which a cluster keeps when the field is dropped.
func meansAbsent(path string, value any) bool {
	if strings.Contains(path, ".values.") || strings.Contains(path, ".variables.") {
		return false
	}
	switch value := value.(type) {
	case map[string]any:
		matters := func(key string) bool { return !meansAbsent(path+"."+key, value[key]) }
		return !slices.ContainsFunc(slices.Collect(maps.Keys(value)), matters)
	case []any:
		return len(value) == 0
	}
	return value == false || value == "" || path == "spec.platform.delivery"
}

// identify returns a list item's name for messages, and its key in managedFields.
func identify(item any) (name, key string) {
	fields, _ := item.(map[string]any)
	if name, named := fields["name"].(string); named {
		return name, fmt.Sprintf(`k:{"name":%q}`, name)
	}
	encoded, _ := json.Marshal(item) // It came from JSON.
	return fmt.Sprint(item), "v:" + string(encoded)
}

// droppedLabels lists the labels that kubectl last applied from a file, that the manifest lacks, and that would stay. Other
// labels, such as a GitOps tool's or those of "kubectl label", never came from the file.
func droppedLabels(change *recordChange, merged *unstructured.Unstructured) (found []field) {
	var last metav1.PartialObjectMetadata
	_ = json.Unmarshal([]byte(change.live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &last) // It may be absent.
	for key := range last.Labels {
		_, stays := merged.GetLabels()[key]
		if _, wanted := change.manifest.GetLabels()[key]; stays && !wanted {
			found = append(found, field{"metadata.labels." + key, "f:" + key})
		}
	}
	return found
}

// otherManagers maps the path of each field to its managers other than self, if it has any.
func otherManagers(live *unstructured.Unstructured, self string, fields []field) map[string][]string {
	held := map[string][]string{}
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == self || entry.Subresource != "" || entry.FieldsV1 == nil {
			continue
		}
		for _, f := range fields {
			key, _ := json.Marshal(f.key) // A string always marshals.
			if bytes.Contains(entry.FieldsV1.GetRawBytes(), key) {
				held[f.path] = append(held[f.path], entry.Manager)
			}
		}
	}
	return held
}

// revokeConsents removes the dropped entries of spec.allow. It comes before the rest of a change, so that no reconcile sees
// the new spec with an old consent.
func (d *Driver) revokeConsents(ctx context.Context, change *recordChange) error {
	if !change.revokes {
		return nil
	}
	operations := []operation{{"add", "/spec/allow", append([]v1.Consent{}, change.record.Spec.Allow...)}}
	if len(change.record.Spec.Allow) == 0 {
		operations = append(operations, operation{"remove", "/spec/allow", nil})
	}
	if change.conditional {
		operations = slices.Insert(operations, 0, operation{"test", "/metadata/generation", change.live.GetGeneration()})
	}
	revoked, err := d.patch(ctx, object.RefOf(change.live), nil, operations...)
	if err == nil {
		change.live = revoked
		change.stored(revoked)
		return nil
	}
	if now, readErr := d.admin.Get(ctx, object.RefOf(change.live)); change.conditional && readErr == nil {
		return cmp.Or(mustBeUneditedSince(change.live)(now), err)
	}
	return err
}

// disownConsents removes spec.allow from this manager's managedFields, and leaves its value. Otherwise a GitOps tool that
// later applies a file without a consent could not remove it.
func (d *Driver) disownConsents(ctx context.Context, ref object.Ref) error {
	return object.OnConflict(func() error {
		live, err := d.admin.Get(ctx, ref)
		if err != nil {
			return err
		}
		entries := live.GetManagedFields()
		for _, entry := range entries {
			var fields map[string]any
			if entry.Manager != d.fieldManager || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
				continue
			}
			delete(mapAt(fields, "f:spec"), "f:allow")
			encoded, _ := json.Marshal(fields) // It came from JSON.
			entry.FieldsV1.SetRawBytes(encoded)
		}
		metadata := map[string]any{"resourceVersion": live.GetResourceVersion(), "managedFields": entries}
		_, err = d.admin.Merge(ctx, ref, map[string]any{"metadata": metadata})
		return err
	})
}

// operation is one step of a JSON patch.
type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func (d *Driver) patch(
	ctx context.Context, ref object.Ref, dryRun []string, operations ...operation,
) (result *unstructured.Unstructured, err error) {
	body, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	// An outdated CRD must refuse the fields that it lacks, and not drop them.
	options := metav1.PatchOptions{FieldManager: d.fieldManager, DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict}
	err = d.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		result, err = r.Patch(ctx, ref.Name, types.JSONPatchType, body, options)
		return err
	})
	if object.IsRefusal(err) {
		return nil, fieldProblems(err)
	}
	return result, err
}
