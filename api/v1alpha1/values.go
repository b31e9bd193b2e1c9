package v1alpha1

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// MergeValues returns the values of all layers, each over those before it, or nil if there are none. Nested maps are
// merged, and all else is replaced.
func MergeValues(layers ...*apiextensionsv1.JSON) *apiextensionsv1.JSON {
	merged := map[string]any{}
	for _, layer := range layers {
		mergeInto(merged, decodeValues(layer))
	}
	return encodeValues(merged)
}

// SameValues reports whether two sets of values have the same content. Nil is the same as an empty map.
func SameValues(a, b *apiextensionsv1.JSON) bool {
	// A rollout compares the values of each cluster at each decision, so the usual cases are not decoded.
	empty := &apiextensionsv1.JSON{Raw: []byte("{}")}
	return bytes.Equal(cmp.Or(a, empty).Raw, cmp.Or(b, empty).Raw) || reflect.DeepEqual(decodeValues(a), decodeValues(b))
}

// OverrideValues returns the Values of an Assignment's To and Overrides that put values over the record's own. To leaves
// out what the record already says.
func (s *WorkloadClusterSpec) OverrideValues(values *apiextensionsv1.JSON) (to, overrides *apiextensionsv1.JSON) {
	written := s.writtenValues()
	differing := standingValues(decodeValues(values), written, written)
	maps.DeleteFunc(written, func(key string, _ any) bool { _, overridden := differing[key]; return !overridden })
	return encodeValues(differing), encodeValues(written)
}

func (s *WorkloadClusterSpec) writtenValues() map[string]any {
	if s.Platform == nil {
		return map[string]any{}
	}
	return decodeValues(s.Platform.Values)
}

// standingValues returns those of the assigned values that differ from the written ones, where the written ones are
// still what the assignment overrides.
func standingValues(assigned, overrides, written map[string]any) map[string]any {
	standing := map[string]any{}
	for key, value := range assigned {
		own, isWritten := written[key]
		if nested, _ := value.(map[string]any); len(nested) > 0 {
			overridden, _ := overrides[key].(map[string]any)
			ownNested, _ := own.(map[string]any)
			if nested = standingValues(nested, overridden, ownNested); len(nested) > 0 {
				standing[key] = nested
			}
		} else if reflect.DeepEqual(own, overrides[key]) && (!isWritten || !reflect.DeepEqual(own, value)) {
			standing[key] = value
		}
	}
	return standing
}

func mergeInto(under, over map[string]any) {
	for key, value := range over {
		below, _ := under[key].(map[string]any)
		if above, isMap := value.(map[string]any); isMap && below != nil {
			mergeInto(below, above)
		} else {
			under[key] = value
		}
	}
}

// decodeValues keeps integers exact. The CRDs allow only a map, so there is no error to report.
func decodeValues(raw *apiextensionsv1.JSON) (values map[string]any) {
	if raw == nil || kjson.Unmarshal(raw.Raw, &values) != nil || values == nil {
		return map[string]any{}
	}
	return values
}

func encodeValues(values map[string]any) *apiextensionsv1.JSON {
	if len(values) == 0 {
		return nil
	}
	raw, _ := json.Marshal(values) // They came from JSON.
	return &apiextensionsv1.JSON{Raw: raw}
}
