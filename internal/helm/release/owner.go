package release

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	kustomizationLabel = "kustomize.toolkit.fluxcd.io/name"
	// takenOverAnnotation marks an object that existed before a release had it.
	takenOverAnnotation = "slipway.dev/taken-over"
)

func (t target) hasOwnerLabel() bool { return t.history.label(OwnerLabel) == t.options.Owner.ID }

// takeOwnership refuses a release that the record may not own, and deletes the conflicting HelmReleases of one that it adopts.
func takeOwnership(ctx context.Context, t target) error {
	conflicting, err := checkOwnership(ctx, t)
	if err != nil || len(conflicting) == 0 {
		return err
	}
	for _, hr := range conflicting {
		object.Report(ctx, "taking the release over from %s", object.RefOf(hr))
		if err := Retire(ctx, t.cluster.client, hr); err != nil {
			return err
		}
	}
	return t.history.read(ctx)
}

// checkOwnership refuses a release that the record may not own, and returns the HelmReleases that adopting it would
// delete. It uses the cached list of HelmReleases, but lists them again before it refuses or returns any.
func checkOwnership(ctx context.Context, t target) (conflicting []*unstructured.Unstructured, err error) {
	for _, refresh := range []bool{false, true} {
		var current ownership
		current, err = ownershipOf(ctx, t, t.history, t.Spec.TargetNamespace, refresh)
		if err != nil {
			return nil, err
		}
		conflicting, err = current.check(t.options.Owner)
		if err == nil && (refresh && len(conflicting) > 0 || current.installed && !current.ownedBy(t.options.Owner.ID)) {
			consent.Used(ctx, v1.AllowAdopt, "take over release %s", t.Ref())
		}
		if err == nil && len(conflicting) == 0 {
			break
		}
	}
	return conflicting, err
}

// checkMove refuses to adopt a release in stateMoved, because Apply would uninstall it.
func checkMove(ctx context.Context, t target, last *helmrelease.Release) error {
	if !t.options.Owner.Adopt || !t.history.installed() {
		return nil
	}
	current, err := ownershipOf(ctx, t, t.history, t.Spec.TargetNamespace, false)
	if err != nil || current.ownedBy(t.options.Owner.ID) {
		return err
	}
	return problem.New("it is chart %s in namespace %s, so taking it over would uninstall it; "+
		"adopt it as it is first, or choose another releaseName", last.Chart.Name(), last.Namespace)
}

// ownership says who owns a release now.
type ownership struct {
	installed bool
	// label is the value of OwnerLabel in the release's history.
	label string
	// helmReleases are all that run the release, whoever owns them.
	helmReleases []*unstructured.Unstructured
}

// ownedBy also looks at the HelmReleases, because a release that Flux installed has no label until it has been ready.
func (o ownership) ownedBy(id string) bool {
	return o.label == id ||
		slices.ContainsFunc(o.helmReleases, func(hr *unstructured.Unstructured) bool { return object.OwnedBy(hr, id) })
}

// check decides whether owner may own the release, and which HelmReleases then conflict with it.
func (o ownership) check(owner object.Owner) (conflicting []*unstructured.Unstructured, err error) {
	const adopt problem.Text = "add Adopt to spec.allow to take it over"
	for _, hr := range o.helmReleases {
		labels := hr.GetLabels()
		switch {
		case object.OwnedBy(hr, owner.ID):
			continue
		case labels[kustomizationLabel] != "":
			return nil, problem.New("it is run by %s, which Kustomization %s/%s would put back; "+
				"take it out of that Kustomization without pruning it, and remove its %s label",
				object.RefOf(hr), labels["kustomize.toolkit.fluxcd.io/namespace"], labels[kustomizationLabel], kustomizationLabel)
		case !owner.Adopt:
			return nil, problem.New("it is run by %s, which is not this record's; %s", object.RefOf(hr), adopt)
		}
		conflicting = append(conflicting, hr)
	}
	switch {
	case !o.installed || o.ownedBy(owner.ID) || owner.Adopt:
		return conflicting, nil
	case o.label != "":
		return nil, problem.New("it was installed for another record; %s", adopt)
	default:
		return nil, problem.New("it is already installed, and not by Slipway; %s", adopt)
	}
}

