package chart

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"oras.land/oras-go/v2/registry/remote/retry"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	maxArchive = 32 << 20
	maxIndex   = 128 << 20
)

// client holds the connections and tokens for one source.
type client struct {
	source    Source
	http      *http.Client
	transport *http.Transport
	tokens    auth.Cache
}

func newClient(s Source) (*client, error) {
	transport := &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		ForceAttemptHTTP2:     true,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 30 * time.Second,
		MaxIdleConnsPerHost:   8,
		IdleConnTimeout:       10 * time.Second,
		TLSClientConfig:       &tls.Config{MinVersion: tls.VersionTLS12},
	}
	if s.CA != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(s.CA)) {
			return nil, problem.New("the source's CA holds no PEM certificate")
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	if s.Cert+s.Key != "" {
		certificate, err := tls.X509KeyPair([]byte(s.Cert), []byte(s.Key))
		if err != nil {
			return nil, problem.New("the source's client certificate and key cannot be used: %v", err)
		}
		transport.TLSClientConfig.Certificates = []tls.Certificate{certificate}
	}
	retrying := &retry.Transport{Base: transport, Policy: func() retry.Policy { return retryPolicy{} }}
	return &client{source: s, transport: transport, tokens: auth.NewCache(), http: &http.Client{Transport: retrying, Timeout: 5 * time.Minute}}, nil
}

// get reads a URL. Set withLogin only for the source's own host, since an index may point anywhere.
func (c *client) get(ctx context.Context, address string, withLogin bool, limit int64) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if withLogin && c.hasLogin() {
		req.SetBasicAuth(c.source.Username, c.source.Password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, c.withHint(err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s%s", req.URL.Redacted(), resp.Status, c.loginHint(resp.StatusCode))
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, limit+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", req.URL.Redacted(), err)
	}
	if int64(len(body)) > limit {
		return nil, problem.New("%s is larger than %d MiB", req.URL.Redacted(), limit>>20)
	}
	return body, nil
}

func (c *client) hasLogin() bool { return c.source.Username != "" || c.source.Password != "" }

func (c *client) loginHint(status int) string {
	switch {
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return ""
	case c.hasLogin():
		return "; the login was refused: check the source's username and password"
	default:
		return "; it needs a login: give the source credentials"
	}
}

// withHint adds the usual fix to an error that has one.
func (c *client) withHint(err error) error {
	var response *errcode.ErrorResponse
	var authority x509.UnknownAuthorityError
	switch {
	case errors.As(err, &response):
		return fmt.Errorf("%w%s", err, c.loginHint(response.StatusCode))
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return fmt.Errorf("%w%s", err, c.loginHint(http.StatusUnauthorized))
	case errors.As(err, &authority):
		return fmt.Errorf("%w; give the source its CA", err)
	case errors.Is(err, http.ErrSchemeMismatch) && c.source.IsOCI():
		return fmt.Errorf("%w; set plainHTTP on the source if the registry has no TLS", err)
	}
	return err
}
