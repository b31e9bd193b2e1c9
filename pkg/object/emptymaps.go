package object

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
)

// When a server-side apply removes the last field of a map, as "resources: {}" does, it leaves null. Kubernetes' own kinds
// read that as empty, but a custom resource is refused, or keeps the null. So Apply first empties such a map with a patch.

// emptiedMaps returns the paths of the maps that the manifest would turn into null. It does not look inside lists.
func (a *applyAttempt) emptiedMaps() [][]string {
	if a.live == nil || a.sameDigest || scheme.Scheme.Recognizes(a.manifest.GroupVersionKind()) {
		return nil
	}
	return slices.DeleteFunc(emptyMaps(a.manifest.Object, nil), func(path []string) bool {
		return path[0] == "metadata" || !appliedOnlyBySlipway(a.live, path)
	})
}

func emptyMaps(fields map[string]any, at []string) (paths [][]string) {
	if len(fields) == 0 {
		return [][]string{at}
	}
	for key, value := range fields {
		if inner, isMap := value.(map[string]any); isMap {
			paths = append(paths, emptyMaps(inner, append(slices.Clone(at), key))...)
		}
	}
	return paths
}

// appliedOnlyBySlipway reports whether the map at path has fields, and FieldManager is the only manager of each.
func appliedOnlyBySlipway(live *unstructured.Unstructured, path []string) bool {
	unclaimed, _, _ := unstructured.NestedMap(live.Object, path...)
	if len(unclaimed) == 0 {
		return false
	}
	for _, entry := range live.GetManagedFields() {
		var held map[string]any
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &held) != nil {
			continue
		}
		for _, key := range path {
			held, _ = held["f:"+key].(map[string]any)
		}
		delete(held, ".")
		if len(held) > 0 && (entry.Manager != FieldManager || entry.Operation != metav1.ManagedFieldsOperationApply) {
			return false
		}
		for key := range unclaimed {
			if held["f:"+key] != nil {
				delete(unclaimed, key)
			}
		}
	}
	return len(unclaimed) == 0
}

// clearEmptiedMaps removes the fields of the emptiedMaps. Like the apply, its patch requires the checked resourceVersion.
func (c *Client) clearEmptiedMaps(ctx context.Context, a *applyAttempt) error {
	paths := a.emptiedMaps()
	if len(paths) == 0 {
		return nil
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": a.live.GetResourceVersion()}}
	for _, path := range paths {
		fields, _, _ := unstructured.NestedMap(a.live.Object, path...)
		for key := range fields {
			fields[key] = nil
		}
		if err := unstructured.SetNestedMap(patch, fields, path...); err != nil {
			return err
		}
	}
	emptied, err := c.Merge(ctx, RefOf(a.manifest), patch)
	if IsRefusal(err) {
		return Refusal(fmt.Errorf("%s was refused: %w", RefOf(a.manifest), err))
	} else if err != nil {
		return err
	}
	a.manifest.SetResourceVersion(emptied.GetResourceVersion())
	return nil
}

// dryRun returns the object as the apply would leave it. The server validates it with the emptiedMaps still filled.
func (c *Client) dryRun(ctx context.Context, a *applyAttempt) (*unstructured.Unstructured, error) {
	paths, manifest := a.emptiedMaps(), a.manifest
	if len(paths) > 0 {
		manifest = manifest.DeepCopy()
	}
	for _, path := range paths {
		fields, _, _ := unstructured.NestedMap(a.live.Object, path...)
		if err := unstructured.SetNestedMap(manifest.Object, fields, path...); err != nil {
			return nil, err
		}
	}
	result, err := c.serverSideApply(ctx, manifest, []string{metav1.DryRunAll})
	for i := 0; err == nil && i < len(paths); i++ {
		err = unstructured.SetNestedMap(result.Object, map[string]any{}, paths[i]...)
	}
	return result, err
}
