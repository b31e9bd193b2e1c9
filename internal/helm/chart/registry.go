package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	configMediaType = "application/vnd.cncf.helm.config.v1+json"
	layerMediaType  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// oldLayerMediaType is what Helm pushed before 3.7.
	oldLayerMediaType = "application/tar+gzip"
)

// tagOf spells a version as a tag, in which "+" is not allowed.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (c *client) repository(name string) (*remote.Repository, error) {
	repo, err := remote.NewRepository(strings.TrimPrefix(c.source.address(name), "oci://"))
	if err != nil {
		return nil, problem.New("%v", err)
	}
	if repo.Reference.Reference != "" {
		return nil, problem.New("the name has a tag or digest in it; give those as the version or the digest")
	}
	login := auth.StaticCredential(repo.Reference.Registry, auth.Credential{Username: c.source.Username, Password: c.source.Password})
	if c.source.DockerLogin && !c.hasLogin() {
		login = dockerLogin
	}
	repo.Client = &auth.Client{Client: c.http, Cache: c.tokens, Credential: login}
	repo.PlainHTTP = c.source.PlainHTTP
	return repo, nil
}

// dockerLogin is called only when a registry asks for a login.
func dockerLogin(ctx context.Context, host string) (auth.Credential, error) {
	store, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, fmt.Errorf("reading Docker's configuration: %w", err)
	}
	return credentials.Credential(store)(ctx, host)
}

func (c *client) resolveInRegistry(ctx context.Context, name string, wanted versionRange) (string, error) {
	repo, err := c.repository(name)
	if err != nil {
		return "", err
	}
	if wanted.exact() {
		// Some registries allow pulls but not listing. If the tag is absent, the list may still have v1.2.3 for 1.2.3.
		if found, err := repo.Resolve(ctx, tagOf(wanted.text)); !errors.Is(err, errdef.ErrNotFound) {
			return found.Digest.String(), c.withHint(err)
		}
	}
	tags, err := registry.Tags(ctx, repo)
	if err != nil {
		return "", c.withHint(err)
	}
	for i, tag := range tags {
		tags[i] = strings.ReplaceAll(tag, "_", "+")
	}
	version, err := wanted.pick(tags)
	if err != nil {
		return "", err
	}
	found, err := repo.Resolve(ctx, tagOf(version))
	return found.Digest.String(), c.withHint(err)
}

// pull returns the archive of the manifest that has this tag or digest. oras verifies each blob against its digest.
func (c *client) pull(ctx context.Context, name, reference string) ([]byte, error) {
	repo, err := c.repository(name)
	if err != nil {
		return nil, err
	}
	layer, err := c.chartLayer(ctx, repo, reference)
	if err != nil {
		return nil, err
	}
	if layer.Size > maxArchive {
		return nil, problem.New("the archive is larger than %d MiB", maxArchive>>20)
	}
	archive, err := content.FetchAll(ctx, repo, layer)
	return archive, c.withHint(err)
}

// chartLayer describes the archive of the manifest that has this tag or digest.
func (c *client) chartLayer(ctx context.Context, repo *remote.Repository, reference string) (layer ocispec.Descriptor, err error) {
	_, body, err := oras.FetchBytes(ctx, repo, reference, oras.DefaultFetchBytesOptions)
	if err != nil {
		return layer, c.withHint(err)
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(body, &manifest); err != nil {
		return layer, fmt.Errorf("reading manifest %s: %w", reference, err)
	}
	for _, layer := range manifest.Layers {
		if layer.MediaType == layerMediaType || layer.MediaType == oldLayerMediaType {
			return layer, nil
		}
	}
	return layer, problem.New("%s is not a Helm chart: it has no layer of type %s", reference, layerMediaType)
}
