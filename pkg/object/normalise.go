package object

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
)

// contains reports whether live has every value that want has.
func contains(live, want any) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for key, value := range want {
			if !contains(fields[key], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return slices.EqualFunc(items, want, contains)
	default:
		return live == want
	}
}

// equivalent reports whether two states of an object differ only in status and in metadata that the server sets.
func equivalent(a, b *unstructured.Unstructured) bool {
	return reflect.DeepEqual(withoutServerFields(a).Object, withoutServerFields(b).Object)
}

// conversionAnnotation is added to an object of Cluster API that is read in an older version. It is a copy of the whole object, with
// its secrets and a status that even a dry run can change.
const conversionAnnotation = "cluster.x-k8s.io/conversion-data"

func withoutServerFields(o *unstructured.Unstructured) *unstructured.Unstructured {
	out := &unstructured.Unstructured{Object: maps.Clone(o.Object)}
	delete(out.Object, "status")
	if metadata, ok := o.Object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
			delete(metadata, field)
		}
		if annotations, _ := metadata["annotations"].(map[string]any); annotations[conversionAnnotation] != nil {
			annotations = maps.Clone(annotations)
			delete(annotations, conversionAnnotation)
			metadata["annotations"] = annotations
		}
		out.Object["metadata"] = metadata
	}
	return out
}

// normalised returns a deep copy of o in the form in which the server would return it, without the owner annotations.
func normalised(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	content, err := json.Marshal(withoutServerFields(o).Object)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", RefOf(o), err)
	}
	out := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(content, &out.Object); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", RefOf(o), err)
	}
	if _, _, err := unstructured.NestedNullCoercingStringMap(out.Object, "metadata", "annotations"); err != nil {
		return nil, problem.New("%s has an annotation that is not a string; put its value in quotes", RefOf(o))
	}
	dropOwners(out)
	return out, FoldStringData(out)
}

// dropOwners removes the owner annotations, so that a manifest cannot forge them.
func dropOwners(o *unstructured.Unstructured) {
	annotations := o.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, ownerPrefix) })
	if len(annotations) == 0 {
		annotations = nil
	}
	o.SetAnnotations(annotations)
}

// FoldStringData moves a Secret's stringData into its data, because no patch removes a key that came through stringData.
// It leaves any other kind alone.
func FoldStringData(secret *unstructured.Unstructured) error {
	if secret.GroupVersionKind() != gvr.Secret {
		return nil
	}
	for _, field := range []string{"data", "stringData"} {
		if _, isMap := secret.Object[field].(map[string]any); !isMap && secret.Object[field] != nil {
			return problem.New("%s: %s is not a map of keys to values; look for a missing space after a colon", RefOf(secret), field)
		}
	}
	plain, _ := secret.Object["stringData"].(map[string]any)
	delete(secret.Object, "stringData")
	data, _ := secret.Object["data"].(map[string]any)
	if data == nil && len(plain) > 0 {
		data = map[string]any{}
		secret.Object["data"] = data
	}
	for key, value := range plain {
		text, ok := value.(string)
		if !ok && value != nil {
			return problem.New("%s: stringData.%s is not a string; put its value in quotes", RefOf(secret), key)
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return nil
}
