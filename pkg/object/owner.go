package object

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway.dev/slipway/internal/base/managed"
	"slipway.dev/slipway/internal/base/problem"
)

// ownerPrefix, followed by an owner's ID, is an annotation whose value is a digest of what that owner applied. On a shared
// object, a comma and another digest may follow: the contents that the owner wants, and is waiting for the others to want.
const ownerPrefix = "owner.slipway.dev/"

// Owner identifies the caller on whose behalf objects are written. Slipway uses one for each cluster's record.
type Owner struct {
	// ID is stored in an annotation on the owner's objects. It must be valid as the name part of an annotation key.
	ID string
	// Adopt lets Apply take over an existing object that has no owner. An object of another owner is never taken over.
	Adopt bool
	// Share lets Apply add this owner to an object of other owners, if all of them apply the same contents. Such an object
	// changes when the last of its owners applies the same change.
	Share bool
	// KeepFilled makes Apply leave a value that a controller has given to an empty string of a custom resource's spec, for as
	// long as the manifest is unchanged. A value from a webhook is always left.
	KeepFilled bool
	// Sole makes Apply remove a field that the manifest drops, even if a tool such as kubectl had set it to the same value before.
	// A controller's share in a field is left, and so is any share in spec.replicas.
	Sole bool
}

// ForeignError is returned by Apply and Diff for an existing object that the Owner may not write.
type ForeignError struct {
	// Ref names the object.
	Ref Ref
	// Owned is true if the object has another owner. Otherwise it has none, and Owner.Adopt would take it over.
	Owned bool
	// Differs is true if the object could be shared, but another owner applied other contents.
	Differs bool
}

func (e *ForeignError) Error() string { return e.Unwrap().Error() }

// Unwrap marks the error as bad input.
func (e *ForeignError) Unwrap() error {
	switch {
	case e.Differs:
		return problem.New("%s is also used by another cluster, with different contents; give each cluster's copy its own name", e.Ref)
	case e.Owned:
		return problem.New("%s belongs to another cluster's record; use another name", e.Ref)
	default:
		return problem.New("%s exists and was not made by Slipway; remove it, or add Adopt to spec.allow to take it over", e.Ref)
	}
}

// OwnedBy reports whether id is one of o's owners.
func OwnedBy(o *unstructured.Unstructured, id string) bool {
	_, owned := o.GetAnnotations()[ownerPrefix+id]
	return owned
}

// Owners returns the sorted IDs of o's owners.
func Owners(o *unstructured.Unstructured) (ids []string) {
	for key := range o.GetAnnotations() {
		if id, found := strings.CutPrefix(key, ownerPrefix); found {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// others returns the annotations of live's other owners.
func (o Owner) others(live *unstructured.Unstructured) map[string]string {
	found := map[string]string{}
	for key, digest := range live.GetAnnotations() {
		if strings.HasPrefix(key, ownerPrefix) && key != ownerPrefix+o.ID {
			found[key] = digest
		}
	}
	return found
}

// mayWrite returns a *ForeignError unless the owner may apply contents with this digest over live. pending is true if it may
// once the other owners want the same contents.
func (o Owner) mayWrite(live *unstructured.Unstructured, digest string) (pending bool, _ error) {
	ours, others := OwnedBy(live, o.ID), o.others(live)
	if len(others) == 0 && !ours && !o.Adopt {
		return false, &ForeignError{Ref: RefOf(live)}
	}
	if len(others) > 0 && !ours && !o.Share {
		return false, &ForeignError{Ref: RefOf(live), Owned: true}
	}
	for _, theirs := range others {
		switch applied, wanted, _ := strings.Cut(theirs, ","); {
		case applied == digest || ours && wanted == digest:
		case ours && o.Share:
			return true, nil
		default:
			return false, &ForeignError{Ref: RefOf(live), Owned: true, Differs: true}
		}
	}
	return false, nil
}

// Delete deletes one of owner's objects, and does not wait until it is gone. It does nothing to an object that is absent or
// is not owner's. From an object that has other owners too, it only removes owner's annotation.
func (c *Client) Delete(ctx context.Context, ref Ref, owner Owner) (change Change, err error) {
	err = OnConflict(func() error {
		live, err := c.FindAnyVersion(ctx, ref)
		change = Change{Ref: ref, Action: Unchanged, Object: live}
		switch {
		case err != nil || live == nil:
			return err
		case !OwnedBy(live, owner.ID):
			change.Action, change.Note = Keep, "it is not ours"
			return nil
		case len(owner.others(live)) > 0:
			change.Action, change.Note = Keep, "another cluster uses it"
			return c.removeOwner(ctx, live, owner)
		}
		change.Action = Delete
		if live.GetDeletionTimestamp() != nil {
			return nil
		}
		options := metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationBackground),
			Preconditions:     &metav1.Preconditions{ResourceVersion: new(live.GetResourceVersion())},
		}
		return c.Do(ctx, RefOf(live), func(ctx context.Context, r dynamic.ResourceInterface) error {
			return r.Delete(ctx, ref.Name, options)
		})
	})
	if IgnoreAbsent(err) != nil {
		return change, fmt.Errorf("deleting %s: %w", ref, err)
	}
	return change, nil
}

// Disown removes owner's annotation from an object and changes nothing else, so that another owner can adopt it.
func (c *Client) Disown(ctx context.Context, ref Ref, owner Owner) error {
	err := OnConflict(func() error {
		live, err := c.FindAnyVersion(ctx, ref)
		if err != nil || live == nil || !OwnedBy(live, owner.ID) {
			return err
		}
		return c.removeOwner(ctx, live, owner)
	})
	if IgnoreAbsent(err) != nil {
		return fmt.Errorf("letting go of %s: %w", ref, err)
	}
	return nil
}

// RestoreOwners gives an object that owner has deleted and applied again the other owners of the deleted one.
func (c *Client) RestoreOwners(ctx context.Context, deleted *unstructured.Unstructured, owner Owner) error {
	annotations := deleted.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return !strings.Contains(key, ".slipway.dev/") || key == ownerPrefix+owner.ID
	})
	if len(annotations) == 0 {
		return nil
	}
	live, err := c.Get(ctx, RefOf(deleted))
	if err != nil {
		return err
	}
	for key := range owner.others(deleted) {
		annotations[key] = live.GetAnnotations()[ownerPrefix+owner.ID]
	}
	_, err = c.Merge(ctx, RefOf(live), map[string]any{"metadata": map[string]any{"annotations": annotations}})
	return err
}

// withoutShares returns live's managedFields without the share that tools other than controllers have in the fields of FieldManager.
// It returns nil if they have none. A controller is known by its writes to the status.
func withoutShares(live *unstructured.Unstructured) []metav1.ManagedFieldsEntry {
	all := managed.Entries(live.GetManagedFields())
	tools, rest := all.Split(func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && !slices.ContainsFunc(all, func(other metav1.ManagedFieldsEntry) bool {
			return other.Manager == entry.Manager && other.Subresource != ""
		})
	})
	own, _ := all.Split(func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
	shared := own.Fields().Intersection(tools.Fields()).Difference(fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "replicas")))
	if shared.Empty() {
		return nil
	}
	return append(rest, tools.Without(shared)...)
}

func (c *Client) removeOwner(ctx context.Context, live *unstructured.Unstructured, owner Owner) error {
	_, err := c.Merge(ctx, RefOf(live), map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(),
		"annotations":     map[string]any{ownerPrefix + owner.ID: nil},
	}})
	return err
}
