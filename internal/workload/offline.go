package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const valuesUnread = "spec.platform.valuesFrom is not read offline, so its values are missing; slipway plan reads them"

// Render returns what a run would put in a new cluster. It asks no cluster and reads no Secret, and the data of the
// Secrets that it returns is masked. No chart is fetched, so a release is shown as a HelmRelease in either delivery.
func Render(ctx context.Context, in Input) ([]*unstructured.Unstructured, []string, error) {
	in.ReadSecret = nil
	objects, warnings, err := renderOffline(ctx, in)
	for i, o := range objects {
		objects[i] = withDataMasked(o)
	}
	return objects, warnings, err
}

// CheckOffline returns the error that Render would, but does read the record's Secrets.
func CheckOffline(ctx context.Context, in Input) error {
	_, _, err := renderOffline(ctx, in)
	return err
}

func renderOffline(ctx context.Context, in Input) ([]*unstructured.Unstructured, []string, error) {
	unread := in.ReadSecret == nil && in.Platform != nil && len(in.Record.Spec.Platform.ValuesFrom) > 0
	s := &scope{in: in, transition: transition{delivery: ChooseDelivery(in.Record, in.Delivery, in.Platform)}}
	d, err := render(ctx, s)
	if err != nil && unread {
		err = errors.Join(err, errors.New(valuesUnread))
	}
	if err != nil {
		return nil, nil, err
	}
	warnings := d.warnings()
	if err := checkTests(d.bundle, in.Tests...); err != nil && len(warnings) == 0 {
		return nil, nil, err
	}
	if unread {
		warnings = append(warnings, valuesUnread)
	}
	// After a warning, the bundle may be empty only because no cluster or Secret was read.
	if err := checkNotEmpty(ctx, s, d.bundle); err != nil && len(warnings) == 0 {
		return nil, nil, err
	}
	if slices.ContainsFunc(d.bundle.Steps, func(s platform.Step) bool { return s.Release != nil }) {
		warnings = append(warnings, d.delivery.info().renderWarnings...)
	}
	objects, err := allManifests(s, d)
	return objects, warnings, err
}

// allManifests lists everything in the order that it is first written.
func allManifests(s *scope, d *desired) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	for _, namespace := range d.ownNamespaces() {
		all = append(all, d.namespaceManifest(namespace))
	}
	for _, namespace := range d.pullSecrets.Namespaces() {
		all = append(all, d.pullSecrets.Manifests(namespace)...)
	}
	all = append(all, d.delivery.info().manifests...)
	for _, spec := range d.bundle.Steps {
		objects, err := newStep(spec, s, d).manifests()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Name, err)
		}
		all = append(all, objects...)
	}
	// Releases share sources, and Flux's namespace comes twice.
	seen := map[object.Ref]bool{}
	return slices.DeleteFunc(append(all, provenance(s, d.bundle)), func(o *unstructured.Unstructured) bool {
		repeated := seen[object.RefOf(o)]
		seen[object.RefOf(o)] = true
		return repeated
	}), nil
}

// withDataMasked returns a Secret with each of its values masked, and any other object as it is.
func withDataMasked(o *unstructured.Unstructured) *unstructured.Unstructured {
	if o.GroupVersionKind() != gvr.Secret {
		return o
	}
	out := &unstructured.Unstructured{Object: maps.Clone(o.Object)}
	for _, field := range []string{"data", "stringData"} {
		switch values := out.Object[field].(type) {
		case nil:
		case map[string]any:
			masked := map[string]any{}
			for key := range values {
				masked[key] = redact.Mask
			}
			out.Object[field] = masked
		default:
			out.Object[field] = redact.Mask
		}
	}
	return out
}

// knownClusterScoped finds a kind's scope without discovery, from the bundle's CRDs and a list of Kubernetes' own kinds.
func (d *desired) knownClusterScoped(gvk schema.GroupVersionKind) bool {
	for _, step := range d.bundle.Steps {
		for _, manifest := range cmp.Or(step.Objects, &platform.Objects{}).Manifests {
			spec := func(fields ...string) string {
				value, _, _ := unstructured.NestedString(manifest.Object, append([]string{"spec"}, fields...)...)
				return value
			}
			if isKind(object.RefOf(manifest), gvr.CRD) && spec("group") == gvk.Group && spec("names", "kind") == gvk.Kind {
				return spec("scope") == "Cluster"
			}
		}
	}
	return isBuiltIn(object.NewRef(gvk, "", "")) && slices.Contains([]string{
		"APIService", "CSIDriver", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "DeviceClass", "FlowSchema",
		"IngressClass", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace",
		"Node", "PersistentVolume", "PriorityClass", "PriorityLevelConfiguration", "RuntimeClass", "ServiceCIDR", "StorageClass",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration", "VolumeAttributesClass",
	}, gvk.Kind)
}
