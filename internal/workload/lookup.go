package workload

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// clusterLookup answers a bundle's lookup and .Capabilities. It caches each answer, so that every pass of a render sees
// the same cluster.
type clusterLookup struct {
	client *object.Client

	mu       sync.Mutex
	found    map[object.Ref]map[string]any
	scopes   map[schema.GroupVersionKind]bool
	versions []string
	// unanswered lists the API versions for which discovery failed.
	unanswered []string
}

func newClusterLookup(client *object.Client) *clusterLookup {
	return &clusterLookup{client: client, found: map[object.Ref]map[string]any{}, scopes: map[schema.GroupVersionKind]bool{}}
}

// lookup works like Helm's: an empty name lists the kind, and an absent object is an empty map.
func (l *clusterLookup) lookup(ctx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ref := object.Ref{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}
	if _, known := l.found[ref]; !known {
		answer, err := l.read(ctx, ref)
		if object.IsAbsent(err) {
			answer = map[string]any{}
		} else if err != nil {
			return nil, err
		}
		l.found[ref] = answer
	}
	return runtime.DeepCopyJSON(l.found[ref]), nil
}

func (l *clusterLookup) read(ctx context.Context, ref object.Ref) (map[string]any, error) {
	if ref.Name != "" {
		o, err := l.client.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		return o.Object, nil
	}
	all, err := l.client.List(ctx, ref.GroupVersionKind(), ref.Namespace, "")
	items := make([]any, len(all))
	for i, o := range all {
		items[i] = o.Object
	}
	return map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind + "List", "items": items}, err
}

// apiVersions lists each group/version and group/version/Kind, as Helm does.
func (l *clusterLookup) apiVersions(context.Context) (_ []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.versions == nil {
		l.versions, l.unanswered, err = release.APIVersions(l.client.Discovery())
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the cluster's APIs: %w", err)
	}
	return l.versions, nil
}

// clusterScoped is false for a kind that the cluster does not serve yet.
func (l *clusterLookup) clusterScoped(gvk schema.GroupVersionKind) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.scopes[gvk]; !known {
		namespaced, err := l.client.Namespaced(gvk)
		l.scopes[gvk] = err == nil && !namespaced
	}
	return l.scopes[gvk]
}
