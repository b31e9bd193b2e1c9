// Package volumes keeps volume claims from being deleted as a side effect: by the garbage collector when their owner
// is deleted, or by a StatefulSet's retention policy.
package volumes

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

var statefulSetKind = appsv1.SchemeGroupVersion.WithKind("StatefulSet")

// Is reports whether o is a PersistentVolumeClaim or a PersistentVolume.
func Is(o *unstructured.Unstructured) bool {
	return o.GroupVersionKind() == gvr.PersistentVolumeClaim || o.GroupVersionKind() == gvr.PersistentVolume
}

// DeletedWith reports whether o is a StatefulSet whose claims are deleted with it.
func DeletedWith(o *unstructured.Unstructured) bool { return deletes(o, "whenDeleted") }

// DeletedByScaling reports whether o is a StatefulSet whose claims are deleted when it is scaled down.
func DeletedByScaling(o *unstructured.Unstructured) bool { return deletes(o, "whenScaled") }

func deletes(o *unstructured.Unstructured, when string) bool {
	policy, _, _ := unstructured.NestedString(o.Object, "spec", "persistentVolumeClaimRetentionPolicy", when)
	templates, _, _ := unstructured.NestedSlice(o.Object, "spec", "volumeClaimTemplates")
	return o.GroupVersionKind() == statefulSetKind && policy == "Delete" && len(templates) > 0
}

// CheckScale refuses to apply desired over live if that would delete claims by scaling down, unless allowed is set.
func CheckScale(ctx context.Context, live, desired *unstructured.Unstructured, allowed bool) error {
	if live == nil || !DeletedByScaling(desired) {
		return nil
	}
	from, _, _ := unstructured.NestedInt64(live.Object, "spec", "replicas")
	to, set, _ := unstructured.NestedNumberAsFloat64(desired.Object, "spec", "replicas")
	if !set || int64(to) >= from {
		return nil
	}
	if allowed {
		consent.Used(ctx, v1.AllowDeleteVolumes, "scale %s from %d to %d, which deletes claims", object.RefOf(live), from, int64(to))
		return nil
	}
	return problem.New("scaling %s from %d to %d would delete volume claims; "+
		"set its persistentVolumeClaimRetentionPolicy.whenScaled to Retain, or add DeleteVolumes to spec.allow",
		object.RefOf(live), from, int64(to))
}

// Owned returns the claims that the garbage collector would delete with a StatefulSet or a custom resource, also by way
// of a StatefulSet that the custom resource owns.
func Owned(ctx context.Context, client *object.Client, live *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	_, claims, err := dependants(ctx, client, live)
	return claims, err
}

// dependants returns the claims that would be deleted with live, and their owners.
func dependants(ctx context.Context, client *object.Client,
	live *unstructured.Unstructured) (owners, claims []*unstructured.Unstructured, err error) {
	custom := !scheme.Scheme.Recognizes(live.GroupVersionKind())
	if !custom && live.GroupVersionKind() != statefulSetKind {
		return nil, nil, nil
	}
	claims, err = list(ctx, client, gvr.PersistentVolumeClaim, live.GetNamespace())
	claims = slices.DeleteFunc(claims, func(claim *unstructured.Unstructured) bool { return len(claim.GetOwnerReferences()) == 0 })
	if err != nil || len(claims) == 0 {
		return nil, nil, err
	}
	owners = []*unstructured.Unstructured{live}
	if custom {
		sets, err := list(ctx, client, statefulSetKind, live.GetNamespace())
		if err != nil {
			return nil, nil, err
		}
		owners = append(owners, ownedBy(sets, owners)...)
	}
	return owners, ownedBy(claims, owners), nil
}

func list(ctx context.Context, client *object.Client, kind schema.GroupVersionKind,
	namespace string) ([]*unstructured.Unstructured, error) {
	all, err := client.List(ctx, kind, namespace, "")
	return all, object.IgnoreAbsent(err)
}

func ownedBy(objects, owners []*unstructured.Unstructured) []*unstructured.Unstructured {
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(o.GetOwnerReferences(), namesOneOf(owners))
	})
}

func namesOneOf(owners []*unstructured.Unstructured) func(metav1.OwnerReference) bool {
	return func(reference metav1.OwnerReference) bool {
		return slices.ContainsFunc(owners, func(owner *unstructured.Unstructured) bool { return owner.GetUID() == reference.UID })
	}
}

// BeforeDelete must succeed before live is deleted. Unless allowed is set, it refuses a volume and a namespace that has
// claims, and removes the owner references from the claims that would be deleted with live.
func BeforeDelete(ctx context.Context, client *object.Client, live *unstructured.Unstructured, allowed bool) error {
	if allowed {
		return NoteDelete(ctx, client, live)
	}
	contained, err := containedIn(ctx, client, live)
	if err != nil {
		return err
	}
	if len(contained) > 0 {
		return problem.New("%s would be deleted; add DeleteVolumes to spec.allow", object.RefOf(contained[0]))
	}
	owners, claims, err := dependants(ctx, client, live)
	if err != nil || len(claims) == 0 {
		return err
	}
	for _, owner := range owners {
		if err := retain(ctx, client, owner); err != nil {
			return err
		}
	}
	for _, claim := range claims {
		if err := orphan(ctx, client, object.RefOf(claim), owners); err != nil {
			return err
		}
		object.Report(ctx, "kept %s", object.RefOf(claim))
	}
	return nil
}

// NoteDelete reports the use of DeleteVolumes for each volume that is deleted with live.
func NoteDelete(ctx context.Context, client *object.Client, live *unstructured.Unstructured) error {
	contained, err := containedIn(ctx, client, live)
	if err != nil {
		return err
	}
	owned, err := Owned(ctx, client, live)
	for _, volume := range slices.Concat(contained, owned) {
		consent.Used(ctx, v1.AllowDeleteVolumes, "delete %s", object.RefOf(volume))
	}
	return err
}

// containedIn returns live if it is a volume or a claim, and its claims if it is a namespace.
func containedIn(ctx context.Context, client *object.Client, live *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	switch {
	case Is(live):
		return []*unstructured.Unstructured{live}, nil
	case live.GroupVersionKind() == gvr.Namespace:
		return list(ctx, client, gvr.PersistentVolumeClaim, live.GetName())
	}
	return nil, nil
}

// retain sets a StatefulSet's whenDeleted to Retain, and waits until its controller stops adding owner references to claims.
func retain(ctx context.Context, client *object.Client, owner *unstructured.Unstructured) error {
	if !DeletedWith(owner) {
		return nil
	}
	policy := map[string]any{"persistentVolumeClaimRetentionPolicy": map[string]any{"whenDeleted": "Retain"}}
	patched, err := client.Merge(ctx, object.RefOf(owner), map[string]any{"spec": policy})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return client.Wait(ctx, object.RefOf(owner), func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return true, "", nil
		}
		observed, _, _ := unstructured.NestedInt64(o.Object, "status", "observedGeneration")
		return observed >= patched.GetGeneration(), "its controller has not seen that its claims are to be retained", nil
	})
}

func orphan(ctx context.Context, client *object.Client, ref object.Ref, owners []*unstructured.Unstructured) error {
	return object.OnConflict(func() error {
		claim, err := client.Find(ctx, ref)
		if claim == nil {
			return err
		}
		_, err = client.Merge(ctx, ref, map[string]any{"metadata": map[string]any{
			"resourceVersion": claim.GetResourceVersion(),
			"ownerReferences": slices.DeleteFunc(claim.GetOwnerReferences(), namesOneOf(owners)),
		}})
		return err
	})
}
