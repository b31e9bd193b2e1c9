package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func isHelmManager(manager string) bool { return manager == cliManager || manager == fluxManager }

// helmEntries splits an object's managedFields into those of the helm CLI and Flux, and the rest.
func helmEntries(live *unstructured.Unstructured) (helm, rest managed.Entries) {
	return managed.Entries(live.GetManagedFields()).Split(func(entry metav1.ManagedFieldsEntry) bool {
		return isHelmManager(entry.Manager) && entry.Subresource == ""
	})
}

// withHelmFields returns managedFields in which one Apply entry of manager owns every field that the helm CLI or Flux has
// set, and those in more. Otherwise a field that a chart drops would stay under the other manager, and the helm CLI would
// meet conflicts. It returns nil if that is so already.
func withHelmFields(live *unstructured.Unstructured, manager string, more ...fieldpath.Path) managed.Entries {
	helm, rest := helmEntries(live)
	merged := len(helm) == 0 || len(helm) == 1 && helm[0].Manager == manager && helm[0].Operation == metav1.ManagedFieldsOperationApply
	isSecret := live.GroupVersionKind() == gvr.Secret
	if merged && len(more) == 0 && !isSecret {
		return nil
	}
	had, taken := helm.Fields(), managed.Under(rest.Fields(), more...)
	fields := had.Union(taken)
	if isSecret {
		// A key that was applied as stringData has no owner in data, so no later apply would remove it.
		stringData := fieldpath.MakePathOrDie("stringData")
		had.WithPrefix(stringData[0]).Iterate(func(key fieldpath.Path) { fields.Insert(append(fieldpath.MakePathOrDie("data"), key...)) })
	}
	if merged && fields.Equals(had) {
		return nil
	}
	entry := metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), Time: new(metav1.Now()),
	}
	return append(rest.Without(taken), managed.WithFields(entry, fields))
}

// transferHelmFields gives a live object the managedFields of withHelmFields, and changes nothing else.
func (c *cluster) transferHelmFields(ctx context.Context, live *unstructured.Unstructured, manager string) error {
	return c.prepareForApply(ctx, live, live, manager)
}

// prepareForApply lets manager apply desired over live, with a plain server-side apply, to the same effect as a writer.
func (c *cluster) prepareForApply(ctx context.Context, desired, live *unstructured.Unstructured, manager string) error {
	again := false
	err := object.OnConflict(func() (err error) {
		if again {
			live, err = c.client.Find(ctx, object.RefOf(desired))
		}
		again = true
		if live == nil {
			return err
		}
		return c.client.PrepareFor(ctx, object.ServerSideApply{
			Manifest: desired, Live: live, ManagedFields: withHelmFields(live, manager), Options: metav1.PatchOptions{FieldManager: manager},
		})
	})
	if err != nil {
		return fmt.Errorf("giving %s the fields of %s: %w", manager, object.RefOf(desired), err)
	}
	return nil
}

// findReplacements returns the fields and list items that someone has put in place of the chart's, which an apply would
// leave beside the restored ones. An item is certain if it differs from a missing one only in its key, as a port with another
// number does. The rest are only possible: they are in a map or a list whose own part of the chart has changed, as a probe
// of another type is.
func findReplacements(desired, live *unstructured.Unstructured) (certain, possible []fieldpath.Path) {
	_, others := helmEntries(live)
	added := managed.FirstPrefixes(others.Fields(), func(path fieldpath.Path) bool { return managed.At(desired.Object, path) == nil })
	for _, path := range added {
		parent, step := path[:len(path)-1], path[len(path)-1]
		want, have := managed.At(desired.Object, parent), managed.At(live.Object, parent)
		switch items, isList := want.([]any); {
		case len(parent) == 0:
		case !isList:
			if lacksOwnField(have, want) {
				possible = append(possible, path)
			}
		case step.Key != nil:
			missing := slices.DeleteFunc(slices.Clone(items), func(item any) bool { return managed.HasItem(have, item, step) })
			alike := func(item any) bool { return covers(managed.At(live.Object, path), withoutKey(item, step), "") }
			if slices.ContainsFunc(missing, alike) {
				certain = append(certain, path)
			} else if len(missing) > 0 {
				possible = append(possible, path)
			}
		}
	}
	return certain, possible
}

// lacksOwnField reports whether the map have lacks a field of the map want, or has another scalar there.
func lacksOwnField(have, want any) bool {
	haveFields, _ := have.(map[string]any)
	wantFields, _ := want.(map[string]any)
	for key, value := range wantFields {
		switch value.(type) {
		case map[string]any, []any:
			if haveFields[key] == nil {
				return true
			}
		default:
			if !covers(haveFields[key], value, "") {
				return true
			}
		}
	}
	return false
}

func withoutKey(item any, step fieldpath.PathElement) map[string]any {
	fields, _ := item.(map[string]any)
	fields = maps.Clone(fields)
	for _, key := range *step.Key {
		delete(fields, key.Name)
	}
	return fields
}

// withFieldsOf returns original with live's values at the paths, so that a three-way patch removes those. Each path's parent
// must be in original.
func withFieldsOf(original, live *unstructured.Unstructured, paths []fieldpath.Path) *unstructured.Unstructured {
	if len(paths) == 0 {
		return original
	}
	original = original.DeepCopy()
	for _, path := range paths {
		value := managed.At(live.Object, path)
		if path[len(path)-1].FieldName == nil {
			path = path[:len(path)-1]
			items, _ := managed.At(original.Object, path).([]any)
			value = append(items, value)
		}
		if parent, ok := managed.At(original.Object, path[:len(path)-1]).(map[string]any); ok {
			parent[*path[len(path)-1].FieldName] = value
		}
	}
	return original
}
