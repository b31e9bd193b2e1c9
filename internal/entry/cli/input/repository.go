package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kustomize"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/platform"
)

// repository is what -f, -R and -k name, before the documents are told apart.
type repository struct {
	docs []*yamlfile.Document
	// named has the files that -f itself names, in which every document should be Slipway's.
	named map[string]bool
	// folders are platforms' folders.
	folders []string
	// passedOver has a sentence for each folder that was not read.
	passedOver []string
}

func readRepository(ctx context.Context, stdin io.Reader, paths, kustomizations []string, recursive bool) (*repository, error) {
	r := &repository{named: map[string]bool{"<stdin>": true}}
	var files []string
	var problems []error
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
			r.named[path], files = true, append(files, path)
			continue
		}
		found, err := r.walk(path, recursive)
		files, problems = append(files, found...), append(problems, err)
	}
	docs, err := Documents(ctx, stdin, files...)
	r.docs, problems = docs, append(problems, err)
	for _, dir := range kustomizations {
		built, err := kustomize.BuildFolder(ctx, dir)
		if err == nil {
			docs, err = yamlfile.Parse("kustomize build "+dir, built)
			r.docs = append(r.docs, docs...)
		}
		problems = append(problems, err)
	}
	return r, errors.Join(problems...)
}

// walk returns the YAML and JSON files in a folder. It notes platforms' folders, and enters neither those, nor charts,
// kustomizations or hidden folders.
func (r *repository) walk(root string, recursive bool) (files []string, _ error) {
	foldersBefore, passedBefore, unentered := len(r.folders), len(r.passedOver), 0
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		switch {
		case err != nil:
			return problem.At(path, 0, "%v", errors.Unwrap(err))
		case !entry.IsDir():
			if isManifestName(entry.Name()) {
				files = append(files, path)
			}
			return nil
		case name != "." && entry.Name()[0] == '.':
		case name != "." && !recursive:
			unentered++
		case platform.IsFolder(path):
			r.folders = append(r.folders, path)
		case exists(filepath.Join(path, "Chart.yaml")):
			r.passedOver = append(r.passedOver, fmt.Sprintf("Passed over %s, which is a Helm chart.", path))
		case name != "." && kustomize.IsFolder(path):
			r.passedOver = append(r.passedOver, fmt.Sprintf("Passed over %s, which has a kustomization; -k builds it.", path))
		default:
			return nil
		}
		return fs.SkipDir
	})
	switch {
	case err != nil:
	case len(files) > 0 || len(r.folders) > foldersBefore:
		if unentered > 0 {
			r.passedOver = append(r.passedOver, fmt.Sprintf("Passed over the folders in %s; -R reads them.", root))
		}
	case len(r.passedOver) > passedBefore: // Those lines say why nothing was read.
	case unentered > 0:
		err = problem.At(root, 0, "the folder has no .yaml, .yml or .json file; -R reads the folders in it")
	default:
		err = problem.At(root, 0, "the folder has no .yaml, .yml or .json file")
	}
	return files, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
