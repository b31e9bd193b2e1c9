package release

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// The annotations by which Helm assigns an object to a release.
const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// parseManifest reads a stream of objects, skipping empty documents and flattening lists.
func (c *cluster) parseManifest(ctx context.Context, manifest io.Reader) (objects []*unstructured.Unstructured, _ error) {
	for documents := yaml.NewYAMLReader(bufio.NewReader(manifest)); ; {
		text, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		o := &unstructured.Unstructured{}
		o.Object, err = c.charts.ParseDocument(ctx, text)
		switch {
		case err != nil && !errors.Is(err, chart.ErrNotMapping):
			return nil, err
		case err == nil && len(o.Object) == 0:
			continue
		case o.GetKind() == "" || o.GetAPIVersion() == "":
			return nil, fmt.Errorf("document %d (%q) is not an object with an apiVersion and a kind", len(objects)+1, o.GetName())
		}
		if !strings.HasSuffix(o.GetKind(), "List") || !o.IsList() {
			objects = append(objects, o)
			continue
		}
		err = o.EachListItem(func(item runtime.Object) error {
			objects = append(objects, item.(*unstructured.Unstructured))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
}

// setNamespace clears a cluster-scoped object's namespace, and defaults that of any other object.
func (c *cluster) setNamespace(ctx context.Context, o *unstructured.Unstructured, namespace string) (*meta.RESTMapping, error) {
	mapping, err := c.client.Mapping(ctx, o.GroupVersionKind())
	if err == nil && mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		o.SetNamespace("")
	} else if o.GetNamespace() == "" {
		o.SetNamespace(namespace)
	}
	return mapping, err
}

// objectsOf returns the objects of the revisions' manifests, as Helm applies them.
func (c *cluster) objectsOf(ctx context.Context, revisions ...*helmrelease.Release) (all []*unstructured.Unstructured, err error) {
	for _, revision := range revisions {
		objects, err := c.parseManifest(ctx, strings.NewReader(revision.Manifest))
		if err != nil {
			return nil, problem.New("reading the manifest: %v", err)
		}
		for _, o := range objects {
			if _, err := c.setNamespace(ctx, o, revision.Namespace); err != nil && !meta.IsNoMatchError(err) {
				return nil, fmt.Errorf("%s: %w", object.RefOf(o), err)
			}
			addMetadata(o, "labels", map[string]string{"app.kubernetes.io/managed-by": "Helm"})
			addMetadata(o, "annotations", map[string]string{nameAnnotation: revision.Name, namespaceAnnotation: revision.Namespace})
		}
		all = append(all, objects...)
	}
	return all, nil
}

func (c *cluster) objectsOfHook(ctx context.Context, revision *helmrelease.Release, hook *helmrelease.Hook) ([]*unstructured.Unstructured, error) {
	return c.objectsOf(ctx, &helmrelease.Release{Name: revision.Name, Namespace: revision.Namespace, Manifest: hook.Manifest})
}

// addMetadata adds labels or annotations, and keeps the existing ones even if they are not strings.
func addMetadata(o *unstructured.Unstructured, field string, extra map[string]string) {
	all := map[string]any{}
	if have, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", field); have != nil {
		existing, _ := have.(map[string]any)
		maps.Copy(all, existing)
	}
	for key, value := range extra {
		all[key] = value
	}
	// This fails only if metadata is not a map. Then the object has no name, and is refused for that.
	_ = unstructured.SetNestedMap(o.Object, all, "metadata", field)
}

// identity names an object regardless of its API version.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identityOf(o *unstructured.Unstructured) identity {
	return identity{o.GroupVersionKind().GroupKind(), o.GetNamespace(), o.GetName()}
}

// without returns the objects of all that are not among others, each once.
func without(all, others []*unstructured.Unstructured) (rest []*unstructured.Unstructured) {
	seen := map[identity]bool{}
	for _, o := range others {
		seen[identityOf(o)] = true
	}
	for _, o := range all {
		if !seen[identityOf(o)] {
			seen[identityOf(o)] = true
			rest = append(rest, o)
		}
	}
	return rest
}

func isCRD(o *unstructured.Unstructured) bool {
	return o.GroupVersionKind().GroupKind() == gvr.CRD.GroupKind()
}

func isHook(o *unstructured.Unstructured) bool {
	return o.GetAnnotations()[helmrelease.HookAnnotation] != ""
}

// protects reports whether Helm must never delete an object of this kind.
func (opts Options) protects(o *unstructured.Unstructured) bool {
	return isCRD(o) || o.GroupVersionKind() == gvr.Namespace || volumes.Is(o) && !opts.DeleteVolumes
}

func hasKeepPolicy(o *unstructured.Unstructured) bool {
	return o.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy
}

// releaseOf returns the release that Helm's annotations assign an object to. Its Namespace is the target namespace.
func releaseOf(o *unstructured.Unstructured) (ref Ref, annotated bool) {
	annotations := o.GetAnnotations()
	return Ref{ReleaseName: annotations[nameAnnotation], Namespace: annotations[namespaceAnnotation]}, annotations[nameAnnotation] != ""
}

// inOtherRelease reports whether a live object is assigned to a release other than the named one.
func inOtherRelease(live *unstructured.Unstructured, name, targetNamespace string) bool {
	ref, annotated := releaseOf(live)
	return annotated && ref != Ref{ReleaseName: name, Namespace: targetNamespace}
}

// forEach calls do for several items at a time, and joins the errors in the items' order.
func forEach[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(i, item)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(errs...)
}
