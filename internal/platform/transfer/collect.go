package transfer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/content"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/signature"
	"slipway.dev/slipway/internal/platform"
)

const (
	// concurrency is how many repositories are asked at once.
	concurrency = 4
	maxManifest = 4 << 20
)

// graph is one image or chart, with all that is attached to it.
type graph struct {
	// repository is HOST/PATH.
	repository string
	remote     chart.Repository
	// roots are the manifests for the archive's index, of which the first is the image's or the chart's own.
	roots []ocispec.Descriptor
	// files are all manifests and blobs. layers are those of them that a site may have already: it needs the others to check the archive.
	files  map[digest.Digest]file
	layers map[digest.Digest]bool
	// note says why the image has more architectures than were asked for.
	note string
}

func newGraph(repository string) *graph {
	return &graph{repository: repository, files: map[digest.Digest]file{}, layers: map[digest.Digest]bool{}}
}

func (g *graph) addRoot(root ocispec.Descriptor, tag string) {
	name := strings.TrimSuffix(g.repository+":"+tag, ":")
	g.roots = append(g.roots, ocispec.Descriptor{
		MediaType: root.MediaType, Digest: root.Digest, Size: root.Size, Annotations: map[string]string{ocispec.AnnotationRefName: name},
	})
}

func (g *graph) addBytes(mediaType string, data []byte) ocispec.Descriptor {
	added := content.NewDescriptorFromBytes(mediaType, data)
	g.files[added.Digest] = inMemory(blobName(added.Digest), data)
	return added
}

// Fetch returns a manifest, and keeps it among the files.
func (g *graph) Fetch(ctx context.Context, wanted ocispec.Descriptor) (io.ReadCloser, error) {
	if known, found := g.files[wanted.Digest]; found {
		return known.open(ctx)
	}
	if wanted.Size > maxManifest {
		return nil, problem.New("manifest %s is larger than %d MiB", wanted.Digest, maxManifest>>20)
	}
	data, err := content.FetchAll(ctx, g.remote, wanted)
	if err == nil {
		g.files[wanted.Digest] = inMemory(blobName(wanted.Digest), data)
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

func isIndex(d ocispec.Descriptor) bool {
	return d.MediaType == ocispec.MediaTypeImageIndex || d.MediaType == "application/vnd.docker.distribution.manifest.list.v2+json"
}

func isManifest(d ocispec.Descriptor) bool {
	return isIndex(d) || d.MediaType == ocispec.MediaTypeImageManifest || d.MediaType == "application/vnd.docker.distribution.manifest.v2+json"
}

// walk adds a manifest and all below it. Unless the manifest is itself attached to another, it adds what is attached to each.
func (g *graph) walk(ctx context.Context, node ocispec.Descriptor, attached bool, seen map[digest.Digest]bool) error {
	if err := node.Digest.Validate(); err != nil || node.Size < 0 {
		return problem.New("a manifest names %q, with %d bytes, which cannot be", node.Digest, node.Size)
	}
	if seen[node.Digest] {
		return nil
	}
	seen[node.Digest] = true
	if !isManifest(node) {
		// A layer that may not be distributed, as Windows' base once had, stays at its URL.
		if !strings.Contains(node.MediaType, ".foreign.") && !strings.Contains(node.MediaType, ".nondistributable.") {
			g.files[node.Digest] = file{blobName(node.Digest), node, func(ctx context.Context) (io.ReadCloser, error) { return g.remote.Fetch(ctx, node) }}
			g.layers[node.Digest] = !attached
		}
		return nil
	}
	below, err := content.Successors(ctx, g, node)
	for i := 0; err == nil && i < len(below); i++ {
		err = g.walk(ctx, below[i], attached, seen)
	}
	if err != nil || attached {
		return err
	}
	found, err := signature.Find(ctx, g.remote.Repository, node)
	for i := 0; err == nil && i < len(found); i++ {
		g.addRoot(found[i].Descriptor, found[i].Tag)
		err = g.walk(ctx, found[i].Descriptor, true, seen)
	}
	return err
}

func chartGraph(ctx context.Context, charts *chart.Fetcher, locked chart.Ref) (g *graph, err error) {
	g = newGraph(locked.Source.Location() + "/" + locked.Name)
	if !locked.Source.IsOCI() {
		manifest, blobs, err := charts.Repack(ctx, locked)
		for _, blob := range blobs {
			g.layers[g.addBytes("", blob).Digest] = true
		}
		g.addRoot(g.addBytes(ocispec.MediaTypeImageManifest, manifest), locked.Tag())
		return g, err
	}
	if g.remote, err = chart.OpenRepository(locked.Source, locked.Name); err != nil {
		return nil, err
	}
	root, err := g.remote.Resolve(ctx, locked.Digest)
	if g.addRoot(root, locked.Tag()); err == nil {
		err = g.walk(ctx, root, false, map[digest.Digest]bool{})
	}
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", locked, g.remote.Explain(err))
	}
	return g, nil
}

// imageName is an image's full name, in its parts. tag or digest may be empty.
type imageName struct{ repository, tag, digest string }

// resolveImage returns the manifest or index that an image's name stands for now.
func resolveImage(ctx context.Context, image string, o platform.PublishOptions) (imageName, chart.Repository, ocispec.Descriptor, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return imageName{}, chart.Repository{}, ocispec.Descriptor{}, err
	}
	name, wanted := imageName{repository: named.Name()}, ""
	if tagged, ok := named.(reference.Tagged); ok {
		name.tag, wanted = tagged.Tag(), tagged.Tag()
	}
	if pinned, ok := named.(reference.Digested); ok {
		name.digest, wanted = pinned.Digest().String(), pinned.Digest().String()
	}
	repo, err := chart.OpenRepository(o.ImageRegistry(reference.Domain(named)), reference.Path(named))
	if err != nil {
		return name, repo, ocispec.Descriptor{}, err
	}
	root, err := repo.Resolve(ctx, wanted)
	return name, repo, root, repo.Explain(err)
}

