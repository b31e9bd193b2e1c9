package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

func TestAConnectionTakesNewCredentialsAndNeverAnotherCluster(t *testing.T) {
	var valid atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+valid.Load().(string) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	ours := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	other, _, err := cert.GenerateSelfSignedCertKey("other.invalid", nil, nil)
	require.NoError(t, err)
	kubeconfig := func(url string, authority []byte, token string) []byte {
		return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c, user: u}}], users: [{name: u, user: {token: %s}}],
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]}`, token, url, base64.StdEncoding.EncodeToString(authority))
	}
	for name, c := range map[string]struct {
		next  []byte
		moves bool
	}{
		"a new token":           {kubeconfig(server.URL, ours, "new"), false},
		"an authority is added": {kubeconfig(server.URL, append(other, ours...), "new"), false},
		"another authority":     {kubeconfig(server.URL, other, "new"), true},
		"another cluster behind one gateway": {
			bytes.Replace(kubeconfig(server.URL, ours, "new"), []byte("kind:"), []byte("extensions: [{name: "+UIDExtension+", extension: {uid: b}}], kind:"), 1), true,
		},
		"another path on one server": {kubeconfig(server.URL+"/k8s/clusters/other", ours, "new"), true},
	} {
		t.Run(name, func(t *testing.T) {
			current := kubeconfig(server.URL, ours, "old")
			valid.Store("old")
			connection, err := Connect(t.Context(), func(context.Context) ([]byte, error) { return current, nil }, nil)
			require.NoError(t, err)
			defer connection.Close()
			require.NoError(t, Ping(t.Context(), connection.Config()))
			current = c.next
			valid.Store("new")
			err = Ping(t.Context(), connection.Config())
			assert.Equal(t, c.moves, connection.Moved().Err() != nil)
			if c.moves {
				assert.ErrorIs(t, err, ErrMoved)
			} else {
				assert.NoError(t, err)
			}
		})
	}
}

func TestCloseAllEndsAConnectionThatStillHasAWatch(t *testing.T) {
	ended := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		close(ended)
	}))
	defer server.Close()
	connection, err := Connect(t.Context(), func(context.Context) ([]byte, error) {
		return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, server.URL), nil
	}, nil)
	require.NoError(t, err)
	watch, err := (&http.Client{Transport: connection}).Get(server.URL)
	require.NoError(t, err)
	defer func() { _ = watch.Body.Close() }()
	connection.CloseAll()
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the connection is still open")
	}
}

func TestAClosedConnectionSoonLeavesMemory(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Equal(t, 2, r.ProtoMajor) }))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	connection, err := Connect(t.Context(), func(context.Context) ([]byte, error) {
		return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c}}],
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`, server.URL), nil
	}, nil)
	require.NoError(t, err)
	var used weak.Pointer[tls.Conn]
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used = weak.Make(info.Conn.(*tls.Conn)) }}
	require.NoError(t, Ping(httptrace.WithClientTrace(t.Context(), trace), connection.Config()))
	require.NotNil(t, used.Value())
	connection.CloseAll()
	require.Eventually(t, func() bool { runtime.GC(); return used.Value() == nil }, 25*time.Second, 250*time.Millisecond)
}
