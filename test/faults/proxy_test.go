package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// A fault decides what becomes of a request. To let it through, it calls the server.
type fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// proxy stands on loopback between Slipway and both of its API servers. It rewrites the workload cluster's kubeconfig
// as it passes, so that Slipway comes back to the proxy for that cluster too.
type proxy struct {
	admin, workload *httptest.Server
	// unanswered counts the requests that found their API server down.
	unanswered atomic.Int32

	mu       sync.Mutex
	fault    fault
	cluster  *rest.Config
	upstream http.Handler
}

// newProxy calls see with each request that is about to reach the admin cluster.
func newProxy(t *testing.T, admin *rest.Config, see func(*http.Request)) *proxy {
	p := &proxy{}
	toAdmin, err := p.forwardTo(admin)
	require.NoError(t, err)
	toAdmin.ModifyResponse = p.redirectKubeconfig
	seen := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { see(r); toAdmin.ServeHTTP(w, r) })
	p.admin = p.serve(t, func() http.Handler { return seen })
	p.workload = p.serve(t, func() http.Handler { return p.upstream })
	return p
}

func (p *proxy) serve(t *testing.T, upstream func() http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		fault, next := p.fault, upstream()
		p.mu.Unlock()
		if fault == nil {
			next.ServeHTTP(w, r)
		} else {
			fault(w, r, next)
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server
}

func (p *proxy) inject(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
}

// toWorkload reports whether a request is for the workload cluster.
func (p *proxy) toWorkload(r *http.Request) bool {
	return r.Host == p.workload.Listener.Addr().String()
}

// clusterConfig returns the real way to the workload cluster, or nil if Slipway has not yet asked for it.
func (p *proxy) clusterConfig() *rest.Config {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cluster
}

func (p *proxy) forwardTo(cfg *rest.Config) (*httputil.ReverseProxy, error) {
	target, err := url.Parse(cfg.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(cfg)
	return &httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, syscall.ECONNREFUSED) {
				p.unanswered.Add(1)
			}
			dropConnection()
		},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Accept-Encoding")
		},
	}, err
}

// leadTo sets the workload cluster.
func (p *proxy) leadTo(cluster *rest.Config) error {
	upstream, err := p.forwardTo(cluster)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cluster, p.upstream = cluster, upstream
	return nil
}

func (p *proxy) redirectKubeconfig(resp *http.Response) error {
	if resp.StatusCode != http.StatusOK || resp.Request.Method != http.MethodGet || !strings.HasSuffix(resp.Request.URL.Path, "-kubeconfig") {
		return nil
	}
	defer resp.Body.Close()
	var secret corev1.Secret
	if err := json.NewDecoder(resp.Body).Decode(&secret); err != nil {
		return err
	}
	cluster, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["value"])
	if err != nil {
		return err
	}
	if err := p.leadTo(cluster); err != nil {
		return err
	}

	secret.Data["value"] = kubeconfigFor(p.workload)
	body, err := json.Marshal(secret)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	return err
}

func kubeconfigFor(server *httptest.Server) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}],
  clusters: [{name: c, cluster: {server: %q}}]}`, server.URL)
}

// dropConnection drops the connection with no answer.
func dropConnection() { panic(http.ErrAbortHandler) }

// isWrite leaves out dry runs, and the Lease's renewals, which come by the clock.
func isWrite(r *http.Request) bool {
	renewal := r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/leases/")
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !renewal
}
