package remote

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/object"
)

// dialTimeout bounds a dial and a handshake, which net/http carries on after their request is cancelled.
const dialTimeout = 10 * time.Second

// Prober reaches one cluster for checks that come every minute. Each round of checks must end with Disconnect, because an open
// socket would hide a server that accepts no new ones. The next round resumes the TLS session to save CPU. An expired
// certificate is still noticed: Go resumes no session once the server's has expired, and an API server checks the client's
// at each request.
//
// Between rounds it keeps only bytes, since parsed certificates and an idle transport would be half of a fleet's memory. It is
// not safe for concurrent use.
type Prober struct {
	parsed  *rest.Config
	route   Route
	session encodedSession

	// These are set during a round. connections stays nil for a cluster that has a Route.
	round       *rest.Config
	connections *http.Transport
}

// NewProber does not contact the cluster.
func NewProber(kubeconfig []byte, route Route) (*Prober, error) {
	parsed, err := Parse(kubeconfig)
	return &Prober{parsed: parsed, route: route}, err
}

// Config returns a configuration whose clients share the round's connection.
func (p *Prober) Config() (*rest.Config, error) {
	if p.round != nil {
		return p.round, nil
	}
	server, _, err := rest.DefaultServerUrlFor(p.parsed)
	if err != nil {
		return nil, err
	}
	transport, err := p.route.For(p.parsed)
	if transport == nil && err == nil {
		transport, err = p.newTransport()
	}
	if err != nil {
		return nil, err
	}
	p.round = &rest.Config{Host: server.String(), Transport: transport, UserAgent: object.FieldManager}
	return p.round, nil
}

func (p *Prober) newTransport() (http.RoundTripper, error) {
	// A resumed session needs no client certificate, whose key is slow to parse.
	anonymous := *p.parsed
	anonymous.CertData, anonymous.KeyData = nil, nil
	tlsConfig, err := rest.TLSConfigFor(&anonymous)
	if err != nil {
		return nil, err
	}
	if tlsConfig == nil {
		tlsConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	tlsConfig.ClientSessionCache = &p.session
	if len(p.parsed.CertData) > 0 {
		tlsConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.X509KeyPair(p.parsed.CertData, p.parsed.KeyData)
			return &certificate, err
		}
	}
	p.connections = &http.Transport{
		Proxy: p.parsed.Proxy, TLSClientConfig: tlsConfig,
		DialContext: (&net.Dialer{Timeout: dialTimeout, KeepAlive: -1}).DialContext, TLSHandshakeTimeout: dialTimeout,
	}
	if p.parsed.Proxy == nil {
		p.connections.Proxy = utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	}
	return rest.HTTPWrappersForConfig(p.parsed, p.connections)
}

// Disconnect closes the connection, and ends the round.
func (p *Prober) Disconnect() {
	if p.connections != nil {
		p.connections.CloseIdleConnections()
	}
	p.round, p.connections = nil, nil
}

// encodedSession is a tls.ClientSessionCache of one session.
type encodedSession struct {
	mu            sync.Mutex
	server        string
	ticket, state []byte
}

func (s *encodedSession) Get(server string) (*tls.ClientSessionState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, err := tls.ParseSessionState(s.state)
	if err != nil || server != s.server {
		return nil, false
	}
	session, err := tls.NewResumptionState(s.ticket, state)
	return session, err == nil
}

func (s *encodedSession) Put(server string, session *tls.ClientSessionState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server, s.ticket, s.state = server, nil, nil
	if ticket, state, err := session.ResumptionState(); err == nil && state != nil {
		s.ticket = ticket
		s.state, _ = state.Bytes() // Without it, the next handshake is a full one.
	}
}
