package standin

import (
	"bytes"
	"encoding/json"
	"errors"
	"sync"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// kustomizeMutex serializes builds, because Kustomize keeps its OpenAPI schema in global variables.
var kustomizeMutex sync.Mutex

// postRenderer applies a HelmRelease's spec.postRenderers, then its spec.commonMetadata, then Flux's origin labels.
type postRenderer struct{ hr *helmv2.HelmRelease }

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	kustomizeMutex.Lock()
	defer kustomizeMutex.Unlock()
	manifest := rendered.Bytes()
	for _, renderer := range p.hr.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		var err error
		manifest, err = kustomize(manifest, renderer.Kustomize)
		if err != nil {
			return nil, err
		}
	}
	objects, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(manifest)
	if err != nil {
		return nil, err
	}
	var common helmv2.CommonMetadata
	if p.hr.Spec.CommonMetadata != nil {
		common = *p.hr.Spec.CommonMetadata
	}
	added := labels.Merge(common.Labels, originLabels(p.hr))
	for _, o := range objects.Resources() {
		if err := o.SetLabels(labels.Merge(o.GetLabels(), added)); err != nil {
			return nil, err
		}
		if err := o.SetAnnotations(labels.Merge(o.GetAnnotations(), common.Annotations)); err != nil {
			return nil, err
		}
	}
	manifest, err = objects.AsYaml()
	return bytes.NewBuffer(manifest), err
}

func kustomize(manifest []byte, spec *helmv2.Kustomize) ([]byte, error) {
	// Flux's patches and images have the same JSON fields as Kustomize's.
	kustomization, err := json.Marshal(map[string]any{"resources": []string{"chart.yaml"}, "patches": spec.Patches, "images": spec.Images})
	files := filesys.MakeFsInMemory()
	if err := errors.Join(err, files.WriteFile("kustomization.yaml", kustomization), files.WriteFile("chart.yaml", manifest)); err != nil {
		return nil, err
	}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, ".")
	if err != nil {
		return nil, err
	}
	return objects.AsYaml()
}

// originLabels name the HelmRelease that an object came from.
func originLabels(hr *helmv2.HelmRelease) labels.Set {
	return labels.Set{helmv2.GroupVersion.Group + "/name": hr.Name, helmv2.GroupVersion.Group + "/namespace": hr.Namespace}
}
