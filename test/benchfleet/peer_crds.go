package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// readPeerCRDs reads a CRD from each YAML file of the folder SVELTOS_CRDS, or else of sveltos-crds beside the program.
func readPeerCRDs(program string) (crds []*apiextensionsv1.CustomResourceDefinition, err error) {
	dir := cmp.Or(os.Getenv("SVELTOS_CRDS"), filepath.Join(filepath.Dir(program), "sveltos-crds"))
	files, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil {
		return nil, err
	}
	found := map[schema.GroupKind]bool{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, crd); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if crd.GroupVersionKind() != gvr.CRD || len(crd.Spec.Versions) == 0 {
			return nil, fmt.Errorf("%s is not a CRD; move it out of that folder", file)
		}
		crds, found[schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}] = append(crds, crd), true
	}
	for _, kind := range []schema.GroupVersionKind{peerProfileKind, peerClusterKind} {
		if !found[kind.GroupKind()] {
			return nil, fmt.Errorf("%s has no CRD of %s; set SVELTOS_CRDS to a folder with the files of config/crd/bases "+
				"from both addon-controller and libsveltos", dir, kind.GroupKind())
		}
	}
	return crds, nil
}

func (p *peer) installCRDs(ctx context.Context, crds []*apiextensionsv1.CustomResourceDefinition) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return each(0, len(crds), func(i int) error {
		ref := object.NewRef(gvr.CRD, "", crds[i].Name)
		if err := p.create(ctx, ref, crds[i]); err != nil {
			return err
		}
		return p.admin.Wait(ctx, ref, object.Ready)
	})
}

// removeCRDs spares the later phases Sveltos's kinds and objects. The controller must have stopped.
func (p *peer) removeCRDs(ctx context.Context, crds []*apiextensionsv1.CustomResourceDefinition) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return each(0, len(crds), func(i int) error {
		ref := object.NewRef(gvr.CRD, "", crds[i].Name)
		kind := schema.GroupVersionKind{Group: crds[i].Spec.Group, Kind: crds[i].Spec.Names.Kind}
		for _, version := range crds[i].Spec.Versions {
			if version.Storage {
				kind.Version = version.Name
			}
		}
		all, err := p.admin.List(ctx, kind, "", "")
		if object.IgnoreAbsent(err) != nil {
			return err
		}
		for _, o := range all {
			if err := p.patch(ctx, object.RefOf(o), `{"metadata": {"finalizers": null}}`); object.IgnoreAbsent(err) != nil {
				return err
			}
		}
		err = p.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
			return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
		})
		if err != nil {
			return object.IgnoreAbsent(err)
		}
		return p.admin.Wait(ctx, ref, object.Gone)
	})
}
