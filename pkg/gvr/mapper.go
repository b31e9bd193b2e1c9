package gvr

import (
	"errors"
	"io"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Mapper maps kinds to resources. It calls discovery only for a kind that it has not cached. So it finds CRDs that are
// created later, and an aggregated API that is down affects only that API's kinds.
type Mapper struct {
	config *rest.Config
	client *http.Client

	mu   sync.Mutex
	lazy meta.RESTMapper
}

// NewMapper returns a Mapper without contacting the server.
func NewMapper(cfg *rest.Config, client *http.Client) (*Mapper, error) {
	lazy, err := apiutil.NewDynamicRESTMapper(cfg, client)
	if err != nil {
		return nil, err
	}
	return &Mapper{config: cfg, client: client, lazy: lazy}, nil
}

// Forget empties the Mapper's cache. Call it when the server no longer serves a resource that Find returned.
func (m *Mapper) Forget() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if lazy, err := apiutil.NewDynamicRESTMapper(m.config, m.client); err == nil { // It succeeded in NewMapper.
		m.lazy = lazy
	}
}

// Find returns a kind's resource and scope. A kind with no version gets the server's preferred one.
func (m *Mapper) Find(gvk schema.GroupVersionKind) (mapping *meta.RESTMapping, err error) {
	var versions []string
	if gvk.Version != "" {
		versions = []string{gvk.Version}
	}
	// OnError returns nil for an error that wraps a context's error, so its result is not used.
	_ = retry.OnError(retry.DefaultBackoff, isTransient, func() error {
		mapping, err = m.RESTMapper().RESTMapping(gvk.GroupKind(), versions...)
		return err
	})
	return mapping, err
}

// isTransient reports whether discovery failed in a way that is quick to retry, which a timeout is not.
func isTransient(err error) bool {
	return apierrors.IsInternalError(err) || utilnet.IsProbableEOF(err) || errors.Is(err, io.EOF)
}

// RESTMapper returns the Mapper in the form that Kubernetes' libraries take.
func (m *Mapper) RESTMapper() meta.RESTMapper {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lazy
}
