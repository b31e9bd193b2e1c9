package object

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// Delete asks for the deletion of one of the owner's objects, and does not wait for it. An object that is absent or
// is not the owner's is left alone; one that others share is left to them.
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
			return c.letGo(ctx, live, owner)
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
	if err != nil && !IsAbsent(err) {
		return change, fmt.Errorf("deleting %s: %w", ref, err)
	}
	return change, nil
}

// Disown removes the owner's mark from an object and changes nothing else, so that another owner can adopt it.
func (c *Client) Disown(ctx context.Context, ref Ref, owner Owner) error {
	err := OnConflict(func() error {
		live, err := c.FindAnyVersion(ctx, ref)
		if err != nil || live == nil || !OwnedBy(live, owner.ID) {
			return err
		}
		return c.letGo(ctx, live, owner)
	})
	if err != nil && !IsAbsent(err) {
		return fmt.Errorf("letting go of %s: %w", ref, err)
	}
	return nil
}

// FindAnyVersion reads an object even if the version of its API that an inventory stored is no longer served. It
// returns nil for one that is absent.
func (c *Client) FindAnyVersion(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	live, err := c.find(ctx, ref)
	if live != nil || err != nil {
		return live, err
	}
	gvk := ref.GroupVersionKind()
	if _, err := c.mapper.Find(gvk); !IsAbsent(err) {
		return nil, err
	}
	preferred, err := c.mapper.Find(gvk.GroupKind().WithVersion(""))
	if IsAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return c.find(ctx, NewRef(preferred.GroupVersionKind, ref.Namespace, ref.Name))
}

func (c *Client) letGo(ctx context.Context, live *unstructured.Unstructured, owner Owner) error {
	_, err := c.Merge(ctx, RefOf(live), map[string]any{"metadata": map[string]any{
		"resourceVersion": live.GetResourceVersion(),
		"annotations":     map[string]any{ownerPrefix + owner.ID: nil},
	}})
	return err
}

// Merge sends a JSON merge patch, whoever owns the object, and returns the result.
func (c *Client) Merge(ctx context.Context, ref Ref, patch any, subresource ...string) (result *unstructured.Unstructured, err error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch for %s: %w", ref, err)
	}
	err = c.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		result, err = r.Patch(ctx, ref.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: FieldManager}, subresource...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("patching %s: %w", ref, err)
	}
	return result, nil
}