// helmReleaseIndex caches the cluster's HelmReleases.
type helmReleaseIndex struct {
	mu sync.Mutex
	// byRelease is nil until the first list. Its keys are Ref.String and, for other owners' HelmReleases, installKey.
	byRelease map[string][]*unstructured.Unstructured
}

// ownershipOf returns the ownership of the release whose history is h. It also counts a HelmRelease that stores its
// history elsewhere but has the same release name and target namespace, because Helm cannot tell their objects apart.
func ownershipOf(ctx context.Context, t target, h *history, targetNamespace string, refresh bool) (ownership, error) {
	index := t.cluster.helmReleases
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.byRelease == nil || refresh {
		all, err := t.cluster.client.List(ctx, helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind), "", "")
		if err != nil && !object.IsAbsent(err) {
			return ownership{}, err
		}
		index.byRelease = map[string][]*unstructured.Unstructured{}
		for _, hr := range all {
			ref, local := TargetOf(hr)
			if !local {
				continue
			}
			index.byRelease[ref.String()] = append(index.byRelease[ref.String()], hr)
			if !object.OwnedBy(hr, t.options.Owner.ID) {
				into, _, _ := unstructured.NestedString(hr.Object, "spec", "targetNamespace")
				key := installKey(cmp.Or(into, hr.GetNamespace()), ref.ReleaseName)
				index.byRelease[key] = append(index.byRelease[key], hr)
			}
		}
	}
	running := slices.Concat(index.byRelease[h.ref.String()], index.byRelease[installKey(targetNamespace, h.ref.ReleaseName)])
	return ownership{installed: h.installed(), label: h.label(OwnerLabel), helmReleases: without(running, nil)}, nil
}

func installKey(targetNamespace, releaseName string) string {
	return releaseName + " into " + targetNamespace
}

// TargetOf returns the release that a HelmRelease runs, and whether that release is in the same cluster.
func TargetOf(hr *unstructured.Unstructured) (ref Ref, local bool) {
	spec, _ := hr.Object["spec"].(map[string]any)
	field := func(name string) string {
		value, _ := spec[name].(string)
		return value
	}
	name := cmp.Or(field("releaseName"), strings.TrimPrefix(field("targetNamespace")+"-"+hr.GetName(), "-"))
	if len(name) > 53 { // Flux shortens a name like this to fit Helm's limit.
		name = fmt.Sprintf("%s-%x", name[:40], sha256.Sum256([]byte(name)))[:53]
	}
	namespace := cmp.Or(field("storageNamespace"), hr.GetNamespace())
	return Ref{Name: hr.GetName(), ReleaseName: name, Namespace: namespace}, spec["kubeConfig"] == nil
}

// Retire deletes a HelmRelease and leaves its release installed. It does not need Flux to be running.
func Retire(ctx context.Context, c *object.Client, hr *unstructured.Unstructured) error {
	if err := orphanRelease(ctx, c, hr); err != nil && !object.IsAbsent(err) {
		return fmt.Errorf("retiring %s: %w", object.RefOf(hr), err)
	}
	return nil
}

func orphanRelease(ctx context.Context, c *object.Client, hr *unstructured.Unstructured) error {
	ref := object.RefOf(hr)
	remove := func(ref object.Ref) error {
		return c.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
			return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
		})
	}
	// Flux uninstalls on deletion unless the HelmRelease is suspended.
	hr, err := c.Merge(ctx, ref, map[string]any{"spec": map[string]any{"suspend": true}})
	if err != nil {
		return err
	}
	// For a suspended HelmRelease, Flux also skips deleting the HelmChart that it created from spec.chart.
	if made, _, _ := unstructured.NestedString(hr.Object, "status", "helmChart"); made != "" {
		namespace, name, _ := strings.Cut(made, "/")
		err := remove(object.NewRef(sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind), namespace, name))
		if err != nil && !object.IsAbsent(err) {
			return err
		}
	}
	if err := remove(ref); err != nil {
		return err
	}
	// Flux would now only remove its finalizer. Doing that here works when Flux is not running.
	return object.OnConflict(func() error {
		hr, err := c.Get(ctx, ref)
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(hr.GetFinalizers(), func(f string) bool { return f == helmv2.HelmReleaseFinalizer })
		metadata := map[string]any{"resourceVersion": hr.GetResourceVersion(), "finalizers": others}
		_, err = c.Merge(ctx, ref, map[string]any{"metadata": metadata})
		return err
	})
}

