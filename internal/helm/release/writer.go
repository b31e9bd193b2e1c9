package release

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// method is how a release's objects are sent to the API server.
type method struct {
	serverSide bool
	// replace sends the whole object in place of a client-side patch.
	replace bool
	// ignoreUnknownFields lets the server drop the fields that it would otherwise refuse. A server-side apply refuses them anyway.
	ignoreUnknownFields bool
}

// methodOf returns the method of an upgrade from last, or of an install if last is nil.
func (r Release) methodOf(last *helmrelease.Release) method {
	install, upgrade := r.Spec.Install, r.Spec.Upgrade
	if last == nil {
		return method{serverSide: *cmp.Or(install.ServerSideApply, new(true)), ignoreUnknownFields: install.DisableOpenAPIValidation}
	}
	serverSide := usesServerSideApply(upgrade.ServerSideApply, last)
	return method{serverSide: serverSide, replace: upgrade.Force && !serverSide, ignoreUnknownFields: upgrade.DisableOpenAPIValidation}
}

// usesServerSideApply resolves a spec's mode. The default, auto, keeps the method of the last revision.
func usesServerSideApply(mode helmv2.ServerSideApplyMode, last *helmrelease.Release) bool {
	auto := mode == "" || mode == helmv2.ServerSideApplyAuto
	return mode == helmv2.ServerSideApplyEnabled || auto && last.ApplyMethod == string(helmrelease.ApplyMethodServerSideApply)
}

// writer sends a release's objects. Plans, checks, Helm's actions and drift repair all use it, so that they cannot disagree.
type writer struct {
	method
	target target
	dryRun bool
	// originals are the objects of the revision that is being replaced.
	originals   map[identity]*unstructured.Unstructured
	autoscalers *autoscalers
}

// newWriter returns a writer that turns the objects originals into wanted.
func newWriter(t target, m method, originals, wanted []*unstructured.Unstructured) writer {
	w := writer{method: m, target: t, originals: map[identity]*unstructured.Unstructured{}}
	w.autoscalers = newAutoscalers(t.cluster.client, wanted, without(originals, wanted))
	for _, o := range originals {
		w.originals[identityOf(o)] = o
	}
	return w
}

// crdWriter writes the crds folder, which Helm's method does not govern.
func crdWriter(t target) writer { return newWriter(t, method{serverSide: true}, nil, nil) }

func (w writer) trying() writer {
	w.dryRun = true
	return w
}

// write creates or updates one object, and returns the result. live is nil if the object is absent. The write also removes
// the fields in replacements, which someone else has set; see findReplacements.
func (w writer) write(ctx context.Context, desired, live *unstructured.Unstructured,
	replacements ...fieldpath.Path,
) (result *unstructured.Unstructured, err error) {
	ref, again := object.RefOf(desired), false
	retryDuringCRDLag(ctx, func() bool {
		// An apply is forced, so a conflict is a lost race, such as for a quota, or a change since live was read.
		err = object.OnConflict(func() (err error) {
			if again && live != nil {
				live, err = w.target.cluster.client.Find(ctx, ref)
			}
			again = true
			if err == nil {
				result, err = w.send(ctx, desired, live, replacements)
			}
			return err
		})
		return !w.dryRun && isUnknownField(err) && !isBuiltIn(desired)
	})
	switch {
	case err == nil:
		return result, nil
	case object.IsRefusal(err):
		return nil, object.ExplainRefusal(ref, err)
	}
	return nil, fmt.Errorf("%s: %w", ref, err)
}

func (w writer) send(ctx context.Context, desired, live *unstructured.Unstructured,
	replacements []fieldpath.Path,
) (result *unstructured.Unstructured, err error) {
	desired, err = w.toSend(ctx, desired, live)
	if err != nil {
		return nil, err
	}
	client, ref, options := w.target.cluster.client, object.RefOf(desired), w.options()
	switch {
	case w.serverSide && ref.Name != "": // Server-side apply does not support generateName.
		return client.Send(ctx, w.serverSideApply(desired, live, replacements))
	case live != nil && !w.replace:
		patchType, patch, err := clientSidePatch(withFieldsOf(w.originals[identityOf(desired)], live, replacements), desired, live)
		if err != nil {
			return nil, problem.New("Helm cannot make a patch for it: %v", err)
		}
		return client.Patch(ctx, ref, patchType, patch, options)
	}
	err = client.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		create := metav1.CreateOptions{FieldManager: options.FieldManager, FieldValidation: options.FieldValidation, DryRun: options.DryRun}
		if live == nil {
			result, err = r.Create(ctx, desired, create)
			return err
		}
		desired.SetResourceVersion(live.GetResourceVersion())
		result, err = r.Update(ctx, desired, metav1.UpdateOptions(create))
		return err
	})
	return result, err
}

// toSend returns a copy of desired with the live values that are not Helm's to reset.
func (w writer) toSend(ctx context.Context, desired, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	desired = desired.DeepCopy()
	if err := object.FoldStringData(desired); err != nil || live == nil {
		return desired, err
	}
	original := w.originals[identityOf(desired)]
	keepInjected(original, desired, live)
	replicas, keep, err := w.scaledReplicas(ctx, desired, live)
	if keep {
		err = unstructured.SetNestedField(desired.Object, replicas, "spec", "replicas")
	}
	return desired, err
}

func (w writer) options() metav1.PatchOptions {
	options := metav1.PatchOptions{FieldManager: w.target.fieldManager(), FieldValidation: metav1.FieldValidationStrict}
	if w.ignoreUnknownFields {
		options.FieldValidation = metav1.FieldValidationIgnore
	}
	if w.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

func (w writer) serverSideApply(desired, live *unstructured.Unstructured, replacements []fieldpath.Path) object.ServerSideApply {
	apply := object.ServerSideApply{Manifest: desired, Live: live, Options: w.options()}
	if live != nil {
		apply.ManagedFields = withHelmFields(live, w.target.fieldManager(), replacements...)
	}
	return apply
}

// clientSidePatch returns the three-way patch that Helm sends when server-side apply is off. original may be nil.
func clientSidePatch(original, desired, live *unstructured.Unstructured) (types.PatchType, []byte, error) {
	original = cmp.Or(original, desired).DeepCopy()
	_ = object.FoldStringData(original) // The server accepted it before.
	var states [3][]byte
	for i, o := range []*unstructured.Unstructured{original, desired, live} {
		states[i], _ = json.Marshal(o.Object) // Each came from JSON.
	}
	typed, err := scheme.Scheme.New(desired.GroupVersionKind())
	if err != nil {
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(states[0], states[1], states[2])
		return types.MergePatchType, patch, err
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return "", nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(states[0], states[1], states[2], schema, true)
	return types.StrategicMergePatchType, patch, err
}

func isUnknownField(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "field not declared in schema") || strings.Contains(err.Error(), "unknown field"))
}

// isBuiltIn reports whether an object's kind is Kubernetes' own, so that no CRD can change its schema.
func isBuiltIn(o *unstructured.Unstructured) bool {
	return scheme.Scheme.Recognizes(o.GroupVersionKind()) || isCRD(o)
}
