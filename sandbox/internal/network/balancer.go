package network

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	checkInterval = time.Second
	checkTimeout  = 5 * time.Second
)

// Balancer is a TCP load balancer for API servers. It sends each connection to the oldest one that is ready, or else
// to the oldest of all.
type Balancer struct {
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	checker *http.Client

	mu       sync.Mutex
	backends []*backend
}

type backend struct {
	address string
	ready   bool
	// connections is the context of those that were sent here, and disconnect ends them.
	connections context.Context
	disconnect  context.CancelFunc
}

// NewBalancer returns a Balancer with no backends, which it will reach through dial.
func NewBalancer(dial func(ctx context.Context, network, address string) (net.Conn, error)) *Balancer {
	// The check sends no credentials and reads only a status code, so it need not verify the certificate.
	transport := &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, IdleConnTimeout: time.Minute}
	return &Balancer{dial: dial, checker: &http.Client{Transport: transport, Timeout: checkTimeout}}
}

// Register makes an API server a backend, and checks it, until the context ends. Its connections are then closed.
func (b *Balancer) Register(ctx context.Context, address string) {
	added := &backend{address: address}
	added.connections, added.disconnect = context.WithCancel(ctx)
	b.mu.Lock()
	b.backends = append(b.backends, added)
	b.mu.Unlock()

	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ready := b.isReady(ctx, address)
		b.mu.Lock()
		defer b.mu.Unlock()
		added.ready = ready
		// An API server whose etcd member was removed keeps its connections open, and its watches go silent.
		if !ready && b.pick().ready {
			added.disconnect()
			added.connections, added.disconnect = context.WithCancel(ctx)
		}
	}, checkInterval)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends = slices.DeleteFunc(b.backends, func(other *backend) bool { return other == added })
}

func (b *Balancer) isReady(ctx context.Context, address string) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/readyz", nil)
	if err != nil {
		return false
	}
	resp, err := b.checker.Do(req)
	if err != nil {
		return false
	}
	defer func() { _ = resp.Body.Close() }()
	_, _ = io.Copy(io.Discard, resp.Body) // A connection is used again only if its answer was read.
	return resp.StatusCode == http.StatusOK
}

// pick returns a copy of the backend for a new connection. The caller holds the lock, and there is a backend.
func (b *Balancer) pick() backend {
	return *b.backends[max(0, slices.IndexFunc(b.backends, func(candidate *backend) bool { return candidate.ready }))]
}

// Handle passes a connection to a backend.
func (b *Balancer) Handle(ctx context.Context, client net.Conn) {
	b.mu.Lock()
	if len(b.backends) == 0 {
		b.mu.Unlock()
		return
	}
	target := b.pick()
	b.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(target.connections, cancel)()
	if server, err := b.dial(ctx, "tcp", target.address); err == nil {
		splice(ctx, client, server)
	}
}
