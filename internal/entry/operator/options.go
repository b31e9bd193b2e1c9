package operator

import (
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/kube/tunnel"
)

// Options configure an operator. Start from DefaultOptions.
type Options struct {
	// Shard is the value of the shard label on the records and rollouts to serve. Empty serves those without the label.
	Shard string
	// DriftInterval and ProbeInterval are the longest times between two drift repairs, and two probes, of a cluster.
	DriftInterval, ProbeInterval time.Duration
	// Concurrency is how many clusters may begin a reconcile at once.
	Concurrency int
	// LeaseDuration is how long the share and the clusters' Leases of a replica that has died outlast it.
	LeaseDuration time.Duration
	// MemoryLimit is the most that the operator and its subprocesses should use, in bytes.
	MemoryLimit int64

	// An empty address serves nothing.
	MetricsAddress, HealthAddress, ProfileAddress string
	// MetricsAuth serves metrics over TLS, to callers whom the admin cluster allows to get /metrics. The certificate
	// is tls.crt and tls.key in MetricsCertDir, or else self-signed.
	MetricsAuth    bool
	MetricsCertDir string

	// GatewayAddress is where to serve agents, if Gateway has a URL. Other operators must be able to reach it.
	GatewayAddress string
	Gateway        tunnel.Settings

	Logger *slog.Logger
}

// DefaultOptions returns the settings that suit most fleets.
func DefaultOptions() Options {
	return Options{
		DriftInterval: 15 * time.Minute,
		ProbeInterval: 50 * time.Second, // With the probe's own 10 s, an outage shows within a minute.
		Concurrency:   16,
		MemoryLimit:   1536 << 20,
		LeaseDuration: lease.DefaultDuration,
		Gateway:       tunnel.Settings{CA: tunnel.OwnCA},
		Logger:        slog.New(slog.DiscardHandler),
	}
}

// Validate returns a problem for each invalid setting, under the name of its flag.
func (o Options) Validate() error {
	var problems []error
	refuse := func(bad bool, flag, format string, a ...any) {
		if bad {
			problems = append(problems, problem.Field(flag, format, a...))
		}
	}
	refuse(o.Shard != "" && len(validation.IsDNS1123Label(o.Shard)) > 0,
		"--shard", "%q must be at most 63 lower-case letters, digits and hyphens", o.Shard)
	refuse(o.DriftInterval < time.Second, "--drift-interval", "must be at least 1s")
	refuse(o.ProbeInterval < time.Second, "--probe-interval", "must be at least 1s")
	refuse(o.LeaseDuration < time.Second, "--lease-duration", "must be at least 1s")
	refuse(o.Concurrency < 1, "--concurrency", "must be at least 1")
	refuse(o.MemoryLimit < 64<<20, "--memory-limit", "must be at least 64Mi")
	refuse(o.MetricsAuth && o.MetricsAddress == "", "--metrics-auth", "needs --metrics-address")
	refuse(o.MetricsCertDir != "" && !o.MetricsAuth, "--metrics-cert-dir", "needs --metrics-auth")
	if o.Gateway.URL+o.GatewayAddress != "" {
		public, urlErr := url.Parse(o.Gateway.URL)
		refuse(urlErr != nil || public.Host == "" || o.Gateway.URL != "https://"+public.Host, "--gateway-url", "must be https://HOST or https://HOST:PORT")
		host, _, _ := net.SplitHostPort(o.GatewayAddress)
		refuse(net.ParseIP(host) == nil || net.ParseIP(host).IsUnspecified(), "--gateway-address",
			"must be the IP address at which other operators reach this one, and a port, such as 10.0.0.5:8443")
		refuse(o.Gateway.CA != "" && o.Gateway.CA != tunnel.OwnCA && !x509.NewCertPool().AppendCertsFromPEM([]byte(o.Gateway.CA)),
			"--gateway-ca", "must be own, or PEM certificates, or empty for the system's")
	}
	return errors.Join(problems...)
}