// Digests returns the digest that each image has in its registry now. It has those that it could find beside any error.
func Digests(ctx context.Context, images []string, o platform.PublishOptions) (map[string]string, error) {
	var mu sync.Mutex
	digests := map[string]string{}
	return digests, forEach(len(images), func(i int) error {
		_, _, root, err := resolveImage(ctx, images[i], o)
		if err != nil {
			return fmt.Errorf("image %s: %w", images[i], err)
		}
		mu.Lock()
		defer mu.Unlock()
		digests[images[i]] = root.Digest.String()
		return nil
	})
}

func imageGraph(ctx context.Context, image string, o Options) (*graph, error) {
	name, repo, root, err := resolveImage(ctx, image, o.PublishOptions)
	if err != nil {
		return nil, err
	}
	g := newGraph(name.repository)
	g.remote = repo
	if len(o.Architectures) > 0 && isIndex(root) {
		if root, err = g.narrow(ctx, root, name, o.Architectures); err != nil {
			return nil, err
		}
	}
	g.addRoot(root, name.tag)
	return g, repo.Explain(g.walk(ctx, root, false, map[digest.Digest]bool{}))
}

// narrow returns an index with only some architectures. That has another digest, and a registry takes no index without all of
// its images. So it returns the index as it is if something depends on its digest.
func (g *graph) narrow(ctx context.Context, root ocispec.Descriptor, name imageName, architectures []string) (ocispec.Descriptor, error) {
	var index ocispec.Index
	text, err := content.FetchAll(ctx, g, root)
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	attached, findErr := signature.Find(ctx, g.remote.Repository, root)
	if err := errors.Join(err, findErr); err != nil {
		return root, err
	}
	all, chosen := index.Manifests, map[string]bool{}
	for _, architecture := range architectures {
		before := len(chosen)
		for _, m := range all {
			if m.Platform != nil && m.Platform.Architecture == architecture {
				chosen[m.Digest.String()] = true
			}
		}
		if len(chosen) == before {
			return root, problem.New("it is not built for %s; export for the architectures that it has, or for all", architecture)
		}
	}
	// BuildKit lists each image's attestations beside it.
	index.Manifests = slices.DeleteFunc(slices.Clone(all), func(m ocispec.Descriptor) bool {
		return !chosen[m.Digest.String()] && !chosen[m.Annotations["vnd.docker.reference.digest"]]
	})
	switch {
	case len(index.Manifests) == len(all):
	case name.digest != "":
		g.note = "it is named by its digest"
	case len(attached) > 0:
		g.note = "its signature is of them all"
	default:
		delete(g.files, root.Digest)
		text, err = json.Marshal(index)
		root = g.addBytes(root.MediaType, text)
	}
	return root, err
}

// collect returns the graphs of a platform's charts and images, and what the user should know of them. It fetches no layer.
func collect(ctx context.Context, p *platform.Platform, o Options) (graphs []*graph, summary Summary, _ error) {
	charts, chartsErr := p.LockedCharts(o.PublishOptions)
	found, err := p.Images(ctx, o.PublishOptions, !o.WithoutFlux)
	if err := errors.Join(chartsErr, err); err != nil {
		return nil, summary, err
	}
	// An image that is named by its tag alone sorts first, and so keeps that tag if one with a digest has it too.
	images := slices.Sorted(maps.Keys(found.UsedBy))
	graphs = make([]*graph, len(charts)+len(images))
	err = forEach(len(graphs), func(i int) (err error) {
		if i < len(charts) {
			graphs[i], err = chartGraph(ctx, o.Charts, charts[i])
		} else if graphs[i], err = imageGraph(ctx, images[i-len(charts)], o); err != nil {
			err = fmt.Errorf("image %s, of %s: %w", images[i-len(charts)], strings.Join(found.UsedBy[images[i-len(charts)]], " and "), err)
		}
		return err
	})
	summary = Summary{Charts: len(charts), Images: len(images), Warnings: slices.Concat(found.Unlisted, found.Likely)}
	for i, g := range graphs[len(charts):] {
		if g != nil && g.note != "" {
			summary.Notes = append(summary.Notes, fmt.Sprintf("%s keeps all of its architectures, because %s.", images[i], g.note))
		}
	}
	return graphs, summary, err
}

// forEach goes on after a failure, so that all are reported at once.
func forEach(n int, work func(i int) error) error {
	failures := make([]error, n)
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i := range n {
		group.Go(func() error { failures[i] = work(i); return nil })
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}
