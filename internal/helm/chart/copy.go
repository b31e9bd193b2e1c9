package chart

import (
	"context"
	"fmt"
	"time"

	"oras.land/oras-go/v2/registry/remote"
)

// Repository is one in a registry, opened for copying things of any size.
type Repository struct {
	*remote.Repository
	client *client
}

// OpenRepository contacts nothing.
func OpenRepository(s Source, name string) (Repository, error) {
	c, repo, err := openRepository(s, name)
	if err != nil {
		return Repository{}, err
	}
	// A layer may take hours to send, and a registry minutes to store it.
	c.http.Timeout, c.transport.ResponseHeaderTimeout = 0, 10*time.Minute
	// Not every registry lets a client delete the list of a manifest's signatures that a new one has replaced.
	repo.SkipReferrersGC = true
	return Repository{repo, c}, nil
}

// Explain adds the usual fix to one of the repository's errors.
func (r Repository) Explain(err error) error { return r.client.withHint(err) }

// Tag returns the tag under which a registry has the chart's exact version.
func (r Ref) Tag() string { return tagOf(r.Version) }

// Repack returns a locked chart of an HTTP repository as a registry would store it: its manifest, and the blobs that this names.
func (f *Fetcher) Repack(ctx context.Context, locked Ref) (manifest []byte, blobs [][]byte, _ error) {
	wanted, err := parseRange(locked.Version)
	if err != nil {
		return nil, nil, err
	}
	archive, err := f.download(ctx, locked, wanted)
	if err != nil {
		return nil, nil, fmt.Errorf("chart %s: %w", locked, err)
	}
	a, err := newArtifact(ctx, Source{URL: "oci://" + locked.Source.Location()}, archive)
	if err != nil {
		return nil, nil, fmt.Errorf("chart %s: %w", locked, err)
	}
	return a.manifest, [][]byte{a.config, archive}, nil
}
