package object

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/base/managed"
)

// ServerSideApply is one forced server-side apply. Unlike Client.Apply, it does not check who owns the object.
type ServerSideApply struct {
	// Manifest is what to apply.
	Manifest *unstructured.Unstructured
	// Live is the object as it was just read, or nil if it is absent.
	Live *unstructured.Unstructured
	// ManagedFields, if set, replace those of Live before the apply. The apply then removes what they give to its manager.
	ManagedFields []metav1.ManagedFieldsEntry
	// Options need no Force.
	Options metav1.PatchOptions
}

// Send makes the apply, after PrepareFor's patch if one is needed, and returns the resulting object. A dry run returns the
// result of both. The error is a Conflict if that patch finds that the object is no longer Live.
func (c *Client) Send(ctx context.Context, a ServerSideApply) (*unstructured.Unstructured, error) {
	result, err := c.send(ctx, a)
	if isRemovedVersion(err) {
		c.mapper.Forget() // It still lists that version.
		return c.send(ctx, a)
	}
	return result, err
}

func (c *Client) send(ctx context.Context, a ServerSideApply) (*unstructured.Unstructured, error) {
	manifest := a.Manifest
	switch prepared := c.prepared(a); {
	case prepared == nil:
	case len(a.Options.DryRun) > 0:
		// The server cannot dry-run two requests in a row, so the apply is computed here, and the server tries its result.
		applied, err := c.applyLocally(ctx, prepared, manifest, a.Options.FieldManager)
		if err != nil {
			return nil, err
		}
		applied.SetManagedFields(prepared.GetManagedFields())
		return c.patchTo(ctx, a.Live, applied, a.Options)
	default:
		patched, err := c.patchTo(ctx, a.Live, prepared, a.Options)
		if err != nil {
			return nil, err
		}
		if manifest.GetResourceVersion() != "" {
			manifest = manifest.DeepCopy()
			manifest.SetResourceVersion(patched.GetResourceVersion())
		}
	}
	body, err := manifest.MarshalJSON()
	if err != nil {
		return nil, err
	}
	a.Options.Force = new(true)
	return c.Patch(ctx, RefOf(manifest), types.ApplyPatchType, body, a.Options)
}

// PrepareFor patches the live object, if it must, so that a plain apply by another program has the same result as Send.
func (c *Client) PrepareFor(ctx context.Context, a ServerSideApply) (err error) {
	if prepared := c.prepared(a); prepared != nil {
		_, err = c.patchTo(ctx, a.Live, prepared, a.Options)
	}
	return err
}

// prepared returns the live object as it must be before the apply, or nil if it needs no change. Besides a's ManagedFields,
// it works around two faults that only custom resources have:
//
//   - The server refuses every apply while an entry of managedFields names a version that the CRD has dropped.
//   - An apply that removes a map's last field, as "resources: {}" does, leaves null, which is refused or stored.
func (c *Client) prepared(a ServerSideApply) *unstructured.Unstructured {
	gvk := a.Manifest.GroupVersionKind()
	custom := !scheme.Scheme.Recognizes(gvk)
	if a.Live == nil || !custom && a.ManagedFields == nil {
		return nil
	}
	entries, changed := slices.Clone(a.ManagedFields), a.ManagedFields != nil
	if !changed {
		entries = a.Live.GetManagedFields()
	}
	var emptied []fieldpath.Path
	if custom {
		for i, entry := range entries {
			if _, err := c.mapper.Find(schema.FromAPIVersionAndKind(entry.APIVersion, gvk.Kind)); meta.IsNoMatchError(err) {
				entries[i].APIVersion, changed = a.Manifest.GetAPIVersion(), true
			}
		}
		emptied = emptiedMaps(a, entries)
	}
	if !changed && len(emptied) == 0 {
		return nil
	}
	prepared := a.Live.DeepCopy()
	for _, path := range emptied {
		clear(managed.At(prepared.Object, path).(map[string]any))
	}
	// If the manager still owned their fields, the apply would remove the emptied maps after all.
	prepared.SetManagedFields(managed.Entries(entries).Without(managed.Under(managed.Entries(entries).Fields(), emptied...)))
	return prepared
}

// emptiedMaps returns the paths of the maps that are empty in the manifest, and have only fields that the apply removes.
func emptiedMaps(a ServerSideApply, entries managed.Entries) []fieldpath.Path {
	own, others := entries.Split(func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == a.Options.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
	owned := own.Fields()
	empty := managed.FirstPrefixes(owned, func(path fieldpath.Path) bool {
		fields, isMap := managed.At(a.Manifest.Object, path).(map[string]any)
		return isMap && len(fields) == 0 && *path[0].FieldName != "metadata"
	})
	return slices.DeleteFunc(empty, func(path fieldpath.Path) bool {
		fields, _ := managed.At(a.Live.Object, path).(map[string]any)
		for key := range fields {
			field := append(path.Copy(), fieldpath.PathElement{FieldName: &key})
			if managed.Under(owned, field).Empty() || !managed.Under(others.Fields(), field).Empty() {
				return true
			}
		}
		return len(fields) == 0
	})
}

// patchTo sends the merge patch that turns live into wanted. A write requires live's resourceVersion.
func (c *Client) patchTo(ctx context.Context, live, wanted *unstructured.Unstructured,
	options metav1.PatchOptions,
) (*unstructured.Unstructured, error) {
	from := live.DeepCopy()
	if len(options.DryRun) == 0 {
		from.SetResourceVersion("")
	}
	before, err := json.Marshal(from.Object)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(wanted.Object)
	if err != nil {
		return nil, err
	}
	body, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, fmt.Errorf("making a patch: %w", err)
	}
	return c.Patch(ctx, RefOf(live), types.MergePatchType, body, options)
}

// Patch sends a patch of any type, and returns the patched object. It does not check who owns the object.
func (c *Client) Patch(ctx context.Context, ref Ref, patchType types.PatchType, body []byte, options metav1.PatchOptions,
	subresource ...string,
) (result *unstructured.Unstructured, err error) {
	err = c.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		result, err = r.Patch(ctx, ref.Name, patchType, body, options, subresource...)
		return err
	})
	return result, err
}
