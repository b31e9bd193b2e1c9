// Package kustomize builds kustomizations, with no remote bases and no plugins.
package kustomize

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
)

var (
	tasks     = &bounded.Group{Name: "kustomize"}
	buildTask = bounded.Define(tasks, build)
)

func init() { tasks.Serve() }

type input struct {
	// Files is nil for a folder on disk.
	Files map[string]string
	Dir   string
}

// IsFolder reports whether a folder on disk has a kustomization.
func IsFolder(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool {
		return filesys.MakeFsOnDisk().Exists(filepath.Join(dir, name))
	})
}

// BuildFolder returns the YAML documents that "kustomize build" prints for a folder on disk.
func BuildFolder(ctx context.Context, dir string) ([]byte, error) { return run(ctx, input{Dir: dir}) }

// BuildFiles is BuildFolder for files in memory, by their slash-separated paths. It reads nothing else.
func BuildFiles(ctx context.Context, files map[string]string, dir string) ([]byte, error) {
	return run(ctx, input{Files: files, Dir: dir})
}

func run(ctx context.Context, in input) ([]byte, error) {
	built, err := buildTask.Run(ctx, in.Dir, in)
	if err != nil && ctx.Err() == nil && !problem.Is(err) && !errors.Is(err, bounded.ErrSubprocess) {
		err = problem.At(in.Dir, 0, "%v", err)
	}
	return built, err
}

var errRemote = errors.New("it names a remote base or file, which is never fetched; copy that into the repository")

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errRemote }

// build runs in the subprocess. Kustomize has no option against remote input. It fetches files with Go's default transport
// and bases with git, so both are taken from the process. Its warnings would corrupt the pipe to the parent.
func build(_ *bounded.Call, in input) ([]byte, error) {
	http.DefaultTransport, os.Stderr = noNetwork{}, nil
	if err := os.Setenv("PATH", ""); err != nil {
		return nil, err
	}
	// Kustomize keeps a kustomization's schema in a global, and the subprocess serves many builds.
	openapi.ResetOpenAPI()
	files, dir := filesys.MakeFsOnDisk(), in.Dir
	if in.Files != nil {
		files, dir = filesys.MakeFsInMemory(), path.Join("/", dir)
	}
	for name, text := range in.Files {
		// A name that this file system refuses matters only to a kustomization that uses it, which then reports it as missing.
		_ = files.WriteFile(path.Join("/", name), []byte(text))
	}
	result, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, dir)
	// Kustomize keeps only the text of most errors.
	if err != nil && (strings.Contains(err.Error(), errRemote.Error()) || strings.Contains(err.Error(), exec.ErrNotFound.Error())) {
		return nil, errRemote
	}
	if err != nil {
		return nil, err
	}
	return result.AsYaml()
}
