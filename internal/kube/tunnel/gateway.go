package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// OwnCA is the Settings.CA of a Gateway whose TLS nothing in front of it ends. NewGateway replaces it.
const OwnCA = "own"

// Gateway is the operator's end of the tunnels. Any number may run behind one URL: each serves every cluster, whichever holds its
// tunnel. All of their state is in the agent Secrets.
type Gateway struct {
	admin    *object.Client
	log      *slog.Logger
	settings Settings
	listener net.Listener
	tls      *tls.Config
	secrets  cache.SharedInformer
	// toAgents sends requests on streams, and toPeers asks other Gateways for streams.
	toAgents *http.Transport
	toPeers  *http.Client

	mu sync.Mutex
	// tunnels has each cluster's open tunnels, the latest first.
	tunnels map[Key][]*openTunnel
}

type openTunnel struct {
	*yamux.Session
	// access is the agent Secret's token at the time of the connection.
	access   string
	openedAt time.Time
}

// NewGateway listens on an address at which other Gateways can reach this one, and stores the settings for Join.
func NewGateway(ctx context.Context, admin *object.Client, address string, settings Settings, log *slog.Logger) (*Gateway, error) {
	public, urlErr := url.Parse(settings.URL)
	api, apiErr := core.NewForConfigAndClient(admin.Config(), admin.HTTPClient())
	authority, pem, err := loadAuthority(ctx, admin)
	if err := errors.Join(urlErr, apiErr, err); err != nil {
		return nil, err
	}
	certificate, err := servingCertificate(authority, public.Hostname())
	if err != nil {
		return nil, err
	}
	if settings.CA == OwnCA {
		settings.CA = string(pem)
	}
	if err := settings.store(ctx, admin); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	secrets := cache.NewListWatchFromClient(api.RESTClient(), "secrets", metav1.NamespaceAll, fields.OneTermEqualSelector("type", secretType))
	g := &Gateway{
		admin: admin, log: log, settings: settings, tunnels: map[Key][]*openTunnel{}, toPeers: newPeerClient(roots),
		tls:     &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12},
		secrets: cache.NewSharedInformer(secrets, &corev1.Secret{}, 0),
	}
	g.toAgents = &http.Transport{DialContext: g.dial, MaxIdleConnsPerHost: 32, IdleConnTimeout: 5 * time.Second}
	_, handlerErr := g.secrets.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(_, o any) { g.closeRevoked(o) }, DeleteFunc: g.closeRevoked})
	err = errors.Join(handlerErr, g.secrets.SetTransform(func(o any) (any, error) {
		if secret, ok := o.(*corev1.Secret); ok {
			secret.ManagedFields = nil
			delete(secret.Data, KubeconfigKey)
		}
		return o, nil
	}))
	if err == nil {
		// The tunnels have pings of their own.
		g.listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(ctx, "tcp", address)
	}
	return g, err
}

// Run serves until ctx ends, and then closes every tunnel.
func (g *Gateway) Run(ctx context.Context) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { g.secrets.RunWithContext(ctx) })
	cache.WaitForCacheSync(ctx.Done(), g.secrets.HasSynced)

	quiet := slog.NewLogLogger(g.log.Handler(), slog.LevelDebug)
	mux := http.NewServeMux()
	mux.Handle("POST "+identityPath+"{namespace}/{name}", g.handler(g.serveIdentity))
	mux.Handle("GET "+tunnelPath+"{namespace}/{name}", g.handler(g.serveTunnel))
	mux.Handle("GET "+streamPath+"{namespace}/{name}", g.handler(g.serveStream))
	mux.Handle(clusterPath, &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: g, FlushInterval: -1, ErrorLog: quiet, ErrorHandler: unavailable("the connection to its agent was lost"),
	})
	server := &http.Server{
		Handler: mux, TLSConfig: g.tls, ReadHeaderTimeout: requestTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: quiet,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ServeTLS(g.listener, "", ""); ctx.Err() == nil {
		return fmt.Errorf("serving the gateway: %w", err)
	}
	return nil
}

// handler gives every refusal the same answer, so that a stranger cannot tell which records exist.
func (g *Gateway) handler(serve func(http.ResponseWriter, *http.Request, Key) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key := Key{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
		switch err := serve(w, r, key); {
		case errors.Is(err, errRefused):
			w.WriteHeader(http.StatusUnauthorized)
		case errors.Is(err, errNotConnected):
			w.WriteHeader(http.StatusNotFound)
		case err != nil:
			g.log.Warn("could not admit an agent", "cluster", key.String(), "error", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}
}

// cached returns an agent Secret from the cache. Each request is checked against that first, so that a stranger's costs the admin
// cluster nothing. An agent that is ahead of the cache tries again.
func (g *Gateway) cached(key Key) agentSecret {
	if o, found, _ := g.secrets.GetStore().GetByKey(key.String() + secretSuffix); found {
		return o.(*corev1.Secret).Data
	}
	return nil
}

// Tunnels returns how many clusters have a tunnel to this Gateway.
func (g *Gateway) Tunnels() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.tunnels)
}

