package remote

import (
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

const (
	// sendPingTimeout is how long an HTTP/2 connection may be silent before it is pinged. Go keeps a closed connection in memory
	// for that long too, so client-go's 30 s would hold a thousand of them during a rollout.
	sendPingTimeout = 5 * time.Second
	// answerPingTimeout makes a lost connection end after 45 s in all, as client-go's does.
	answerPingTimeout = 40 * time.Second
	// idleConnections is client-go's limit, for a server that speaks only HTTP/1.
	idleConnections = 25
)

// newTransport differs from rest.TransportFor in its pings, and in staying out of client-go's process-wide cache. cfg must come
// from Parse.
func newTransport(cfg *rest.Config, dialer *connrotation.Dialer) (http.RoundTripper, error) {
	tlsConfig, err := rest.TLSConfigFor(cfg)
	if err != nil {
		return nil, err
	}
	return rest.HTTPWrappersForConfig(cfg, utilnet.SetTransportDefaults(&http.Transport{
		Proxy: cfg.Proxy, DialContext: dialer.DialContext, TLSClientConfig: tlsConfig,
		DisableCompression: cfg.DisableCompression, MaxIdleConnsPerHost: idleConnections,
		HTTP2: &http.HTTP2Config{SendPingTimeout: sendPingTimeout, PingTimeout: answerPingTimeout},
	}))
}
