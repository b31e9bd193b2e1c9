package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/postrenderer"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// kustomizing is global because the schema that it guards, inside kustomize, is.
var kustomizing sync.Mutex

// postRenderer runs a spec's patches, and then adds its common metadata.
type postRenderer struct {
	steps               []helmv2.PostRenderer
	labels, annotations map[string]string
}

// postRenderer returns nil when there is nothing to do, which spares Helm a
// parse of the whole manifest.
func (r *run) postRenderer() (postrenderer.PostRenderer, action.PostRenderStrategy) {
	spec := r.want.Spec
	p := &postRenderer{steps: spec.PostRenderers, labels: map[string]string{}}
	if spec.CommonMetadata != nil {
		maps.Copy(p.labels, spec.CommonMetadata.Labels)
		p.annotations = spec.CommonMetadata.Annotations
	}
	if r.withFlux {
		maps.Copy(p.labels, r.originLabels())
	}
	if len(p.steps)+len(p.labels)+len(p.annotations) == 0 {
		return nil, action.PostRenderStrategyCombined
	}
	return p, action.PostRenderStrategy(spec.PostRenderStrategy)
}

// originLabels are what Flux puts on each object of a HelmRelease.
func (r *run) originLabels() map[string]string {
	return map[string]string{
		helmv2.GroupVersion.Group + "/name":      r.want.Name,
		helmv2.GroupVersion.Group + "/namespace": r.want.Spec.StorageNamespace,
	}
}

// Run implements Helm's PostRenderer.
func (p *postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	manifest := rendered.Bytes()
	for _, step := range p.steps {
		if step.Kustomize == nil {
			continue
		}
		var err error
		if manifest, err = runKustomize(manifest, step.Kustomize); err != nil {
			return nil, err
		}
	}
	nodes, err := kio.FromBytes(manifest)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		for _, key := range yaml.SortedMapKeys(p.labels) {
			err = errors.Join(err, node.PipeE(yaml.SetLabel(key, p.labels[key])))
		}
		for _, key := range yaml.SortedMapKeys(p.annotations) {
			err = errors.Join(err, node.PipeE(yaml.SetAnnotation(key, p.annotations[key])))
		}
	}
	if err != nil {
		return nil, err
	}
	text, err := kio.StringAll(nodes)
	return bytes.NewBufferString(text), err
}

func runKustomize(manifest []byte, k *helmv2.Kustomize) ([]byte, error) {
	// Flux's patches and images have the same JSON as a kustomization's.
	kustomization, err := json.Marshal(struct {
		Resources []string `json:"resources"`
		*helmv2.Kustomize
	}{[]string{"rendered.yaml"}, k})
	if err != nil {
		return nil, err
	}
	files := filesys.MakeFsInMemory()
	if err := errors.Join(files.WriteFile("rendered.yaml", manifest), files.WriteFile("kustomization.yaml", kustomization)); err != nil {
		return nil, err
	}
	kustomizing.Lock()
	defer kustomizing.Unlock()
	result, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return result.AsYaml()
}
