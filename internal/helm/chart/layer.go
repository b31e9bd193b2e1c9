package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"slipway.dev/slipway/internal/base/problem"
)

func openRepository(s Source, name string) (*client, *remote.Repository, error) {
	if err := s.check(); err != nil {
		return nil, nil, err
	}
	if !s.IsOCI() {
		return nil, nil, problem.New("%s is not an oci:// address", s.URL)
	}
	c, err := newClient(s)
	if err != nil {
		return nil, nil, err
	}
	repo, err := c.repository(name)
	return c, repo, err
}

// PushLayer stores an artifact that is one gzipped tar and no chart, and returns the digest of its manifest.
func PushLayer(ctx context.Context, s Source, name, tag string, layer []byte) (string, error) {
	c, repo, err := openRepository(s, name)
	if err != nil {
		return "", err
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: content.NewDescriptorFromBytes(ocispec.MediaTypeImageConfig, []byte("{}")),
		Layers: []ocispec.Descriptor{content.NewDescriptorFromBytes(ocispec.MediaTypeImageLayerGzip, layer)},
	}
	for mediaType, blob := range map[string][]byte{ocispec.MediaTypeImageConfig: []byte("{}"), ocispec.MediaTypeImageLayerGzip: layer} {
		if _, err := oras.PushBytes(ctx, repo, mediaType, blob); err != nil && !errors.Is(err, errdef.ErrAlreadyExists) {
			return "", fmt.Errorf("pushing %s: %w", s.address(name), c.withHint(err))
		}
	}
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	pushed, err := oras.TagBytes(ctx, repo, ocispec.MediaTypeImageManifest, encoded, tag)
	return pushed.Digest.String(), c.withHint(err)
}

// PullLayer returns the one layer of the artifact whose manifest has a digest.
func PullLayer(ctx context.Context, s Source, name, manifestDigest string) ([]byte, error) {
	if _, err := digest.Parse(manifestDigest); err != nil {
		return nil, problem.New("digest %q must be sha256: and 64 hexadecimal digits", manifestDigest)
	}
	c, repo, err := openRepository(s, name)
	if err != nil {
		return nil, err
	}
	_, body, err := oras.FetchBytes(ctx, repo, manifestDigest, oras.DefaultFetchBytesOptions)
	if err != nil {
		return nil, fmt.Errorf("pulling %s: %w", s.address(name), c.withHint(err))
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(body, &manifest) != nil || len(manifest.Layers) != 1 || manifest.Layers[0].Size > maxArchive {
		return nil, problem.New("%s@%s must have one layer, of at most %d MiB", s.address(name), manifestDigest, maxArchive>>20)
	}
	layer, err := content.FetchAll(ctx, repo, manifest.Layers[0])
	return layer, c.withHint(err)
}
