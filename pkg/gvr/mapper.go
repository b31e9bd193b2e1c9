package gvr

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Mapper maps kinds to resources. It calls discovery only for a kind that it has not cached. So it finds CRDs that are
// created later, and an aggregated API that is down affects only that API's kinds.
type Mapper struct {
	config *rest.Config
	client *http.Client
	cache  atomic.Pointer[mappings]
}

// mappings is what a Mapper has learnt since it was last emptied. Its first discovery answers most calls. lazy answers the
// rest, but building its tables takes a megabyte for each cluster, and it searches all of them for each answer.
type mappings struct {
	lazy meta.RESTMapper
	// built is set when lazy is first used.
	built     atomic.Bool
	discovery *discovery.DiscoveryClient

	mu sync.Mutex
	// found is nil until the first discovery has succeeded.
	found map[schema.GroupVersionKind]meta.RESTMapping
}

// NewMapper returns a Mapper without contacting the server.
func NewMapper(cfg *rest.Config, client *http.Client) (*Mapper, error) {
	m := &Mapper{config: cfg, client: client}
	return m, m.reset()
}

func (m *Mapper) reset() error {
	lazy, err := apiutil.NewDynamicRESTMapper(m.config, m.client)
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfigAndClient(m.config, m.client)
	if err == nil {
		m.cache.Store(&mappings{lazy: lazy, discovery: client})
	}
	return err
}

func (c *mappings) tables() meta.RESTMapper {
	c.built.Store(true)
	return c.lazy
}

// Forget empties the Mapper's cache. Call it when the server no longer serves a resource that Find returned.
func (m *Mapper) Forget() { _ = m.reset() } // It succeeded in NewMapper.

// Find returns a kind's resource and scope. A kind with no version gets the server's preferred one.
func (m *Mapper) Find(gvk schema.GroupVersionKind) (mapping *meta.RESTMapping, err error) {
	// OnError returns nil for an error that wraps a context's error, so its result is not used.
	_ = retry.OnError(retry.DefaultBackoff, isTransient, func() error {
		mapping, err = m.find(gvk)
		return err
	})
	return mapping, err
}

func (m *Mapper) find(gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	c := m.cache.Load()
	if gvk.Version == "" {
		return c.tables().RESTMapping(gvk.GroupKind())
	}
	c.mu.Lock()
	var err error
	if c.found == nil {
		c.found, err = c.discover()
	}
	known, isKnown := c.found[gvk]
	c.mu.Unlock()
	if isKnown {
		return &known, nil
	} else if err != nil {
		return nil, err
	}
	// Most clusters lack some API that is asked for, such as Flux's, which is no reason to build the tables. Once they exist, they
	// must hear of each version that has gone.
	if !c.built.Load() {
		if _, err := c.discovery.ServerResourcesForGroupVersion(gvk.GroupVersion().String()); apierrors.IsNotFound(err) {
			return nil, &meta.NoKindMatchError{GroupKind: gvk.GroupKind(), SearchedVersions: []string{gvk.Version}}
		}
	}
	mapping, err := c.tables().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.found[gvk] = *mapping
	}
	return mapping, err
}

// discover returns the kinds in the server's aggregated discovery, or none if it has no such thing.
func (c *mappings) discover() (map[schema.GroupVersionKind]meta.RESTMapping, error) {
	_, lists, _, err := c.discovery.GroupsAndMaybeResources()
	if err != nil {
		return nil, fmt.Errorf("failed to get server groups: %w", err)
	}
	found := map[schema.GroupVersionKind]meta.RESTMapping{}
	for version, list := range lists {
		for _, resource := range list.APIResources {
			mapping := meta.RESTMapping{Resource: version.WithResource(resource.Name), GroupVersionKind: version.WithKind(resource.Kind), Scope: meta.RESTScopeRoot}
			if resource.Namespaced {
				mapping.Scope = meta.RESTScopeNamespace
			}
			if !strings.Contains(resource.Name, "/") { // The others are subresources.
				found[mapping.GroupVersionKind] = mapping
			}
		}
	}
	return found, nil
}

// isTransient reports whether discovery failed in a way that is quick to retry, which a timeout is not.
func isTransient(err error) bool {
	return apierrors.IsInternalError(err) || utilnet.IsProbableEOF(err) || errors.Is(err, io.EOF)
}

// RESTMapper returns the Mapper in the form that Kubernetes' libraries take.
func (m *Mapper) RESTMapper() meta.RESTMapper { return m.cache.Load().tables() }
