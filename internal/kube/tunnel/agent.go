package tunnel

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	// The pause before each attempt is random, up to a limit that doubles from firstPause to longestPause. With a keepAlive that
	// has failed, or an attempt that has timed out, that is still within 30 s.
	firstPause, longestPause = time.Second, 8 * time.Second
	// DefaultRotation is how long an Agent keeps one token.
	DefaultRotation = 24 * time.Hour
)

// Agent is a cluster's end of its tunnel.
type Agent struct {
	// URL and CA are the Gateway's. CA is trusted beside the system's authorities.
	URL, CA string
	Record  Key
	// API is the only server that the Agent sends the Gateway's requests to.
	API *rest.Config
	// Rotation is how long it keeps one token.
	Rotation time.Duration
	// Ready is called once, when the API server has first answered a Gateway. It may be nil.
	Ready func()
	Log   *slog.Logger
}

// Run keeps a tunnel open until ctx ends.
func (a Agent) Run(ctx context.Context) error {
	proxy, proxyErr := a.newProxy()
	gateway, gatewayErr := a.newGatewayClient()
	api, apiErr := core.NewForConfig(a.API)
	if err := cmp.Or(proxyErr, gatewayErr, apiErr); err != nil {
		return err
	}
	self := identity{secrets: api.Secrets(Namespace), gateway: gateway, url: identityURL(a.URL, a.Record), rotation: a.Rotation}
	var reported string
	for limit := firstPause; ; limit = min(2*limit, longestPause) {
		began := time.Now()
		opened, err := a.serve(ctx, self, proxy)
		if ctx.Err() != nil {
			return nil
		}
		if opened || err.Error() != reported {
			a.Log.Warn("not connected; trying again", "url", a.URL, "error", err)
		}
		if reported = err.Error(); opened && time.Since(began) > longestPause {
			limit = firstPause
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(limit/4 + rand.N(limit*3/4)):
		}
	}
}

// serve opens one tunnel, and returns why it has ended.
func (a Agent) serve(ctx context.Context, self identity, proxy http.Handler) (opened bool, _ error) {
	socket, err := a.dial(ctx, self)
	if err != nil {
		return false, err
	}
	var rotating sync.WaitGroup
	defer rotating.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := multiplex(ctx, socket, yamux.Server, 256)
	if err != nil {
		return false, errors.Join(err, socket.CloseNow())
	}
	a.Log.Info("connected", "url", a.URL)
	rotating.Go(func() { self.keepRotating(ctx, a.Log) })
	server := &http.Server{
		Handler: proxy, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(a.Log.Handler(), slog.LevelDebug),
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	return true, fmt.Errorf("the tunnel has closed: %w", server.Serve(session))
}

func (a Agent) dial(ctx context.Context, self identity) (socket *websocket.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = self.use(ctx, func(token string) (err error) {
		var answer *http.Response
		socket, answer, err = websocket.Dial(ctx, a.URL+tunnelPath+a.Record.String(), &websocket.DialOptions{HTTPClient: self.gateway, HTTPHeader: withBearer(token)})
		if answer != nil && answer.StatusCode == http.StatusUnauthorized {
			return errRefused
		}
		return err
	})
	if errors.Is(err, errRefused) {
		err = fmt.Errorf(`%w; if the record exists, apply a new manifest from "slipway join %s -n %s"`, err, a.Record.Name, a.Record.Namespace)
	}
	return socket, err
}

// newGatewayClient follows no redirect, which could take the token elsewhere.
func (a Agent) newGatewayClient() (*http.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if a.CA != "" && !roots.AppendCertsFromPEM([]byte(a.CA)) {
		return nil, problem.Field("--ca", "holds no PEM certificate")
	}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true,
			DialContext: (&net.Dialer{Timeout: requestTimeout}).DialContext, TLSHandshakeTimeout: requestTimeout,
		},
	}, nil
}

// newProxy returns the handler of the Gateway's requests. Whichever host one names, it goes to the API server.
func (a Agent) newProxy() (http.Handler, error) {
	config := rest.CopyConfig(a.API)
	// HTTP/2 cannot upgrade a connection, as kubectl's exec and port-forward do.
	config.NextProtos, config.DisableCompression = []string{"http/1.1"}, true
	server, _, urlErr := rest.DefaultServerUrlFor(config)
	transport, err := rest.TransportFor(config)
	ready := func() {}
	if a.Ready != nil {
		ready = sync.OnceFunc(a.Ready)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(server)
			r.Out.Header.Del("Authorization")
		},
		ModifyResponse: func(answer *http.Response) error {
			if answer.StatusCode == http.StatusOK {
				ready()
			}
			return nil
		},
		Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(a.Log.Handler(), slog.LevelDebug),
		ErrorHandler: unavailable("its agent cannot reach the API server"),
	}, cmp.Or(urlErr, err)
}

// InCluster returns the configuration of the pod's own API server, for Agent.API. address is its host:port, and may be empty.
//
// Until a cluster has a network, its Services may lead nowhere. So with no address, a dial that fails there goes on to the port that
// most control plane nodes serve. Either way the server must have the certificate of the cluster's own.
func InCluster(address string) (*rest.Config, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, err
	}
	config.ServerName = "kubernetes.default.svc"
	config.Proxy = http.ProxyURL(nil)
	var mu sync.Mutex
	candidates := []string{address}
	if address == "" {
		candidates = []string{strings.TrimPrefix(config.Host, "https://"), "127.0.0.1:6443"}
	}
	config.Dial = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		for range candidates {
			mu.Lock()
			tried := candidates[0]
			mu.Unlock()
			if conn, err = (&net.Dialer{Timeout: requestTimeout / 3}).DialContext(ctx, network, tried); err == nil {
				break
			}
			mu.Lock()
			if candidates[0] == tried {
				slices.Reverse(candidates)
			}
			mu.Unlock()
		}
		return conn, err
	}
	return config, nil
}
