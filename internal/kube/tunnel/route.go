package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// reconnectWait is how long a request waits for an agent to come back. Three attempts of a ping fit in that ping's timeout.
const reconnectWait = 3 * time.Second

var errNotConnected = errors.New("its agent is not connected")

// Route is a remote.Route. It lets the Gateway's own process reach the clusters without leaving by way of the Gateway's URL.
func (g *Gateway) Route(server string) http.RoundTripper {
	if strings.HasPrefix(server, g.settings.URL+clusterPath) {
		return g
	}
	return nil
}

// RoundTrip sends a request for /clusters/NAMESPACE/NAME/PATH to that cluster's agent, if it has the token of that cluster's kubeconfig.
func (g *Gateway) RoundTrip(r *http.Request) (*http.Response, error) {
	namespace, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), clusterPath), "/")
	name, rest, _ := strings.Cut(rest, "/")
	if !g.secrets.HasSynced() {
		cache.WaitForCacheSync(r.Context().Done(), g.secrets.HasSynced)
	}
	// A namespace has no dot, so the host names one cluster, and the transport keeps each cluster's streams apart.
	target, err := url.Parse("http://" + namespace + "." + name + "/" + rest)
	if err != nil || !g.cached(Key{Namespace: namespace, Name: name}).grantsAccess(bearer(r)) {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return answerTo(r, refusal(http.StatusUnauthorized, metav1.StatusReasonUnauthorized, errRefused.Error())), nil
	}
	out := r.Clone(r.Context())
	out.URL, out.Host, target.RawQuery = target, "", r.URL.RawQuery
	out.Header.Del("Authorization")
	answer, err := g.toAgents.RoundTrip(out)
	switch {
	case errors.Is(err, errNotConnected):
		// Nothing was sent, so a write too can be repeated. The header makes Kubernetes' clients do that.
		answer = refusal(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, errNotConnected.Error())
		answer.Header.Set("Retry-After", "1")
	case err != nil && r.Context().Err() == nil:
		// Callers retry after an error of the network.
		return nil, &net.OpError{Op: "read", Net: "tunnel", Err: errors.New("the connection to its agent was lost")}
	case err != nil:
		return nil, err
	}
	return answerTo(r, answer), nil
}

// CloseIdleConnections does nothing, since the streams belong to all of the Gateway's callers. client-go warns of a transport without it.
func (g *Gateway) CloseIdleConnections() {}

func answerTo(r *http.Request, answer *http.Response) *http.Response {
	answer.Request = r
	return answer
}

// dial opens a stream to the agent of the host that RoundTrip has named, through whichever Gateway holds its tunnel.
func (g *Gateway) dial(ctx context.Context, _, address string) (stream net.Conn, _ error) {
	namespace, name, _ := strings.Cut(strings.TrimSuffix(address, ":80"), ".")
	key := Key{Namespace: namespace, Name: name}
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, reconnectWait, true, func(ctx context.Context) (bool, error) {
		if stream = g.openStream(key); stream == nil {
			stream = g.askPeers(ctx, key)
		}
		return stream != nil, nil
	})
	if err != nil {
		return nil, errNotConnected
	}
	return stream, nil
}

// openStream returns nil unless this Gateway has a tunnel to the cluster.
func (g *Gateway) openStream(key Key) net.Conn {
	for _, tunnel := range g.open(key) {
		if stream, err := tunnel.Open(); err == nil {
			return stream
		}
	}
	return nil
}

// newPeerClient returns a client that soon notices a Gateway whose machine is gone.
func newPeerClient(roots *x509.CertPool) *http.Client {
	dialer := &net.Dialer{Timeout: time.Second, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: keepAlive, Interval: keepAlive / 3, Count: 3}}
	return &http.Client{Transport: &http.Transport{
		DialContext: dialer.DialContext, IdleConnTimeout: 5 * time.Second, TLSHandshakeTimeout: reconnectWait,
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: peerName, MinVersion: tls.VersionTLS13, ClientSessionCache: tls.NewLRUClientSessionCache(1)},
	}}
}

// askPeers returns nil unless another Gateway has a tunnel to the cluster.
func (g *Gateway) askPeers(ctx context.Context, key Key) net.Conn {
	secret := g.cached(key)
	for _, peer := range secret.gateways() {
		if peer == g.listener.Addr().String() {
			continue
		}
		options := &websocket.DialOptions{HTTPClient: g.toPeers, HTTPHeader: withBearer(string(secret[accessKey]))}
		if socket, _, err := websocket.Dial(ctx, "https://"+peer+streamPath+key.String(), options); err == nil {
			return newSocketStream(context.WithoutCancel(ctx), socket)
		}
	}
	return nil
}

// serveStream gives another Gateway a stream of this one's tunnel.
func (g *Gateway) serveStream(w http.ResponseWriter, r *http.Request, key Key) error {
	if !g.cached(key).grantsAccess(bearer(r)) {
		return errRefused
	}
	stream := g.openStream(key)
	if stream == nil {
		return errNotConnected
	}
	defer stream.Close()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered.
	}
	peer := newSocketStream(r.Context(), socket)
	defer peer.Close()
	go func() {
		_, _ = io.Copy(stream, peer)
		_ = stream.Close() // The agent then closes its end, which ends the other copy.
	}()
	_, _ = io.Copy(peer, stream)
	return nil
}
