package object

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/base/problem"
)

// ownerPrefix, followed by an owner's ID, is an annotation whose value is a digest of what that owner applied.
const ownerPrefix = "owner.slipway.dev/"

// Owner identifies the caller on whose behalf objects are written. Slipway uses one for each cluster's record.
type Owner struct {
	// ID is stored in an annotation on the owner's objects. It must be valid as the name part of an annotation key.
	ID string
	// Adopt lets Apply take over an existing object that has no owner. An object of another owner is never taken over.
	Adopt bool
	// Share lets Apply add this owner to an object of other owners, if all of them apply the same contents.
	Share bool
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

// mayWrite returns a *ForeignError unless the owner may apply contents with this digest over live.
func (o Owner) mayWrite(live *unstructured.Unstructured, digest string) error {
	ours, others := OwnedBy(live, o.ID), o.others(live)
	if len(others) == 0 && !ours && !o.Adopt {
		return &ForeignError{Ref: RefOf(live)}
	}
	if len(others) > 0 && !ours && !o.Share {
		return &ForeignError{Ref: RefOf(live), Owned: true}
	}
	for _, theirs := range others {
		if theirs != digest {
			return &ForeignError{Ref: RefOf(live), Owned: true, Differs: true}
		}
	}
	return nil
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

func (c *Client) removeOwner(ctx context.Context, live *unstructured.Unstructured, owner Owner) error {
	_, err := c.Merge(ctx, RefOf(live), map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(),
		"annotations":     map[string]any{ownerPrefix + owner.ID: nil},
	}})
	return err
}
