package platform

import (
	"context"
	"maps"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kustomize"
	"slipway.dev/slipway/internal/format/yamlfile"
)

// kustomizations keeps what each folder builds to, since one run renders a bundle several times.
type kustomizations struct {
	mu    sync.Mutex
	built map[string][]byte
}

// buildKustomization returns the objects of a folder under files/, which can refer to nothing outside files/.
func (p *Platform) buildKustomization(ctx context.Context, at location, dir string) ([]*unstructured.Unstructured, error) {
	dir = path.Clean(dir)
	if !strings.HasPrefix(dir+"/", "files/") {
		return nil, at.problem("must be a folder under the platform's files/, such as files/overlays/prod")
	}
	built, err := p.kustomizations.build(ctx, p.Files, dir)
	if problem.Is(err) {
		return nil, at.problem("%v", err)
	} else if err != nil {
		return nil, err
	}
	name := "kustomize build " + dir
	documents, err := yamlfile.Parse(name, built)
	if err == nil && len(documents) == 0 {
		err = at.problem("%s builds to no objects; list some under its resources", dir)
	}
	if err != nil {
		return nil, err
	}
	return readManifests(name, documents)
}

func (k *kustomizations) build(ctx context.Context, all map[string]string, dir string) ([]byte, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if built, known := k.built[dir]; known {
		return built, nil
	}
	files := maps.Clone(all)
	maps.DeleteFunc(files, func(name, _ string) bool { return !strings.HasPrefix(name, "files/") })
	built, err := kustomize.BuildFiles(ctx, files, dir)
	if err == nil {
		k.built[dir] = built
	}
	return built, err
}