// checkObjectOwners refuses, by name, the objects that the release would take over from another owner.
func checkObjectOwners(ctx context.Context, t target, objects []*unstructured.Unstructured) error {
	return forEach(objects, func(_ int, o *unstructured.Unstructured) error {
		if o.GroupVersionKind() == gvr.Namespace {
			return nil // Helm never deletes it, and it usually exists already, to hold the release's history.
		}
		live, err := t.cluster.find(ctx, o)
		if err != nil || live == nil || object.OwnedBy(live, t.options.Owner.ID) {
			return err
		}
		if len(object.Owners(live)) > 0 {
			return &object.ForeignError{Ref: object.RefOf(live), Owned: true}
		}
		err = checkWithoutAdopt(ctx, t, live)
		if t.options.Owner.Adopt && problem.Is(err) {
			consent.Used(ctx, v1.AllowAdopt, "take over %s", object.RefOf(live))
			return nil
		}
		return err
	})
}

// checkWithoutAdopt refuses a live object that the release may take over only if the record allows Adopt.
func checkWithoutAdopt(ctx context.Context, t target, live *unstructured.Unstructured) error {
	other, annotated := releaseOf(live)
	byHelm := slices.ContainsFunc(live.GetManagedFields(), func(f metav1.ManagedFieldsEntry) bool { return isHelmManager(f.Manager) })
	switch {
	case !annotated && isCRD(live) && byHelm: // It has moved from the chart's crds folder to its templates.
		return nil
	case !annotated:
		return &object.ForeignError{Ref: object.RefOf(live)}
	case !inOtherRelease(live, t.Spec.ReleaseName, t.Spec.TargetNamespace):
		return nil
	}
	// An object may move here from another release of this record, or from one that is gone.
	h, err := readHistory(ctx, t.cluster, other)
	if err != nil {
		return err
	}
	current, err := ownershipOf(ctx, t, h, other.Namespace, false)
	if err != nil || !current.installed && len(current.helmReleases) == 0 || current.ownedBy(t.options.Owner.ID) {
		return err
	}
	return problem.New("%s belongs to release %s, which is not this record's; "+
		"uninstall that, or add Adopt to spec.allow to take the object over", object.RefOf(live), other)
}

// takesOver reports whether a live object is not yet the release's, and is of a kind that Helm may delete.
func (r Release) takesOver(live *unstructured.Unstructured) bool {
	if live == nil || isCRD(live) || live.GroupVersionKind() == gvr.Namespace {
		return false
	}
	current, _ := releaseOf(live)
	return current != Ref{ReleaseName: r.Spec.ReleaseName, Namespace: r.Spec.TargetNamespace}
}

// markTakenOver annotates an object that the release is about to take over, so that no remediation deletes it. It
// updates live in place.
func markTakenOver(ctx context.Context, t target, live *unstructured.Unstructured) error {
	if !t.takesOver(live) || live.GetAnnotations()[takenOverAnnotation] != "" {
		return nil
	}
	marked, err := annotate(ctx, t.cluster.client, object.RefOf(live), takenOverAnnotation, "true")
	if err == nil {
		*live = *marked
	}
	return err
}

// wasTakenOver reports whether a live object has the takenOverAnnotation, or was created before the given time.
func wasTakenOver(live *unstructured.Unstructured, since time.Time) bool {
	return !isHook(live) && (live.GetAnnotations()[takenOverAnnotation] != "" || live.GetCreationTimestamp().Time.Before(since))
}

// KeepFromHelm sets Helm's keep policy on an object that another step has taken over from a release, so that neither
// that release's next upgrade nor its uninstall deletes it. It leaves any other object alone.
func KeepFromHelm(ctx context.Context, client *object.Client, live *unstructured.Unstructured) error {
	if _, annotated := releaseOf(live); !annotated {
		return nil
	}
	return setKeepPolicy(ctx, client, live)
}

func setKeepPolicy(ctx context.Context, client *object.Client, live *unstructured.Unstructured) (err error) {
	if !hasKeepPolicy(live) {
		_, err = annotate(ctx, client, object.RefOf(live), kube.ResourcePolicyAnno, kube.KeepPolicy)
	}
	return err
}
