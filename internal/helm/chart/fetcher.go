package chart

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"slipway.dev/slipway/internal/base/memo"
	"slipway.dev/slipway/internal/base/problem"
)

// versionTTL is how long an index, and the digest that a version resolved to, are cached.
const versionTTL = 30 * time.Second

// Fetcher fetches and parses each chart once. It is safe for concurrent use.
type Fetcher struct {
	charts   *memo.Cache[string, *helmchart.Chart] // The key has the digest, so an entry is never stale.
	versions *memo.Cache[string, string]           // It maps a version or a range to a digest.
	indexes  *memo.Cache[string, *index]
	clients  *memo.Cache[string, *client]
	// documents has parsed documents of manifests, by the digest of their text.
	documents *memo.Cache[[sha256.Size]byte, map[string]any]
	unpushed  Archives
}

// NewFetcher returns a Fetcher that keeps about 128 MiB of charts, and 32 MiB of parsed manifests.
func NewFetcher() *Fetcher {
	return &Fetcher{
		charts:    &memo.Cache[string, *helmchart.Chart]{Limit: 128 << 20},
		versions:  &memo.Cache[string, string]{Limit: 4096, TTL: versionTTL},
		indexes:   &memo.Cache[string, *index]{Limit: 200_000, TTL: versionTTL},
		clients:   &memo.Cache[string, *client]{Limit: 64},
		documents: &memo.Cache[[sha256.Size]byte, map[string]any]{Limit: 32 << 20},
	}
}

// WithUnpushed returns a Fetcher that shares f's caches, and also loads the given charts under the digests that Push would
// give them. Those charts are never cached, so f still fails for a chart that its registry lacks.
func (f *Fetcher) WithUnpushed(charts Archives) *Fetcher {
	with := *f
	with.unpushed = charts
	return &with
}

// Resolve returns ref with an exact version and a digest. It checks that the chart loads.
func (f *Fetcher) Resolve(ctx context.Context, ref Ref) (Ref, error) {
	resolved, shared, err := f.find(ctx, ref)
	if err == nil {
		_, err = MergeValuesFiles(shared, ref.ValuesFiles)
	}
	if err != nil {
		return Ref{}, fmt.Errorf("chart %s: %w", ref, err)
	}
	return resolved, nil
}

// Load returns a chart with its ValuesFiles applied. The caller may modify it, except for the bytes of its files.
func (f *Fetcher) Load(ctx context.Context, ref Ref) (*helmchart.Chart, error) {
	_, shared, err := f.find(ctx, ref)
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", ref, err)
	}
	c := clone(shared)
	if len(ref.ValuesFiles) > 0 {
		c.Values, err = MergeValuesFiles(shared, ref.ValuesFiles)
		if err != nil {
			return nil, fmt.Errorf("chart %s: %w", ref, err)
		}
	}
	return c, nil
}

// find returns ref with an exact version and a digest, and the chart, which the caller must not modify.
func (f *Fetcher) find(ctx context.Context, ref Ref) (Ref, *helmchart.Chart, error) {
	if err := ref.Source.check(); err != nil {
		return ref, nil, err
	}
	if ref.Name == "" {
		return ref, nil, problem.New("the chart has no name")
	}
	wanted, err := parseRange(ref.Version)
	if err != nil {
		return ref, nil, err
	}
	if ref.Digest == "" {
		ref.Digest, err = f.versions.Get(ctx, ref.Source.key(ref.Name, ref.Version), func() (string, int, error) {
			found, err := f.resolveDigest(ctx, ref, wanted)
			return found, 1, err
		})
		if err != nil {
			return ref, nil, err
		}
	} else if d, err := digest.Parse(ref.Digest); err != nil || d.Algorithm() != digest.SHA256 {
		return ref, nil, problem.New("digest %q must be sha256: and 64 hexadecimal digits", ref.Digest)
	}
	c := findUnpushed(ctx, f.unpushed, ref)
	if c == nil {
		c, err = f.cached(ctx, ref, func() ([]byte, error) { return f.download(ctx, ref, wanted) })
		if err != nil {
			return ref, nil, err
		}
	}
	if ref.Version != "" && !wanted.allows(c.Metadata.Version) {
		return ref, nil, problem.New("%s holds version %s; correct the version or the digest", ref.Digest, c.Metadata.Version)
	}
	ref.Version = c.Metadata.Version
	return ref, c, nil
}

// cached returns the chart that has ref's digest. If that is not in the cache, it parses the archive that read returns.
func (f *Fetcher) cached(ctx context.Context, ref Ref, read func() ([]byte, error)) (*helmchart.Chart, error) {
	return f.charts.Get(ctx, ref.Source.key(ref.Name, ref.Digest), func() (*helmchart.Chart, int, error) {
		archive, err := read()
		if err != nil {
			return nil, 0, err
		}
		c, err := Parse(ctx, archive)
		if err != nil {
			return nil, 0, err
		}
		return c, size(c), nil
	})
}

