package platform

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/format/kinds"
)

const sampleKubernetes = "v1.34.0"

// Sample is one of platform.yaml's made-up clusters, with one of the bundles that it goes with.
type Sample struct {
	// Name is such as "full" or, if the bundle has several samples, "full (sample 2)".
	Name string
	// Selection has the bundle and the values.
	Selection         v1.PlatformSelection
	Labels            map[string]string
	KubernetesVersion string
	// Objects are what lookup finds.
	Objects []*unstructured.Unstructured
}

// Samples returns each bundle with each of its samples. A bundle that has none gets the default values.
func (p *Platform) Samples() (all []Sample, _ error) {
	for _, bundle := range p.bundles {
		indexes := p.samplesOf(bundle)
		for _, index := range indexes {
			s, err := p.sampleAt(v1.PlatformSelection{Bundle: bundle}, index)
			if err != nil {
				return nil, err
			}
			if len(indexes) > 1 {
				s.Name = fmt.Sprintf("%s (sample %d)", bundle, index+1)
			}
			all = append(all, s)
		}
	}
	return all, nil
}

// SampleLike returns the platform's sample that has another's name or else its bundle, and reports whether there is one.
func (p *Platform) SampleLike(other Sample) (_ Sample, found bool, _ error) {
	all, err := p.Samples()
	i := slices.IndexFunc(all, func(s Sample) bool { return s.Name == other.Name })
	if i < 0 {
		i = slices.IndexFunc(all, func(s Sample) bool { return s.Selection.Bundle == other.Selection.Bundle })
	}
	if i < 0 {
		return Sample{}, false, err
	}
	return all[i], true, err
}

// RenderSample renders a sample's bundle, with its optional steps off and its charts as the bundle names them.
func (p *Platform) RenderSample(ctx context.Context, s Sample) (*Bundle, error) {
	bundle, _, err := p.render(ctx, s.Input(), renderOptions{valuesAt: p.configAt.field("samples"), unlocked: true})
	return bundle, err
}

// sampleAt takes an index from samplesOf.
func (p *Platform) sampleAt(selection v1.PlatformSelection, index int) (_ Sample, err error) {
	var written sample
	if index >= 0 {
		written = p.config.Samples[index]
	}
	selection.Values, err = toJSON(written.Values)
	s := Sample{
		Name: selection.Bundle, Selection: selection, Labels: written.Labels,
		KubernetesVersion: cmp.Or(kinds.KubernetesVersion(written.KubernetesVersion), sampleKubernetes),
	}
	for i := range written.Objects {
		s.Objects = append(s.Objects, &written.Objects[i])
	}
	return s, err
}

// Input returns the input of a render for the sample.
func (s Sample) Input() Input {
	var served []string
	for _, o := range s.Objects {
		served = append(served, o.GetAPIVersion(), o.GetAPIVersion()+"/"+o.GetKind())
	}
	return Input{
		Selection: s.Selection,
		Cluster: Cluster{
			Name: "sample", Namespace: "default", Labels: s.Labels, KubernetesVersion: s.KubernetesVersion,
			APIEndpoint: "https://192.0.2.1:6443", APIHost: "192.0.2.1", APIPort: "6443",
			PodCIDRs: []string{"192.168.0.0/16"}, ServiceCIDRs: []string{"10.96.0.0/12"},
		},
		APIVersions: func(context.Context) ([]string, error) { return served, nil },
		Lookup: func(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			return overlay(nil, lookupKey{apiVersion, kind, namespace, name}, s.Objects), nil
		},
	}
}
