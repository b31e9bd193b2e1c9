package object

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/kube-openapi/pkg/spec3"
)

// applyLocally runs the API server's own code for a server-side apply, with the server's schema. It sets no defaults.
func (c *Client) applyLocally(ctx context.Context, live, manifest *unstructured.Unstructured, manager string) (*unstructured.Unstructured, error) {
	gvk := manifest.GroupVersionKind()
	types, err := c.typesOf(ctx, RefOf(manifest))
	if err != nil {
		return nil, fmt.Errorf("reading the OpenAPI schema of %s: %w", gvk.GroupVersion(), err)
	}
	fields, err := managedfields.NewDefaultCRDFieldManager(types, oneVersion{}, oneVersion{}, oneVersion{}, gvk, gvk.GroupVersion(), "", nil)
	if err != nil {
		return nil, err
	}
	live = live.DeepCopy()
	entries := live.GetManagedFields()
	for i := range entries {
		entries[i].APIVersion = manifest.GetAPIVersion()
	}
	live.SetManagedFields(entries)
	applied, err := fields.Apply(live, manifest.DeepCopy(), manager, true)
	if err != nil {
		return nil, err
	}
	return applied.(*unstructured.Unstructured), nil
}

// typesOf returns the schemas of ref's group and version. It reads them once for each Client.
func (c *Client) typesOf(ctx context.Context, ref Ref) (managedfields.TypeConverter, error) {
	c.typesMu.Lock()
	defer c.typesMu.Unlock()
	if known := c.types[ref.APIVersion]; known != nil {
		return known, nil
	}
	root := "apis"
	if ref.GroupVersionKind().Group == "" {
		root = "api"
	}
	var body []byte
	var err error
	// A new CRD's schema is published a moment after its kind is served, and OpenAPI cannot be watched.
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, discoveryLag, true, func(context.Context) (bool, error) {
		err = c.Do(ctx, ref, func(ctx context.Context, _ dynamic.ResourceInterface) (err error) {
			body, err = c.discovery.RESTClient().Get().AbsPath(path.Join("/openapi/v3", root, ref.APIVersion)).
				SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
			return err
		})
		return !IsAbsent(err), nil
	})
	if err != nil {
		return nil, err
	}
	var document struct{ Components spec3.Components }
	if err := json.Unmarshal(body, &document); err != nil {
		return nil, err
	}
	c.types[ref.APIVersion], err = managedfields.NewTypeConverter(document.Components.Schemas, false)
	return c.types[ref.APIVersion], err
}

// oneVersion is the scheme of a field manager whose objects are unstructured, and all of one version.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(o runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return o, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(schema.GroupVersionKind) (runtime.Object, error) {
	return &unstructured.Unstructured{}, nil
}
