// Package object applies, compares, deletes and waits for Kubernetes objects of any kind, over the dynamic client.
//
// Start with [NewClient] and [Client.Apply]. Apply records an [Owner] in an annotation on each object. It writes only if
// something would change, and neither it nor [Client.Delete] touches an object of another owner. [Client.Wait] uses a
// watch that all waits for the same objects share.
package object

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/gvr"
)

// discoveryTimeout bounds discovery, whose calls take no context.
const discoveryTimeout = 30 * time.Second

// Client is a connection to one cluster. It keeps its watches until it is closed, so make one for each task, such as a
// reconcile. It is safe for concurrent use.
type Client struct {
	config    *rest.Config
	http      *http.Client
	dynamic   dynamic.Interface
	discovery discovery.DiscoveryInterface
	mapper    *gvr.Mapper
	narrow    bool

	// ctx ends when the Client is closed.
	ctx      context.Context
	cancel   context.CancelFunc
	watching sync.WaitGroup
	mu       sync.Mutex
	watches  map[watchKey]*sharedWatch

	typesMu sync.Mutex
	types   map[string]managedfields.TypeConverter // By apiVersion.
}

// Option changes how a Client works.
type Option func(*Client)

// WatchNarrowly makes Wait watch only the object that it waits for, and not its whole kind. Use it where most objects are
// someone else's, or where the caller may read only some namespaces.
func WatchNarrowly() Option { return func(c *Client) { c.narrow = true } }

// WithMapper makes the Client use the discovery cache of another Client of the same cluster.
func WithMapper(m *gvr.Mapper) Option { return func(c *Client) { c.mapper = m } }

// NewClient returns a Client without contacting the server. The caller must Close it.
func NewClient(cfg *rest.Config, options ...Option) (*Client, error) {
	c := &Client{config: rest.CopyConfig(cfg), watches: map[watchKey]*sharedWatch{}, types: map[string]managedfields.TypeConverter{}}
	for _, option := range options {
		option(c)
	}
	// API Priority and Fairness limits the rate on the server. A limit here would only add delay.
	c.config.QPS, c.config.RateLimiter = -1, nil
	c.config.WarningHandler = rest.NoWarnings{}
	if !strings.HasPrefix(c.config.UserAgent, FieldManager) {
		c.config.UserAgent = FieldManager
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &cancelOnCloseTransport{ctx: c.ctx, next: next} })
	if err := c.connect(); err != nil {
		c.cancel()
		return nil, fmt.Errorf("connecting to %s: %w", cfg.Host, err)
	}
	return c, nil
}

func (c *Client) connect() (err error) {
	c.http, err = rest.HTTPClientFor(c.config)
	if err != nil {
		return err
	}
	c.dynamic, err = newDynamicClient(c.config, c.http)
	if err != nil {
		return err
	}
	bounded := &http.Client{Transport: c.http.Transport, Timeout: discoveryTimeout}
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(c.config, bounded)
	if err != nil {
		return err
	}
	if c.mapper == nil {
		c.mapper, err = gvr.NewMapper(c.config, bounded)
	}
	return err
}

// Close stops the Client's watches and cancels its requests, including those of clients that were built from Config.
func (c *Client) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.watching.Wait()
}

// Config returns a configuration for building other clients that pass through the same transport wrappers.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// HTTPClient returns the HTTP client that sends every request, for building typed clients that share its connections.
func (c *Client) HTTPClient() *http.Client { return c.http }

// Dynamic returns the dynamic client, for requests that this package does not make.
func (c *Client) Dynamic() dynamic.Interface { return c.dynamic }

// Discovery returns a discovery client with no cache.
func (c *Client) Discovery() discovery.DiscoveryInterface { return c.discovery }

// Mapper returns the Client's discovery cache, which maps kinds to resources.
func (c *Client) Mapper() *gvr.Mapper { return c.mapper }

// Namespaced reports whether objects of a kind live in namespaces.
func (c *Client) Namespaced(gvk schema.GroupVersionKind) (bool, error) {
	mapping, err := c.mapper.Find(gvk)
	if err != nil {
		return false, err
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

// Resource returns a dynamic client for ref's kind and namespace, which logs its writes. For a cluster-scoped kind the
// namespace is ignored.
func (c *Client) Resource(ref Ref) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapper.Find(ref.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		ref.Namespace = ""
	}
	return loggedResource{ResourceInterface: c.dynamic.Resource(mapping.Resource).Namespace(ref.Namespace), ref: ref}, nil
}

// Get reads an object from the server.
func (c *Client) Get(ctx context.Context, ref Ref) (o *unstructured.Unstructured, err error) {
	err = c.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		o, err = r.Get(ctx, ref.Name, metav1.GetOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	return o, nil
}

// GetInto reads an object from the server into a pointer to its Go type.
func (c *Client) GetInto(ctx context.Context, ref Ref, into any) error {
	o, err := c.Get(ctx, ref)
	if err != nil {
		return err
	}
	return Into(o, into)
}

// List reads a kind's objects from the server. An empty namespace or selector means all.
func (c *Client) List(ctx context.Context, gvk schema.GroupVersionKind, namespace,
	labelSelector string) ([]*unstructured.Unstructured, error) {
	var list *unstructured.UnstructuredList
	err := c.Do(ctx, NewRef(gvk, namespace, ""), func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		list, err = r.List(ctx, metav1.ListOptions{LabelSelector: labelSelector})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s objects: %w", gvk.Kind, err)
	}
	items := make([]*unstructured.Unstructured, len(list.Items))
	for i := range list.Items {
		items[i] = &list.Items[i]
	}
	return items, nil
}

// Find is like Get, but returns nil and no error if the object is absent or its kind is not served.
func (c *Client) Find(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	o, err := c.Get(ctx, ref)
	return o, IgnoreAbsent(err)
}

// FindAnyVersion is like Find, but reads the preferred version of the kind if ref's version is no longer served. Use it for
// a Ref that was stored.
func (c *Client) FindAnyVersion(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	live, err := c.Find(ctx, ref)
	if live != nil || err != nil {
		return live, err
	}
	gvk := ref.GroupVersionKind()
	if _, err := c.mapper.Find(gvk); !IsAbsent(err) {
		return nil, err
	}
	preferred, err := c.mapper.Find(gvk.GroupKind().WithVersion(""))
	if err != nil {
		return nil, IgnoreAbsent(err)
	}
	return c.Find(ctx, NewRef(preferred.GroupVersionKind, ref.Namespace, ref.Name))
}

// Merge sends a JSON merge patch and returns the patched object. It does not check who owns the object.
func (c *Client) Merge(ctx context.Context, ref Ref, patch any, subresource ...string) (result *unstructured.Unstructured, err error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch for %s: %w", ref, err)
	}
	result, err = c.Patch(ctx, ref, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager}, subresource...)
	if err != nil {
		return nil, fmt.Errorf("patching %s: %w", ref, err)
	}
	return result, nil
}