// CloseIdle closes the tunnels for which wanted returns true. It asks only about those that carry no request, and that are old
// enough for their agents to dial again at once.
func (g *Gateway) CloseIdle(wanted func(Key) bool) {
	g.mu.Lock()
	all := maps.Clone(g.tunnels)
	g.mu.Unlock()
	for key, open := range all {
		if len(open) == 1 && open[0].NumStreams() == 0 && time.Since(open[0].openedAt) > longestPause && wanted(key) {
			_ = open[0].Close()
		}
	}
}

// serveIdentity joins an agent, or rotates its token.
func (g *Gateway) serveIdentity(w http.ResponseWriter, r *http.Request, key Key) error {
	identify := func(s agentSecret) (agentSecret, error) {
		return s.identify(strings.Fields(bearer(r)), r.Header.Get(nextHeader), time.Now())
	}
	if _, err := identify(g.cached(key)); err != nil {
		return err
	}
	if err := g.checkRecord(r.Context(), key); err != nil {
		return err
	}
	err := editSecret(r.Context(), g.admin, key, identify)
	if err == nil {
		w.Header().Set(nextHeader, string(digestOf(r.Header.Get(nextHeader))))
	}
	return err
}

// checkRecord refuses the agent of a record that is gone, or that is reached in another way by now.
func (g *Gateway) checkRecord(ctx context.Context, key Key) error {
	var record v1.WorkloadCluster
	err := g.admin.GetInto(ctx, object.NewRef(gvr.WorkloadCluster, key.Namespace, key.Name), &record)
	if object.IgnoreAbsent(err) == nil && !record.HasAgent() {
		return errRefused
	}
	return err
}

// serveTunnel holds an agent's tunnel for as long as it is open.
func (g *Gateway) serveTunnel(w http.ResponseWriter, r *http.Request, key Key) error {
	secret := g.cached(key)
	if !secret.isAgent(bearer(r)) {
		return errRefused
	}
	if err := g.checkRecord(r.Context(), key); err != nil {
		return err
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered.
	}
	session, err := multiplex(r.Context(), socket, yamux.Client, 32)
	if err != nil {
		return errors.Join(err, socket.CloseNow())
	}
	tunnel := &openTunnel{Session: session, access: string(secret[accessKey]), openedAt: time.Now()}
	defer g.remove(key, tunnel)
	if err := g.admit(r.Context(), key, bearer(r), tunnel); err != nil {
		g.log.Warn("could not admit an agent", "cluster", key.String(), "error", err)
		return nil
	}
	g.log.Info("agent connected", "cluster", key.String())
	// An agent has no reason to open a stream, so one that does loses its tunnel.
	_, _ = session.Accept()
	g.log.Info("agent disconnected", "cluster", key.String())
	return nil
}

// admit puts a tunnel to use once the API server has answered through it. So a new agent that cannot do its job takes no request
// from the old one.
func (g *Gateway) admit(ctx context.Context, key Key, token string, tunnel *openTunnel) error {
	check := &http.Client{Timeout: requestTimeout, Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return tunnel.Open() }, DisableKeepAlives: true,
	}}
	answer, err := check.Get("http://agent/api/v1/namespaces/kube-system")
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	var system metav1.PartialObjectMetadata
	if answer.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(answer.Body, 1<<20)).Decode(&system) != nil {
		return fmt.Errorf("its API server answers %d, and not with the Namespace kube-system", answer.StatusCode)
	}
	g.mu.Lock()
	open := slices.Concat([]*openTunnel{tunnel}, g.tunnels[key])
	g.tunnels[key] = open
	g.mu.Unlock()
	for _, oldest := range open[min(len(open), maxTunnels):] {
		_ = oldest.Close()
	}
	return editSecret(ctx, g.admin, key, func(s agentSecret) (agentSecret, error) {
		if !s.isAgent(token) || !s.grantsAccess(tunnel.access) {
			return nil, errRefused
		}
		return s.connected(key, system.UID, g.settings, g.listener.Addr().String(), time.Now())
	})
}

func (g *Gateway) remove(key Key, tunnel *openTunnel) {
	_ = tunnel.Close()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tunnels[key] = slices.DeleteFunc(slices.Clone(g.tunnels[key]), func(other *openTunnel) bool { return other == tunnel })
	if len(g.tunnels[key]) == 0 {
		delete(g.tunnels, key)
	}
}

// open returns a cluster's tunnels to this Gateway, the latest first. The caller must not change the slice.
func (g *Gateway) open(key Key) []*openTunnel {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tunnels[key]
}

// closeRevoked closes the tunnels of an agent Secret that is gone, or with which another agent has joined.
func (g *Gateway) closeRevoked(secret any) {
	name, _ := cache.DeletionHandlingObjectToName(secret)
	key := Key{Namespace: name.Namespace, Name: strings.TrimSuffix(name.Name, secretSuffix)}
	for _, tunnel := range g.open(key) {
		if !g.cached(key).grantsAccess(tunnel.access) {
			_ = tunnel.Close()
		}
	}
}
