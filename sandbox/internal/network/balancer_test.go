package network

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClientsMoveToTheAPIServerThatIsReady(t *testing.T) {
	balancer := NewBalancer(new(net.Dialer).DialContext)
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	var client *http.Client
	add := func(name string) (ready *atomic.Bool, remove func()) {
		ready = &atomic.Bool{}
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/readyz" && !ready.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
			_, _ = io.WriteString(w, name)
		}))
		t.Cleanup(server.Close)
		if client == nil {
			client = server.Client()
		}
		ctx, remove := context.WithCancel(t.Context())
		wg.Go(func() { balancer.Register(ctx, server.Listener.Addr().String()) })
		return ready, remove
	}
	// The client keeps its connection open, as a watch would.
	await := func(want string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			resp, err := client.Get("https://example.com/")
			require.NoError(c, err)
			defer resp.Body.Close()
			got, _ := io.ReadAll(resp.Body)
			assert.Equal(c, want, string(got))
		}, time.Minute, 20*time.Millisecond)
	}

	oldReady, _ := add("old")
	client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		wg.Go(func() { defer far.Close(); balancer.Handle(t.Context(), far) })
		return near, nil
	}
	await("old") // kubeadm needs the first one before it is ready.

	newReady, removeNew := add("new")
	newReady.Store(true)
	await("new")

	oldReady.Store(true)
	removeNew()
	await("old")
}
