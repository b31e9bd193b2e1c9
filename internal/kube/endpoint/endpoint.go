// Package endpoint gives checks and notifications their HTTP clients. Slipway makes these requests from its own place in the
// network, so an object outside slipway-system may reach only the addresses that an administrator has allowed.
package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/transport"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	timeout = 10 * time.Second
	maxBody = 1 << 20
)

// Endpoint is an address that its user may reach.
type Endpoint struct {
	// URL may be a secret, as that of a Slack webhook is.
	URL *url.URL
	// Client has the Secret's login and certificate authority.
	Client *http.Client
	// SigningKey is the Secret's key of that name.
	SigningKey string
}

// FromURL returns an address for an object in a namespace.
func FromURL(ctx context.Context, admin *object.Client, namespace, address string) (*Endpoint, error) {
	return open(ctx, admin, namespace, map[string][]byte{"url": []byte(address)})
}

// FromSecret returns the address in a Secret. The Secret's type is its owner's consent, so whoever names it need not be
// able to read it, and its login goes only to the address beside it.
func FromSecret(ctx context.Context, admin *object.Client, namespace, name string) (*Endpoint, error) {
	var secret corev1.Secret
	err := admin.GetInto(ctx, object.NewRef(gvr.Secret, namespace, name), &secret)
	if object.IgnoreAbsent(err) != nil {
		return nil, err
	}
	if secret.Type != v1.EndpointSecretType {
		return nil, problem.New(`namespace %s has no Secret %s of type %s; make it with `+
			`"kubectl create secret generic %[2]s -n %[1]s --type %[3]s --from-literal url=URL"`, namespace, name, v1.EndpointSecretType)
	}
	opened, err := open(ctx, admin, namespace, secret.Data)
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s: %w", namespace, name, err)
	}
	return opened, nil
}

func open(ctx context.Context, admin *object.Client, namespace string, data map[string][]byte) (*Endpoint, error) {
	text := func(key string) string { return strings.TrimSpace(string(data[key])) } // A file ends with a line break.
	address, err := Parse(text("url"))
	if err != nil {
		return nil, err
	}
	if err := CheckAllowed(ctx, admin, namespace, address); err != nil {
		return nil, err
	}
	roundTripper, err := transport.New(&transport.Config{
		UserAgent: "slipway", TLS: transport.TLSConfig{CAData: data["ca.crt"]},
		BearerToken: text("token"), Username: text("username"), Password: text("password"),
	})
	if err != nil {
		return nil, problem.New("its ca.crt or its login cannot be used: %v", err)
	}
	return &Endpoint{URL: address, Client: NewClient(roundTripper), SigningKey: text("signingKey")}, nil
}

// Parse reads an address. Its error does not quote it.
func Parse(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" || Climbs(address) {
		return nil, problem.New(`url must begin with https:// or http:// and a host, and have no ".." in its path`)
	}
	return address, nil
}

// Climbs reports whether a server could resolve a URL's path to one outside a prefix that it begins with.
func Climbs(address *url.URL) bool {
	segments := strings.FieldsFunc(address.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' })
	return slices.Contains(segments, "..")
}

// NewClient returns a client that follows no redirect, waits at most 10 s, and reads at most 1 MiB.
func NewClient(roundTripper http.RoundTripper) *http.Client {
	return &http.Client{
		Transport: limited{roundTripper}, Timeout: timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type limited struct{ http.RoundTripper }

func (l limited) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxBody)
	}
	return response, err
}

// WithoutURL returns a client's error without the address that it quotes.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
