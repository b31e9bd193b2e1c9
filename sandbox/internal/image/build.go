package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// FromRoot returns an image with the files of a folder, which runs a shell.
func FromRoot(dir string) (v1.Image, error) {
	base, err := mutate.ConfigFile(mutate.MediaType(empty.Image, types.OCIManifestSchema1), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}, Cmd: []string{"sh"}},
	})
	if err != nil {
		return nil, err
	}
	return addLayer(mutate.ConfigMediaType(base, types.OCIConfigJSON), func(archive *tar.Writer) error { return archive.AddFS(os.DirFS(dir)) })
}

// WithProgram adds a program to an image, as /usr/local/bin/NAME, and makes it the entry point.
func WithProgram(base v1.Image, name, source string) (v1.Image, error) {
	program, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	image, err := addLayer(base, func(archive *tar.Writer) error {
		err := archive.WriteHeader(&tar.Header{Name: "usr/local/bin/" + name, Mode: 0o755, Size: int64(len(program))})
		if err == nil {
			_, err = archive.Write(program)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return WithEntrypoint(image, "/usr/local/bin/"+name)
}

// WithEntrypoint changes what an image runs.
func WithEntrypoint(image v1.Image, command ...string) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	config := file.Config
	config.Entrypoint, config.Cmd = command, nil
	return mutate.Config(image, config)
}

// addLayer does not compress the layer, since it never leaves this host and every machine would have to unpack it.
func addLayer(base v1.Image, write func(*tar.Writer) error) (v1.Image, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := errors.Join(write(archive), archive.Close()); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer))
}
