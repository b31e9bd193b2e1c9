// Package site applies a record's site: it names images and charts as its mirror does, and gives programs its proxy.
package site

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/endpoint"
	"slipway.dev/slipway/pkg/object"
)

// Repository returns where a mirror has a repository, given as HOST/PATH. The host is part of the path, so that two registries'
// repositories of one name stay apart.
func Repository(mirror, repository string) string {
	if strings.HasPrefix(repository+"/", mirror+"/") {
		return repository
	}
	parts := []string{mirror}
	for part := range strings.SplitSeq(strings.ToLower(strings.ReplaceAll(repository, ":", "_")), "/") {
		// The path of an HTTP repository may have what a registry refuses.
		if !validPart.MatchString(part) {
			part = strings.Trim(notAlphanumeric.ReplaceAllString(part, "-"), "-")
		}
		parts = append(parts, part)
	}
	return path.Join(parts...)
}

var (
	validPart       = regexp.MustCompile(`^[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*$`)
	notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)
)

// Image returns an image's name at a site, which may be nil. Its tag and its digest stay as they are.
func Image(s *v1.Site, image string) string {
	named, err := reference.ParseNormalizedNamed(image)
	if s == nil || s.Mirror == "" || err != nil {
		return image
	}
	return Repository(s.Mirror, named.Name()) + strings.TrimPrefix(named.String(), named.Name())
}

// ProxyEnv returns the environment of a container that uses a site's proxy. The site may be nil.
func ProxyEnv(s *v1.Site) []corev1.EnvVar {
	if s == nil || s.Proxy == "" {
		return nil
	}
	// The kubelet fills in the API server's address. Flux names its own Service with a final dot.
	direct := slices.Concat([]string{"$(KUBERNETES_SERVICE_HOST)", ".svc", ".cluster.local", ".cluster.local."}, s.NoProxy)
	return []corev1.EnvVar{{Name: "HTTPS_PROXY", Value: s.Proxy}, {Name: "HTTP_PROXY", Value: s.Proxy}, {Name: "NO_PROXY", Value: strings.Join(direct, ",")}}
}

// Validate returns the problems in a site, which may be nil, that its CRD cannot find.
func Validate(s *v1.Site) error {
	if s == nil {
		return nil
	}
	var problems []error
	if named, err := reference.ParseNormalizedNamed(s.Mirror + "/image"); s.Mirror != "" && (err != nil || named.Name() != s.Mirror+"/image") {
		problems = append(problems, problem.Field("spec.site.mirror", "%q must be a host with a dot or a port, and perhaps a path, "+
			"such as registry.site.example/mirror", s.Mirror))
	}
	if s.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(s.CA)) {
		problems = append(problems, problem.Field("spec.site.ca", "holds no PEM certificate"))
	}
	if strings.Contains(s.CA, "PRIVATE KEY") {
		problems = append(problems, problem.Field("spec.site.ca", "holds a private key, which every reader of the record would get; keep only the certificates"))
	}
	return errors.Join(problems...)
}

// Check is Validate, and also refuses a mirror or a proxy that a namespace may not use. Whoever runs one chooses what the cluster
// runs, and sees the logins that are sent there.
func Check(ctx context.Context, admin *object.Client, namespace string, s *v1.Site) error {
	if err := Validate(s); err != nil || s == nil {
		return err
	}
	check := func(field, address string) error {
		parsed, err := url.Parse(address)
		if err == nil {
			err = endpoint.CheckAllowed(ctx, admin, namespace, parsed)
		}
		if problem.Is(err) || parsed == nil {
			return problem.Field(field, "%v", err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		return nil
	}
	var problems []error
	if scheme := map[bool]string{false: "https://", true: "http://"}[s.PlainHTTP]; s.Mirror != "" {
		problems = append(problems, check("spec.site.mirror", scheme+s.Mirror))
	}
	if s.Proxy != "" {
		problems = append(problems, check("spec.site.proxy", s.Proxy))
	}
	return errors.Join(problems...)
}
