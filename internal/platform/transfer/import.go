package transfer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/signature"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/platform"
)

// Import is an archive that has passed every check which needs no registry.
type Import struct {
	// Platform is the object to publish, once Push has succeeded.
	Platform *v1.Platform

	archive  *archive
	roots    []root
	progress Progress
}

// root is a manifest of the archive's index. Its tag may be empty.
type root struct {
	ocispec.Descriptor
	repository, tag string
}

func (r root) name() string { return r.repository + ":" + r.tag }

// Open checks every digest of an archive, and the signatures that its platform asks for. The file must stay open for Push.
func Open(ctx context.Context, in *os.File, progress Progress) (*Import, error) {
	a, err := readArchive(ctx, in, progress)
	if err != nil {
		return nil, err
	}
	i := &Import{archive: a, progress: progress}
	for _, listed := range a.index.Manifests {
		if listed.ArtifactType == platformMediaType {
			if i.Platform, err = a.readPlatform(ctx, listed); err != nil {
				return nil, err
			}
			continue
		}
		r := root{Descriptor: listed, repository: listed.Annotations[ocispec.AnnotationRefName]}
		if colon := strings.LastIndex(r.repository, ":"); colon > strings.LastIndex(r.repository, "/") {
			r.repository, r.tag = r.repository[:colon], r.repository[colon+1:]
		}
		r.Annotations = nil
		i.roots = append(i.roots, r)
	}
	if i.Platform == nil {
		return nil, problem.At(in.Name(), 0, "holds no platform")
	}
	return i, i.checkCharts(ctx)
}

func (a *archive) readPlatform(ctx context.Context, manifest ocispec.Descriptor) (*v1.Platform, error) {
	parts, err := content.Successors(ctx, a, manifest)
	if err != nil || len(parts) != 2 || parts[1].Size > maxManifest {
		return nil, errors.Join(problem.New("the archive's platform is damaged; export it again"), err)
	}
	published := &v1.Platform{}
	text, err := content.FetchAll(ctx, a, parts[1])
	if err == nil {
		err = json.Unmarshal(text, published)
	}
	return published, err
}

// checkCharts refuses an archive in which a registry's chart is not the locked one, or is not signed as its source asks.
func (i *Import) checkCharts(ctx context.Context) error {
	p, err := platform.Open(i.Platform)
	if err != nil {
		return err
	}
	charts, err := p.LockedCharts(platform.PublishOptions{})
	problems := []error{err}
	for _, locked := range slices.DeleteFunc(charts, func(c chart.Ref) bool { return !c.Source.IsOCI() }) {
		var inRepository []signature.Attached
		for _, r := range i.roots {
			if r.repository == locked.Source.Location()+"/"+locked.Name {
				inRepository = append(inRepository, signature.Attached{Descriptor: r.Descriptor})
			}
		}
		if !slices.ContainsFunc(inRepository, func(a signature.Attached) bool { return a.Digest.String() == locked.Digest }) {
			problems = append(problems, problem.New("the archive lacks chart %s as it is locked; export it again", locked))
		} else {
			problems = append(problems, p.VerifyChart(ctx, locked, i.archive, inRepository))
		}
	}
	return errors.Join(problems...)
}

// Push copies to a registry what that lacks, so that a second call goes on where the first has stopped. A tag is set only once all
// content is there. Unless moveTags is set, it refuses to change one, since running clusters may pull it.
func (i *Import) Push(ctx context.Context, registry chart.Source, moveTags bool) error {
	mirror, repositories := registry.Location(), map[string]chart.Repository{}
	for _, r := range i.roots {
		repo, err := chart.OpenRepository(registry, strings.TrimPrefix(site.Repository(mirror, r.repository), mirror+"/"))
		if err != nil {
			return fmt.Errorf("%s: %w", r.repository, err)
		}
		repositories[r.repository] = repo
	}
	each := func(work func(root, chart.Repository) error) error {
		for _, r := range i.roots {
			repo := repositories[r.repository]
			if err := work(r, repo); err != nil {
				return fmt.Errorf("%s: %w", repo.Reference, repo.Explain(err))
			}
		}
		return nil
	}
	var moved []error
	// kept has the tags that stay as they are. A registry with immutable tags may refuse even the same manifest again.
	kept := map[string]bool{}
	err := each(func(r root, repo chart.Repository) error {
		if r.tag == "" {
			return nil
		}
		has, err := repo.Resolve(ctx, r.tag)
		if errors.Is(err, errdef.ErrNotFound) {
			return nil
		}
		keep, replace := has.Digest == r.Digest, moveTags
		if err == nil && !keep && signature.IsTag(r.tag) {
			// Such a tag lists signatures, and the site may have added its own.
			var ours, theirs sets.Set[digest.Digest]
			ours, theirs, err = i.layersOf(ctx, r, repo, has)
			keep, replace = theirs.IsSuperset(ours), replace || ours.IsSuperset(theirs)
		}
		if kept[r.name()] = keep; err == nil && !keep && !replace {
			moved = append(moved, problem.New("%s:%s is %s, and the archive has %s; pass --move-tags to replace it", repo.Reference, r.tag, has.Digest, r.Digest))
		}
		return err
	})
	if err := errors.Join(err, errors.Join(moved...)); err != nil {
		return err
	}
	from := &countedArchive{archive: i.archive, count: counter{ctx: ctx, stage: "Pushing", progress: i.progress}}
	for _, blob := range i.archive.blobs {
		from.count.total += blob.Size()
	}
	err = each(func(r root, repo chart.Repository) error {
		return oras.CopyGraph(ctx, from, repo.Repository, r.Descriptor, oras.CopyGraphOptions{Concurrency: concurrency})
	})
	if err != nil {
		return err
	}
	return each(func(r root, repo chart.Repository) error {
		if r.tag == "" || kept[r.name()] {
			return nil
		}
		return repo.Tag(ctx, r.Descriptor, r.tag)
	})
}

// layersOf returns the layers of a root, and those of the manifest that has its tag in the registry.
func (i *Import) layersOf(ctx context.Context, r root, repo chart.Repository, has ocispec.Descriptor) (ours, theirs sets.Set[digest.Digest], _ error) {
	read := func(from content.Fetcher, manifest ocispec.Descriptor) (sets.Set[digest.Digest], error) {
		var parsed ocispec.Manifest
		text, err := content.FetchAll(ctx, from, manifest)
		if err == nil {
			err = json.Unmarshal(text, &parsed)
		}
		// Two signatures of one image have the same content, and differ only in their annotations.
		layers := sets.New[digest.Digest]()
		for _, layer := range parsed.Layers {
			layers.Insert(digest.FromString(fmt.Sprint(layer.Digest, layer.Annotations)))
		}
		return layers, err
	}
	ours, ourErr := read(i.archive, r.Descriptor)
	theirs, theirErr := read(repo.Repository, has)
	return ours, theirs, errors.Join(ourErr, theirErr)
}

// countedArchive reports what is read from an archive.
type countedArchive struct {
	*archive
	mu    sync.Mutex
	count counter
}

func (c *countedArchive) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.count.Write(data)
}

func (c *countedArchive) Fetch(ctx context.Context, wanted ocispec.Descriptor) (io.ReadCloser, error) {
	blob, err := c.archive.Fetch(ctx, wanted)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(io.TeeReader(blob, c)), nil
}