// resolveDigest returns the digest of the newest wanted version.
func (f *Fetcher) resolveDigest(ctx context.Context, ref Ref, wanted versionRange) (string, error) {
	c, err := f.client(ctx, ref.Source)
	if err != nil {
		return "", err
	}
	if ref.Source.digestsManifests() {
		return c.resolveInRegistry(ctx, ref.Name, wanted)
	}
	// An index's digests are optional and may be wrong, so the digest is computed from the archive.
	archive, err := f.downloadVersion(ctx, c, ref, wanted)
	if err != nil {
		return "", err
	}
	ref.Digest = digest.FromBytes(archive).String()
	_, err = f.cached(ctx, ref, func() ([]byte, error) { return archive, nil })
	return ref.Digest, err
}

// download returns the archive that has ref's digest.
func (f *Fetcher) download(ctx context.Context, ref Ref, wanted versionRange) ([]byte, error) {
	c, err := f.client(ctx, ref.Source)
	if err != nil {
		return nil, err
	}
	if ref.Source.digestsManifests() {
		return c.pull(ctx, ref.Name, ref.Digest)
	}
	archive, err := f.downloadVersion(ctx, c, ref, wanted)
	if err != nil {
		return nil, err
	}
	if got := digest.FromBytes(archive).String(); got != ref.Digest {
		return nil, moved(ref, got)
	}
	return archive, nil
}

// downloadVersion returns the archive of the newest wanted version, from an HTTP repository or its mirror.
func (f *Fetcher) downloadVersion(ctx context.Context, c *client, ref Ref, wanted versionRange) ([]byte, error) {
	if !ref.Source.Repacked {
		return f.downloadFromIndex(ctx, c, ref, wanted)
	}
	manifest, err := c.resolveInRegistry(ctx, ref.Name, wanted)
	if err != nil {
		return nil, err
	}
	return c.pull(ctx, ref.Name, manifest)
}

// moved returns the error for a version whose digest in the repository is no longer the locked one.
func moved(locked Ref, now string) error {
	return problem.New("the repository now serves %s under this version, not the locked %s; "+
		"restore it, or publish a new version of the platform", now, locked.Digest)
}

func (f *Fetcher) client(ctx context.Context, s Source) (*client, error) {
	return f.clients.Get(ctx, s.key(), func() (*client, int, error) {
		c, err := newClient(s)
		return c, 1, err
	})
}

func size(c *helmchart.Chart) int {
	total := 4096
	for _, file := range c.Raw {
		total += len(file.Data)
	}
	for _, sub := range c.Dependencies() {
		total += size(sub)
	}
	return total
}

// CheckServed returns an error unless the repository serves the locked digest under the chart's exact version, which is what
// Flux asks for.
func (f *Fetcher) CheckServed(ctx context.Context, locked Ref) error {
	if !locked.Source.digestsManifests() {
		byVersion := locked
		byVersion.Digest = ""
		now, _, err := f.find(ctx, byVersion)
		if err == nil && now.Digest != locked.Digest {
			return moved(locked, now.Digest)
		}
		return err
	}
	c, repo, err := f.repositoryOf(ctx, locked)
	if err != nil {
		return err
	}
	now, err := repo.Resolve(ctx, tagOf(locked.Version))
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return problem.New("the registry has no tag %s, which Flux would ask for; "+
			"tag the chart with the version in its Chart.yaml, or use Direct delivery", tagOf(locked.Version))
	case err == nil && now.Digest.String() != locked.Digest:
		return moved(locked, now.Digest.String())
	}
	return c.withHint(err)
}

// CheckFetched returns an error unless fetched, the digest of the archive that Flux has fetched, is that of the locked chart.
func (f *Fetcher) CheckFetched(ctx context.Context, locked Ref, fetched string) error {
	if len(locked.ValuesFiles) > 0 { // Flux has repacked the chart, so only the repository's copy can be compared.
		return f.CheckServed(ctx, locked)
	}
	archive := locked.Digest
	if locked.Source.digestsManifests() {
		c, repo, err := f.repositoryOf(ctx, locked)
		if err != nil {
			return err
		}
		layer, err := c.chartLayer(ctx, repo, locked.Digest)
		if err != nil {
			return err
		}
		archive = layer.Digest.String()
	}
	if archive != fetched {
		return moved(locked, fetched)
	}
	return nil
}

func (f *Fetcher) repositoryOf(ctx context.Context, ref Ref) (*client, *remote.Repository, error) {
	c, err := f.client(ctx, ref.Source)
	if err != nil {
		return nil, nil, err
	}
	repo, err := c.repository(ref.Name)
	return c, repo, err
}
