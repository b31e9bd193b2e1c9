// Package chart finds, fetches, packs and pushes Helm charts. It speaks to HTTP
// and OCI repositories itself and keeps everything in memory, because Helm's
// own clients write to disk and ignore contexts.
package chart

import "strings"

// Source is a chart repository and the way into it.
type Source struct {
	// Name is what the platform calls the repository.
	Name string
	// URL is https://host/path for a repository with an index.yaml, or
	// oci://host/path for a registry in which each chart is host/path/name.
	URL string
	// PlainHTTP reaches an OCI registry without TLS.
	PlainHTTP bool
	// CA holds PEM certificates to trust beside the system's.
	CA string

	Username, Password string
}

// IsOCI reports whether the source is a registry.
func (s Source) IsOCI() bool { return strings.HasPrefix(s.URL, "oci://") }

// Ref names one chart in a repository.
type Ref struct {
	Source Source
	Name   string
	// Version is exact after Resolve. Before, it may be a range, or empty for
	// the newest.
	Version string
	// Digest pins the content as "sha256:...": the manifest's digest in a
	// registry, and the archive's in an HTTP repository.
	Digest string
	// ValuesFiles are paths inside the chart that are merged, in order, to
	// stand in for its values.yaml.
	ValuesFiles []string
}
