package workload

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/redact"
	"slipway.dev/slipway/pkg/gvr"
)

// masked returns a copy of o with a Secret's every value masked, and with known secrets masked wherever else they are.
func masked(o *unstructured.Unstructured, secrets *redact.Set) *unstructured.Unstructured {
	out := &unstructured.Unstructured{Object: maskMap(o.Object, secrets.String)}
	if out.GroupVersionKind() == gvr.Secret {
		for _, field := range []string{"data", "stringData"} {
			values, isMap := out.Object[field].(map[string]any)
			if !isMap && out.Object[field] != nil {
				out.Object[field] = redact.Mask
			}
			for key := range values {
				values[key] = redact.Mask
			}
		}
	}
	return out
}

func maskMap(fields map[string]any, mask func(string) string) map[string]any {
	out := make(map[string]any, len(fields))
	for key, value := range fields {
		out[key] = maskValue(value, mask)
	}
	return out
}

func maskValue(value any, mask func(string) string) any {
	switch v := value.(type) {
	case map[string]any:
		return maskMap(v, mask)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = maskValue(item, mask)
		}
		return items
	case string:
		return mask(v)
	}
	return value
}
