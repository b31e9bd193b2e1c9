package remote

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/problem"
)

// recheck is how long a kubeconfig that works is used before it is read again.
const recheck = time.Minute

// Source reads the current kubeconfig of a cluster.
type Source func(context.Context) ([]byte, error)

// Connection reaches one cluster through whatever its kubeconfig now says. When a request is turned away, it reads the
// kubeconfig again, and repeats the request if that has changed. So work goes on through a rotation.
type Connection struct {
	source Source
	host   string

	mu      sync.Mutex
	current *route
	read    time.Time
}

// route is one version of the kubeconfig.
type route struct {
	kubeconfig []byte
	server     *url.URL
	transport  http.RoundTripper
}

// Connect reads the kubeconfig, and does not contact the cluster. The caller must Close the Connection.
func Connect(ctx context.Context, source Source) (*Connection, error) {
	c := &Connection{source: source}
	first, err := c.reload(ctx, nil)
	if err != nil {
		return nil, err
	}
	c.host = first.server.String()
	return c, nil
}

// Config returns a configuration whose clients use this Connection.
func (c *Connection) Config() *rest.Config { return &rest.Config{Host: c.host, Transport: c} }

// Close drops the network connections that are not in use.
func (c *Connection) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	utilnet.CloseIdleConnectionsFor(c.current.transport)
}

// RoundTrip sends a request with the current credentials.
func (c *Connection) RoundTrip(req *http.Request) (*http.Response, error) {
	c.mu.Lock()
	used, due := c.current, time.Since(c.read) > recheck
	c.mu.Unlock()
	if due {
		if fresh, err := c.reload(req.Context(), used); err == nil {
			used = fresh
		}
	}
	resp, err := used.send(req)
	if err == nil && resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return resp, nil
	}
	fresh, reloadErr := c.reload(req.Context(), used)
	// A write that got no answer may have landed, so only its sender can judge whether to repeat it.
	if reloadErr != nil || fresh == used || (err != nil && req.Method != http.MethodGet) {
		return resp, err
	}
	again, ok := rewind(req)
	if !ok {
		return resp, err
	}
	if resp != nil {
		_ = resp.Body.Close()
	}
	return fresh.send(again)
}

// reload returns a newer route than used if there is one, and used otherwise.
func (c *Connection) reload(ctx context.Context, used *route) (*route, error) {
	data, err := c.source(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read = time.Now()
	switch {
	case c.current != used:
		return c.current, nil
	case err != nil:
		return nil, err
	case used != nil && bytes.Equal(data, used.kubeconfig):
		return used, nil
	}
	fresh, err := newRoute(data)
	if err != nil {
		return nil, err
	}
	if used != nil {
		utilnet.CloseIdleConnectionsFor(used.transport)
	}
	c.current = fresh
	return fresh, nil
}

func newRoute(kubeconfig []byte) (*route, error) {
	cfg, err := Parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	if cfg.Proxy == nil {
		// This is the default, but naming it keeps the transport out of client-go's process-wide cache.
		cfg.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, problem.New("the kubeconfig's server is not a URL: %v", err)
	}
	transport, err := rest.TransportFor(cfg)
	if err != nil {
		return nil, problem.New("the kubeconfig's certificates cannot be used: %v", err)
	}
	return &route{kubeconfig: kubeconfig, server: server, transport: transport}, nil
}

func (r *route) send(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = r.server.Scheme, r.server.Host, ""
	return r.transport.RoundTrip(req)
}

func rewind(req *http.Request) (*http.Request, bool) {
	if req.Body == nil || req.Body == http.NoBody {
		return req, true
	}
	if req.GetBody == nil {
		return nil, false
	}
	again := req.Clone(req.Context())
	body, err := req.GetBody()
	again.Body = body
	return again, err == nil
}
