package object

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names an object. Its JSON form is stored in inventories.
type Ref struct {
	// APIVersion and Kind are as in a manifest.
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewRef names an object of a kind. The namespace is empty for a cluster-scoped one.
func NewRef(gvk schema.GroupVersionKind, namespace, name string) Ref {
	return Ref{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Namespace: namespace, Name: name}
}

// RefOf returns the Ref of o.
func RefOf(o *unstructured.Unstructured) Ref {
	return Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// GroupVersionKind returns the object's kind.
func (r Ref) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// Same reports whether both name one object, perhaps through different versions of its API.
func (r Ref) Same(other Ref) bool {
	return r.Name == other.Name && r.Namespace == other.Namespace &&
		r.GroupVersionKind().GroupKind() == other.GroupVersionKind().GroupKind()
}

// String reads "Kind namespace/name".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// From converts a pointer to a typed object into a manifest with no status. The object's TypeMeta must be set.
func From(typed any) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, fmt.Errorf("converting %T: %w", typed, err)
	}
	o := &unstructured.Unstructured{Object: content}
	if o.GetKind() == "" || o.GetAPIVersion() == "" {
		return nil, fmt.Errorf("converting %T: its TypeMeta is not set", typed)
	}
	delete(content, "status")
	return o, nil
}

// Into fills a pointer to a typed object from o.
func Into(o *unstructured.Unstructured, typed any) error {
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed); err != nil {
		return fmt.Errorf("reading %s: %w", RefOf(o), err)
	}
	return nil
}
