package image

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Load stores the images of an archive as `docker save` writes it, and returns their names. If rename is set, the archive
// must hold one image, which gets that name.
func (r *Registry) Load(ctx context.Context, path, rename string) (names []string, err error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return os.Open(path) }
	manifest, err := tarball.LoadManifest(open)
	if err != nil {
		return nil, fmt.Errorf("%s is not an uncompressed archive from `docker save`, `crane pull` or `make image`: %w", path, err)
	}
	push := func(imageName string, tag *name.Tag) error {
		image, err := tarball.Image(open, tag)
		if err == nil {
			err = r.Push(ctx, imageName, image)
		}
		return err
	}
	if rename != "" {
		if len(manifest) != 1 {
			return nil, fmt.Errorf("%s holds %d images, and --name is for one", path, len(manifest))
		}
		return []string{rename}, push(rename, nil)
	}
	for _, entry := range manifest {
		if len(entry.RepoTags) == 0 {
			return nil, fmt.Errorf("an image in %s has no name; save it by its tag, or give it one with --name", path)
		}
		names = append(names, entry.RepoTags...)
	}
	for _, imageName := range names {
		tag, err := name.NewTag(imageName)
		if err == nil {
			err = push(imageName, &tag)
		}
		if err != nil {
			return nil, fmt.Errorf("loading %s: %w", imageName, err)
		}
	}
	return names, nil
}
