package platform

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const privilegedLabel = "pod-security.kubernetes.io/enforce"

// provider is the step after which a namespace exists: one that holds its manifest, or else one that waits for it.
type provider struct {
	step     *draft
	manifest *unstructured.Unstructured
}

// planNamespaces lists the bundle's namespaces, and makes each step wait for the steps that provide its own.
func planNamespaces(drafts []*draft, declared []namespaceSpec) ([]Namespace, error) {
	providers := findProviders(drafts)
	privileged := map[string]bool{}
	for name := range providers {
		privileged[name] = false
	}
	for _, namespace := range declared {
		privileged[namespace.Name] = privileged[namespace.Name] || namespace.Privileged
	}
	var problems []error
	for _, d := range drafts {
		for _, name := range d.uses() {
			privileged[name] = privileged[name] || d.spec.Privileged && name == d.spec.Namespace
			switch from := providers[name].step; {
			case from == d:
				continue
			case from != nil && d.Secret != nil && from.Name != SetupStep:
				problems = append(problems, d.at.field("namespace").problem(
					"secrets are stored before any other step, but %q exists only after step %q; use another namespace", name, from.Name))
			case from != nil:
				d.dependOn(from.Name)
			}
			d.Namespaces = append(d.Namespaces, name)
		}
	}
	var namespaces []Namespace
	for _, name := range slices.Sorted(maps.Keys(privileged)) {
		namespace, from := Namespace{Name: name, Privileged: privileged[name]}, providers[name]
		namespace.External = from.step != nil
		switch {
		case from.manifest != nil && namespace.Privileged:
			from.manifest.Object = merge(from.manifest.Object, nest("metadata.labels", map[string]any{privilegedLabel: "privileged"}))
		case from.manifest != nil:
			namespace.Privileged = from.manifest.GetLabels()[privilegedLabel] == "privileged"
		case namespace.External && namespace.Privileged:
			problems = append(problems, from.step.at.problem("something else makes namespace %q, so no step can make it privileged; drop one or the other", name))
		}
		namespaces = append(namespaces, namespace)
	}
	return namespaces, errors.Join(problems...)
}

func findProviders(drafts []*draft) map[string]provider {
	providers := map[string]provider{}
	for _, d := range drafts {
		if d.Wait != nil && d.Wait.Target.APIVersion == "v1" && d.Wait.Target.Kind == "Namespace" && providers[d.Wait.Target.Name].step == nil {
			providers[d.Wait.Target.Name] = provider{step: d}
		}
		if d.Objects == nil {
			continue
		}
		for _, manifest := range d.Objects.Manifests {
			if manifest.GetAPIVersion() == "v1" && manifest.GetKind() == "Namespace" {
				providers[manifest.GetName()] = provider{step: d, manifest: manifest}
			}
		}
	}
	return providers
}

// uses lists the namespaces that a step writes to.
func (d *draft) uses() []string {
	if d.Wait != nil {
		return nil
	}
	names := []string{d.spec.Namespace}
	if d.Release != nil {
		names = append(names, d.Release.Spec.StorageNamespace)
	}
	if d.Objects != nil {
		for _, manifest := range d.Objects.Manifests {
			names = append(names, manifest.GetNamespace())
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (r *renderer) keptNamespaces(all []*draft) []namespaceSpec {
	var kept []namespaceSpec
	for _, d := range all {
		if r.platform.config.KeepPrivilegedNamespaces && d.spec.Privileged {
			kept = append(kept, namespaceSpec{Name: d.spec.Namespace, Privileged: true})
		}
	}
	return kept
}
