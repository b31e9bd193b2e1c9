package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"slipway.dev/slipway/internal/base/problem"
)

// artifact is a chart as a registry stores it. It has no timestamp, so the same archive always has the same digest.
type artifact struct {
	ref              Ref
	chart            *helmchart.Chart
	config, manifest []byte
}

func newArtifact(ctx context.Context, s Source, archive []byte) (*artifact, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	if !s.IsOCI() {
		return nil, problem.New("cannot push to %s; charts are pushed to an oci:// registry", s.URL)
	}
	c, err := Parse(ctx, archive)
	if err != nil {
		return nil, err
	}
	a := &artifact{chart: c, ref: Ref{Source: s, Name: c.Name(), Version: c.Metadata.Version}}
	a.config, err = json.Marshal(c.Metadata)
	if err != nil {
		return nil, err
	}
	a.manifest, err = json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    content.NewDescriptorFromBytes(configMediaType, a.config),
		Layers:    []ocispec.Descriptor{content.NewDescriptorFromBytes(layerMediaType, archive)},
	})
	a.ref.Digest = content.NewDescriptorFromBytes("", a.manifest).Digest.String()
	return a, err
}

// RefOf returns the Ref that Push would return for a version that is new to the registry, without contacting it.
func RefOf(ctx context.Context, s Source, archive []byte) (Ref, error) {
	a, err := newArtifact(ctx, s, archive)
	if err != nil {
		return Ref{}, err
	}
	return a.ref, nil
}

// Push stores a chart in a registry under its own name and version. If that version exists with the same files, Push returns
// its Ref. If it exists with other files, Push fails.
func Push(ctx context.Context, s Source, archive []byte) (Ref, error) {
	return push(ctx, s, archive, false)
}

// DryRunPush returns what Push would, and only reads from the registry.
func DryRunPush(ctx context.Context, s Source, archive []byte) (Ref, error) {
	return push(ctx, s, archive, true)
}

func push(ctx context.Context, s Source, archive []byte, dryRun bool) (Ref, error) {
	a, err := newArtifact(ctx, s, archive)
	if err != nil {
		return Ref{}, err
	}
	if err := a.push(ctx, archive, dryRun); err != nil {
		return Ref{}, fmt.Errorf("pushing chart %s: %w", a.ref, err)
	}
	return a.ref, nil
}

func (a *artifact) push(ctx context.Context, archive []byte, dryRun bool) error {
	c, err := newClient(a.ref.Source)
	if err != nil {
		return err
	}
	repo, err := c.repository(a.ref.Name)
	if err != nil {
		return err
	}
	tag := tagOf(a.ref.Version)
	existing, err := repo.Resolve(ctx, tag)
	switch {
	case err == nil:
		return a.acceptExisting(ctx, c, existing.Digest.String())
	case !errors.Is(err, errdef.ErrNotFound):
		return c.withHint(err)
	case dryRun:
		return nil
	}
	for mediaType, blob := range map[string][]byte{configMediaType: a.config, layerMediaType: archive} {
		if _, err := oras.PushBytes(ctx, repo, mediaType, blob); err != nil && !errors.Is(err, errdef.ErrAlreadyExists) {
			return c.withHint(err)
		}
	}
	_, err = oras.TagBytes(ctx, repo, ocispec.MediaTypeImageManifest, a.manifest, tag)
	return c.withHint(err)
}

// acceptExisting sets a.ref.Digest to that of the version in the registry, if that version has the same files. It does so even
// if `helm push` or another compressor packed them.
func (a *artifact) acceptExisting(ctx context.Context, c *client, existing string) error {
	if existing == a.ref.Digest {
		return nil
	}
	archive, err := c.pull(ctx, a.ref.Name, existing)
	if err != nil {
		return err
	}
	theirs, err := Parse(ctx, archive)
	if err != nil || !sameFiles(a.chart, theirs) {
		return problem.New("the registry already has this version with other content; raise the version in Chart.yaml")
	}
	a.ref.Digest = existing
	return nil
}

func sameFiles(a, b *helmchart.Chart) bool {
	// `helm package` rewrites Chart.yaml, so that is compared as data.
	contents := func(c *helmchart.Chart) []byte {
		files := map[string]any{"Chart.yaml": c.Metadata}
		for _, file := range c.Raw {
			if file.Name != "Chart.yaml" {
				files[file.Name] = file.Data
			}
		}
		encoded, _ := json.Marshal(files) // Bytes and metadata always marshal.
		return encoded
	}
	return bytes.Equal(contents(a), contents(b))
}

// Archives holds packed charts that are not pushed yet.
type Archives interface {
	// ChartArchive returns the .tgz of the chart with this name, or nil.
	ChartArchive(name string) []byte
}

// findUnpushed returns the chart among archives that Push would give ref's digest, or nil. archives may be nil.
func findUnpushed(ctx context.Context, archives Archives, ref Ref) *helmchart.Chart {
	if archives == nil {
		return nil
	}
	archive := archives.ChartArchive(ref.Name)
	if archive == nil {
		return nil
	}
	a, err := newArtifact(ctx, ref.Source, archive)
	if err != nil || a.ref.Digest != ref.Digest {
		return nil
	}
	return a.chart
}
