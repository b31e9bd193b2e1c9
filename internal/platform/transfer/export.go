package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
)

// Options say what an export holds.
type Options struct {
	// PublishOptions has the Fetcher and the logins.
	platform.PublishOptions
	// Architectures, such as amd64, limits the images. With none, they are whole.
	Architectures []string
	WithoutFlux   bool
	// The layers of Since, a version that the site has imported with the same options, are left out. Its tags are resolved as they
	// are now. SinceArchive is the archive that the site has imported, which holds whatever has become of them. Either may be nil.
	Since        *platform.Platform
	SinceArchive *Import
	Progress     Progress
}

// Summary is what an export has written.
type Summary struct {
	Charts, Images int
	// Size is the archive's, and Omitted that of the layers which Options.Since has.
	Size, Omitted int64
	// Warnings name what the archive may lack, and Notes what it has beyond what was asked.
	Warnings, Notes []string
}

// Export writes a published platform to an archive. Until that is complete it is in a file with the suffix .partial, from which
// a later call goes on.
func Export(ctx context.Context, published *v1.Platform, name string, o Options) (Summary, error) {
	p, err := platform.Open(published)
	if err != nil {
		return Summary{}, err
	}
	graphs, summary, err := collect(ctx, p, o)
	if err != nil {
		return summary, err
	}
	index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Annotations: map[string]string{formatAnnotation: format}}
	var earlier []*graph
	switch {
	case o.SinceArchive != nil:
		index.Annotations[sinceAnnotation] = o.SinceArchive.Platform.Spec.Version
		earlier, err = o.SinceArchive.graphs(ctx)
	case o.Since != nil:
		index.Annotations[sinceAnnotation] = o.Since.Ref().Version
		earlier, _, err = collect(ctx, o.Since, o)
	}
	if err != nil {
		return summary, fmt.Errorf("finding what version %s has: %w\n--since also takes the archive that the site has imported", index.Annotations[sinceAnnotation], err)
	}
	own, err := platformGraph(published)
	if err != nil {
		return summary, err
	}
	graphs = append([]*graph{own}, graphs...)
	index.Manifests = rootsOf(graphs)
	var blobs []file
	blobs, summary.Omitted = blobsOf(graphs, earlier)
	layoutText, layoutErr := json.Marshal(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
	indexText, indexErr := json.Marshal(index)
	out, err := os.OpenFile(name+".partial", os.O_RDWR|os.O_CREATE, 0o644)
	if err := errors.Join(layoutErr, indexErr, err); err != nil {
		return summary, err
	}
	files := append([]file{inMemory(ocispec.ImageLayoutFile, layoutText), inMemory(ocispec.ImageIndexFile, indexText)}, blobs...)
	summary.Size, err = writeArchive(ctx, out, files, o.Progress)
	if err := errors.Join(err, out.Close()); err != nil {
		return summary, fmt.Errorf("%w\nthe same export again goes on from %s", err, out.Name())
	}
	return summary, os.Rename(out.Name(), name)
}

// graphs returns the layers that the archive gives each repository, also those that it leaves out.
func (i *Import) graphs(ctx context.Context) (all []*graph, _ error) {
	for _, r := range i.roots {
		g := newGraph(r.repository)
		for queue := []ocispec.Descriptor{r.Descriptor}; len(queue) > 0; queue = queue[1:] {
			parts, err := content.Successors(ctx, i.archive, queue[0])
			if err != nil {
				return nil, err
			}
			g.layers[queue[0].Digest], queue = true, append(queue, parts...)
		}
		all = append(all, g)
	}
	return all, nil
}

// platformGraph holds the Platform object as an artifact of one layer.
func platformGraph(published *v1.Platform) (*graph, error) {
	g, bare := newGraph(""), v1.Platform{Spec: published.Spec}
	bare.APIVersion, bare.Kind, bare.Name = v1.GroupVersion.String(), v1.PlatformKind, published.Name
	if commit := published.Annotations[v1.CommitAnnotation]; commit != "" {
		bare.Annotations = map[string]string{v1.CommitAnnotation: commit}
	}
	text, textErr := json.Marshal(bare)
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest, ArtifactType: platformMediaType,
		Config: g.addBytes(ocispec.MediaTypeEmptyJSON, []byte("{}")), Layers: []ocispec.Descriptor{g.addBytes(platformMediaType, text)},
	})
	root := g.addBytes(ocispec.MediaTypeImageManifest, manifest)
	root.ArtifactType = platformMediaType
	g.roots = []ocispec.Descriptor{root}
	return g, errors.Join(textErr, err)
}

// rootsOf lists each manifest once. Of two that have one tag, the first keeps it.
func rootsOf(graphs []*graph) (roots []ocispec.Descriptor) {
	named, listed := map[string]bool{}, map[string]bool{}
	for _, g := range graphs {
		for _, root := range g.roots {
			name := root.Annotations[ocispec.AnnotationRefName]
			if key := name + "@" + root.Digest.String(); !listed[key] {
				if named[name] {
					root.Annotations = map[string]string{ocispec.AnnotationRefName: g.repository}
				}
				roots, named[name], listed[key] = append(roots, root), true, true
			}
		}
	}
	return roots
}

// blobsOf returns the graphs' files in a fixed order, without the layers that the earlier graphs have in the same repository.
func blobsOf(graphs, earlier []*graph) (files []file, omitted int64) {
	type layer struct {
		repository string
		digest     digest.Digest
	}
	atSite := map[layer]bool{}
	for _, g := range earlier {
		for d := range g.layers {
			atSite[layer{g.repository, d}] = true
		}
	}
	all, needed := map[digest.Digest]file{}, map[digest.Digest]bool{}
	for _, g := range graphs {
		for d, f := range g.files {
			all[d], needed[d] = f, needed[d] || !g.layers[d] || !atSite[layer{g.repository, d}]
		}
	}
	for _, d := range slices.Sorted(maps.Keys(all)) {
		if needed[d] {
			files = append(files, all[d])
		} else {
			omitted += all[d].Size
		}
	}
	return files, omitted
}
