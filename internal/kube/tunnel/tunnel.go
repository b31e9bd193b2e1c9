// Package tunnel reaches the API server of a cluster that accepts no connection from outside.
//
// An Agent (agent.go) in the cluster opens a WebSocket to a Gateway (gateway.go), which every operator serves. The Gateway opens
// streams within that, and the Agent sends each request on them to its own API server, with its own credentials. To the rest
// of Slipway the Gateway is that cluster's API server (route.go): it writes a kubeconfig for itself into the record's agent
// Secret (secret.go). Join (join.go) makes the manifest that installs an Agent.
package tunnel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway.dev/slipway/internal/kube/remote"
)

// Key is a record's namespace and name.
type Key = types.NamespacedName

// The Gateway's paths. Each is followed by NAMESPACE/NAME.
const (
	identityPath = "/v1/identities/"
	tunnelPath   = "/v1/tunnels/"
	streamPath   = "/v1/streams/"
	clusterPath  = "/clusters/"
)

// nextHeader holds the token that replaces an Agent's current one and, in the answer, its digest.
const nextHeader = "Slipway-Next-Token"

// Each end pings the other every keepAlive, and gives up after as long again. That also keeps NAT and load balancers from
// dropping the connection as idle.
const keepAlive = 10 * time.Second

// requestTimeout bounds each step of making a tunnel.
const requestTimeout = 10 * time.Second

// multiplex starts one end of a tunnel. The Gateway is yamux's client, because it opens the streams.
func multiplex(ctx context.Context, socket *websocket.Conn, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error), backlog int) (*yamux.Session, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout, config.AcceptBacklog, config.LogOutput = keepAlive, keepAlive, backlog, io.Discard
	return start(newSocketStream(ctx, socket), config)
}

// socketStream is a WebSocket as a stream of bytes. It closes with no handshake, which on a dead link would take seconds.
type socketStream struct {
	net.Conn
	socket *websocket.Conn
}

func newSocketStream(ctx context.Context, socket *websocket.Conn) socketStream {
	return socketStream{websocket.NetConn(ctx, socket, websocket.MessageBinary), socket}
}

func (s socketStream) Close() error {
	err := s.socket.CloseNow()
	_ = s.Conn.Close() // This only stops its timers.
	return err
}

// refusal returns an answer that Kubernetes' clients read as an API server's own.
func refusal(code int, reason metav1.StatusReason, message string) *http.Response {
	body, _ := json.Marshal(metav1.Status{ // A Status always marshals.
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code), Reason: reason, Message: message,
	})
	return &http.Response{
		StatusCode: code, Status: fmt.Sprint(code, " ", http.StatusText(code)), ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {"application/json"}, remote.ReasonHeader: {message}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}

// unavailable is a ReverseProxy's ErrorHandler.
func unavailable(message string) func(http.ResponseWriter, *http.Request, error) {
	return func(w http.ResponseWriter, _ *http.Request, _ error) {
		answer := refusal(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable, message)
		maps.Copy(w.Header(), answer.Header)
		w.WriteHeader(answer.StatusCode)
		_, _ = io.Copy(w, answer.Body)
	}
}

func bearer(r *http.Request) string {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return token
}

func withBearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
