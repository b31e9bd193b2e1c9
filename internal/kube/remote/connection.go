package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/connrotation"

	"slipway.dev/slipway/internal/base/problem"
)

// reloadInterval is how long a kubeconfig that works is used before it is read again.
const reloadInterval = time.Minute

// Source reads the current kubeconfig of a cluster.
type Source func(context.Context) ([]byte, error)

// Route returns a shorter way to a server than by the network, or nil. The Route itself may be nil.
type Route func(server string) http.RoundTripper

// For returns the shorter way to a configuration's server, with its credentials, or nil.
func (r Route) For(cfg *rest.Config) (http.RoundTripper, error) {
	if r == nil || r(cfg.Host) == nil {
		return nil, nil
	}
	return rest.HTTPWrappersForConfig(cfg, r(cfg.Host))
}

// Connection is an http.RoundTripper for one cluster that survives a rotation of its credentials. When a request fails or
// gets 401 or 403, it reads the kubeconfig again, and repeats the request if that has changed. Once the kubeconfig names
// another cluster, every request fails with ErrMoved.
type Connection struct {
	source    Source
	route     Route
	dialer    *connrotation.Dialer
	target    Target
	moved     context.Context
	markMoved context.CancelFunc

	mu      sync.Mutex
	current *endpoint
	readAt  time.Time
}

// endpoint is the server and the transport of one version of the kubeconfig.
type endpoint struct {
	kubeconfig []byte
	server     *url.URL
	caData     []byte
	// uid is the kubeconfig's UIDExtension, or empty.
	uid       string
	transport http.RoundTripper
}

// Connect reads the kubeconfig, and does not contact the cluster. The caller must Close the Connection.
func Connect(ctx context.Context, source Source, route Route) (*Connection, error) {
	c := &Connection{source: source, route: route}
	c.dialer = connrotation.NewDialer((&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext) // These are client-go's defaults.
	c.moved, c.markMoved = context.WithCancel(context.Background())
	first, err := c.reload(ctx, nil)
	if err != nil {
		return nil, err
	}
	c.target = first.target()
	return c, nil
}

// Config returns a configuration whose clients use this Connection.
func (c *Connection) Config() *rest.Config { return &rest.Config{Host: c.target.Server, Transport: c} }

// Target identifies the cluster that the Connection reaches.
func (c *Connection) Target() Target { return c.target }

// Moved returns a context that ends once the kubeconfig is seen to lead to another cluster.
func (c *Connection) Moved() context.Context { return c.moved }

// Kubeconfig returns the newest kubeconfig that leads to the Connection's cluster.
func (c *Connection) Kubeconfig() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current.kubeconfig
}

// Update switches to a kubeconfig that the caller has just read. It ignores one that cannot be used.
func (c *Connection) Update(kubeconfig []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readAt = time.Now()
	_, _ = c.replace(kubeconfig) // The next reconcile reports what is wrong with it.
}

// Close drops the network connections that are not in use.
func (c *Connection) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	utilnet.CloseIdleConnectionsFor(c.current.transport)
}

// CloseAll also drops those that are in use. One whose watch has just been cancelled counts as that, and would otherwise stay
// open until it timed out.
func (c *Connection) CloseAll() { c.dialer.CloseAll() }

// RoundTrip sends a request with the current credentials.
func (c *Connection) RoundTrip(req *http.Request) (*http.Response, error) {
	c.mu.Lock()
	used, stale := c.current, time.Since(c.readAt) > reloadInterval
	c.mu.Unlock()
	if stale {
		if fresh, err := c.reload(req.Context(), used); err == nil {
			used = fresh
		}
	}
	if c.moved.Err() != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, ErrMoved
	}
	resp, err := used.transport.RoundTrip(req)
	if err == nil && resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return resp, nil
	}
	fresh, reloadErr := c.reload(req.Context(), used)
	// A write that got no response may have been stored, so only its sender can decide whether to repeat it.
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
	return fresh.transport.RoundTrip(again)
}

// reload reads the kubeconfig, and returns a newer endpoint than used if there is one, and used otherwise.
func (c *Connection) reload(ctx context.Context, used *endpoint) (*endpoint, error) {
	data, err := c.source(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readAt = time.Now()
	switch {
	case c.current != used:
		return c.current, nil
	case err != nil:
		return nil, err
	}
	return c.replace(data)
}

// replace makes a kubeconfig the current one, unless it leads to another cluster. The caller holds mu.
func (c *Connection) replace(kubeconfig []byte) (*endpoint, error) {
	old := c.current
	if old != nil && bytes.Equal(kubeconfig, old.kubeconfig) {
		return old, nil
	}
	fresh, err := c.newEndpoint(kubeconfig)
	if err != nil {
		return nil, err
	}
	if old != nil {
		if !old.sameCluster(fresh) {
			c.markMoved()
			return nil, ErrMoved
		}
		utilnet.CloseIdleConnectionsFor(old.transport)
	}
	c.current = fresh
	return fresh, nil
}

func (c *Connection) newEndpoint(kubeconfig []byte) (*endpoint, error) {
	cfg, err := Parse(kubeconfig)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(cfg)
	if err != nil {
		return nil, problem.New("the kubeconfig's server is not a URL: %v", err)
	}
	transport, err := c.route.For(cfg)
	if transport == nil && err == nil {
		transport, err = newTransport(cfg, c.dialer)
	}
	if err != nil {
		return nil, problem.New("the kubeconfig's certificates cannot be used: %v", err)
	}
	return &endpoint{kubeconfig: kubeconfig, server: server, caData: cfg.CAData, uid: uidIn(kubeconfig), transport: transport}, nil
}

// UIDExtension names the extension of a kubeconfig that has the UID of the cluster's kube-system. It tells clusters apart that
// are behind one server, such as a gateway.
const UIDExtension = "slipway.dev/cluster-uid"

func uidIn(kubeconfig []byte) string {
	if config, err := clientcmd.Load(kubeconfig); err == nil {
		if extension, ok := config.Extensions[UIDExtension].(*runtime.Unknown); ok {
			return string(extension.Raw)
		}
	}
	return ""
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

// ErrMoved is the error of each request once a Connection's kubeconfig leads to another cluster.
var ErrMoved = errors.New("the kubeconfig now names another server, certificate authority or cluster; connect again")

// Target identifies the cluster that a kubeconfig leads to.
type Target struct {
	// Server is the API server's URL.
	Server string
	// Digest covers the URL, the certificate authorities and any UIDExtension, and no credential.
	Digest string
}

func (e *endpoint) target() Target {
	sum := sha256.Sum256(slices.Concat([]byte(e.server.String()+"\n"), e.caData, []byte(e.uid)))
	return Target{Server: e.server.String(), Digest: fmt.Sprintf("%x", sum[:12])}
}

// sameCluster reports whether both endpoints have the same server and share a CA certificate. One is enough, because a CA is
// rotated through a bundle that holds the old certificate and the new one.
func (e *endpoint) sameCluster(other *endpoint) bool {
	if e.server.String() != other.server.String() || e.uid != other.uid {
		return false
	}
	// A kubeconfig that relies on the system's authorities has none to parse.
	ours, _ := cert.ParseCertsPEM(e.caData)
	theirs, _ := cert.ParseCertsPEM(other.caData)
	return len(ours)+len(theirs) == 0 ||
		slices.ContainsFunc(ours, func(c *x509.Certificate) bool { return slices.ContainsFunc(theirs, c.Equal) })
}
