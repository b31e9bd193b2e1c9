package driver

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// withStoredSpelling returns a manifest that is written as the stored object is, wherever the two mean the same. live may be nil.
//
// A manifest has passed through Go's types, which turn "30m" into "30m0s" and drop "false", while another tool stores a file
// as it is. The API server would see an edit there, and refuses one in a rollout's stages.
func withStoredSpelling(manifest, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	typed := map[schema.GroupVersionKind]any{
		gvr.WorkloadCluster: &v1.WorkloadCluster{}, gvr.Channel: &v1.Channel{}, gvr.Rollout: &v1.Rollout{},
	}[manifest.GroupVersionKind()]
	if live == nil || typed == nil {
		return manifest, nil
	}
	if err := object.Into(live, typed); err != nil {
		return nil, err
	}
	converted, err := object.From(typed)
	if err != nil {
		return nil, err
	}
	if manifest.GroupVersionKind() == gvr.WorkloadCluster {
		dropEmptyParts(converted.Object)
	}
	manifest = manifest.DeepCopy()
	respell(manifest.Object["spec"], live.DeepCopy().Object["spec"], converted.Object["spec"])
	return manifest, nil
}

// respell edits wanted, and returns it. converted is stored after its way through Go's types.
func respell(wanted, stored, converted any) any {
	switch value := wanted.(type) {
	case map[string]any:
		was, _ := stored.(map[string]any)
		is, _ := converted.(map[string]any)
		for key := range was {
			_, given := value[key]
			if _, survives := is[key]; given || !survives {
				value[key] = respell(value[key], was[key], is[key])
			}
		}
	case []any:
		was, _ := stored.([]any)
		is, _ := converted.([]any)
		for i := range min(len(value), len(was), len(is)) {
			value[i] = respell(value[i], was[i], is[i])
		}
	default:
		if reflect.DeepEqual(wanted, converted) {
			return stored
		}
	}
	return wanted
}
