package site

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// Images returns the images of all containers in the objects, sorted.
func Images(objects ...*unstructured.Unstructured) (images []string) {
	eachContainer(objects, func(_ map[string]any, image string) { images = append(images, image) })
	return slices.Compact(slices.Sorted(slices.Values(images)))
}

// Redirect gives every container in the objects its image's name at a site.
func Redirect(s *v1.Site, objects ...*unstructured.Unstructured) {
	eachContainer(objects, func(container map[string]any, image string) { container["image"] = Image(s, image) })
}

// eachContainer finds containers as Kustomize does, which is how a release's are redirected: at any depth, in any kind but a CRD.
func eachContainer(objects []*unstructured.Unstructured, visit func(container map[string]any, image string)) {
	var walk func(key string, value any)
	walk = func(key string, value any) {
		switch value := value.(type) {
		case map[string]any:
			if image, _ := value["image"].(string); image != "" && image != injected && (key == "containers" || key == "initContainers") {
				visit(value, image)
			}
			for key, child := range value {
				walk(key, child)
			}
		case []any:
			for _, item := range value {
				walk(key, item)
			}
		}
	}
	for _, o := range objects {
		if o != nil && o.GetKind() != "CustomResourceDefinition" {
			walk("", o.Object)
		}
	}
}

// injected is the image of a container that Istio's webhook completes. It does so only while the name is unchanged.
const injected = "auto"
