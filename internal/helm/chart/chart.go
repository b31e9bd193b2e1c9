// Package chart fetches, renders, packs and pushes Helm charts. Read fetcher.go and render.go first.
//
// It has its own clients for HTTP and OCI repositories, and keeps everything in memory, because Helm's clients write to
// disk and ignore contexts. Charts are untrusted, so they are rendered in a subprocess of package bounded.
package chart

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/opencontainers/go-digest"

	"slipway.dev/slipway/internal/base/problem"
)

// Source is a chart repository and its credentials.
type Source struct {
	// Name is what the platform calls the repository.
	Name string
	// URL is https://host/path for a repository with an index.yaml, or oci://host/path for a registry in which each chart is
	// host/path/name.
	URL string
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool
	// CA holds PEM certificates to trust beside the system's.
	CA string

	// Repacked says that the registry mirrors an HTTP repository, so that a Ref's digest is still that of the archive.
	Repacked bool

	Username, Password string
	// Cert and Key are a client certificate as PEM.
	Cert, Key string
	// DockerLogin takes a registry's login from the user's Docker configuration and its helpers, if the source has none.
	DockerLogin bool
}

// Location returns the source's URL as HOST/PATH.
func (s Source) Location() string {
	_, location, _ := strings.Cut(s.URL, "://")
	return strings.TrimSuffix(location, "/")
}

// digestsManifests reports whether a Ref's digest is that of a manifest, and not of an archive.
func (s Source) digestsManifests() bool { return s.IsOCI() && !s.Repacked }

// IsOCI reports whether the source is a registry.
func (s Source) IsOCI() bool { return strings.HasPrefix(s.URL, "oci://") }

// Ref names one chart in a repository.
type Ref struct {
	Source Source
	Name   string
	// Version is exact after Resolve. Before that it may be a range, or empty for the newest.
	Version string
	// Digest pins the content as "sha256:...". It is the manifest's digest in a registry, and the archive's in an HTTP repository.
	Digest string
	// ValuesFiles are paths inside the chart that are merged, in order, to replace its values.yaml.
	ValuesFiles []string
}

// String gives the chart's address, with no password.
func (r Ref) String() string {
	return strings.TrimSpace(r.Source.address(r.Name) + " " + r.Version)
}

func (s Source) address(name string) string {
	base := s.URL
	if u, err := url.Parse(base); err == nil {
		base = u.Redacted()
	}
	return strings.TrimSuffix(base, "/") + "/" + name
}

func (s Source) check() error {
	u, err := url.Parse(s.URL)
	switch {
	case err != nil:
		return problem.New("chart source %q: its URL cannot be read: %v", s.Name, errors.Unwrap(err))
	case u.User != nil:
		return problem.New("chart source %s: move the login out of the URL and into a Secret", u.Redacted())
	case u.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, u.Scheme):
		return problem.New("chart source %q: the URL must start with https://, http:// or oci:// and a host", s.URL)
	}
	return nil
}

// key returns a cache key. It includes the credentials, so that a chart which one record may read is never served from the
// cache to another.
func (s Source) key(parts ...string) string {
	s.Name = ""
	return digest.FromString(fmt.Sprintf("%#v %q", s, parts)).Encoded()
}

// versionRange is a requested version: exact, a range, or empty for the newest that is not a pre-release.
type versionRange struct {
	text        string
	constraints *semver.Constraints
}

func parseRange(text string) (versionRange, error) {
	constraints, err := semver.NewConstraint(cmp.Or(text, "*"))
	if err != nil {
		return versionRange{}, problem.New("%q is neither a version such as 1.2.3 nor a range such as >=1.2 <2", text)
	}
	return versionRange{text: text, constraints: constraints}, nil
}

func (r versionRange) exact() bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(r.text, "v"))
	return err == nil
}

func (r versionRange) allows(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && r.constraints.Check(v)
}

// pick returns the version whose text equals the request, or else the newest one that the range allows.
func (r versionRange) pick(versions []string) (string, error) {
	if r.text != "" && slices.Contains(versions, r.text) {
		return r.text, nil
	}
	var known []*semver.Version
	for _, version := range versions {
		if v, err := semver.NewVersion(version); err == nil {
			known = append(known, v)
		}
	}
	slices.SortStableFunc(known, func(a, b *semver.Version) int { return b.Compare(a) })
	var newest []string
	for _, v := range known {
		if r.constraints.Check(v) {
			return v.Original(), nil
		}
		if len(newest) < 5 {
			newest = append(newest, v.Original())
		}
	}
	listed := cmp.Or(strings.Join(newest, ", "), "none")
	return "", &notFoundError{"no version matches " + cmp.Or(r.text, "*") + "; the newest are: " + listed}
}

// notFoundError says that a repository lacks a chart or a version. It is not marked as bad input, because the chart may
// still be pushed or mirrored.
type notFoundError struct{ text string }

func (e *notFoundError) Error() string { return e.text }
