package object

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/internal/base/problem"
)

// FieldManager is the field manager of every write that this package makes.
const FieldManager = "slipway"

const (
	// discoveryLag is how long a kind may take to appear in discovery once its CRD is established.
	discoveryLag = 5 * time.Second
	// createOnlyVersion is a resourceVersion that no object has. The server ignores it on a create, and answers Conflict if
	// someone has created the object since it was read.
	createOnlyVersion = "1"
)

// Apply makes the live object match o by server-side apply, which keeps the fields of other field managers. It writes
// nothing if nothing would change. It returns a *ForeignError if the object exists and owner may not write it.
func (c *Client) Apply(ctx context.Context, o *unstructured.Unstructured, owner Owner) (change Change, err error) {
	if _, err := c.mapper.Find(o.GroupVersionKind()); meta.IsNoMatchError(err) {
		lag, cancel := context.WithTimeout(ctx, discoveryLag)
		defer cancel()
		if c.waitServed(lag, o.GroupVersionKind()) != nil {
			return Change{}, fmt.Errorf("applying %s: %w; install its CRD first", RefOf(o), err)
		}
	}
	err = OnConflict(func() error {
		attempt, err := c.newApplyAttempt(ctx, o, owner)
		if err != nil {
			return err
		}
		change = Change{Ref: RefOf(attempt.manifest), Action: Create}
		if attempt.pending != nil {
			change, err = c.notePending(ctx, attempt)
			return err
		}
		if attempt.live != nil {
			same, err := c.unchanged(ctx, attempt)
			if same || err != nil {
				change.Action, change.Object = Unchanged, attempt.live
				return err
			}
			change.Action = Update
			if attempt.sameDigest {
				change.Drifted = attempt.live
			}
		}
		change.Object, err = c.serverSideApply(ctx, attempt)
		return err
	})
	return change, err
}

// Diff returns the change that Apply would make, and writes nothing. The server validates the change in a dry run.
func (c *Client) Diff(ctx context.Context, o *unstructured.Unstructured, owner Owner) (change Change, err error) {
	err = OnConflict(func() error {
		attempt, err := c.newApplyAttempt(ctx, o, owner)
		if err != nil {
			return err
		}
		change = Change{Ref: RefOf(attempt.manifest), Action: Unchanged, Object: attempt.live}
		if attempt.knownUnchanged() {
			return nil
		}
		result, err := c.serverSideApply(ctx, attempt, metav1.DryRunAll)
		switch {
		case attempt.live == nil && IsAbsent(err):
			change.Action, change.Note = Unchecked, "its namespace or CRD is yet to come"
			change = change.WithDiff(nil, attempt.manifest)
		case err != nil:
			return err
		case attempt.live == nil:
			change.Action = Create
			change = change.WithDiff(nil, attempt.manifest)
		case !equivalent(attempt.live, result):
			change.Action = Update
			change = change.WithDiff(attempt.live, result)
			if !OwnedBy(attempt.live, owner.ID) {
				change.Note = "taken over"
			}
			if attempt.pending != nil {
				change.Pending, change.Note = true, pendingNote
			}
		}
		return nil
	})
	return change, err
}

// Restore corrects drift without rolling out a change. It calls Apply only if the object is absent, or if owner last
// applied it with the same contents as o.
func (c *Client) Restore(ctx context.Context, o *unstructured.Unstructured, owner Owner) error {
	attempt, err := c.newApplyAttempt(ctx, o, owner)
	if err != nil || attempt.live != nil && !attempt.sameDigest {
		return err
	}
	change, err := c.Apply(ctx, o, owner)
	if err == nil && change.Writes() {
		drift.Found(ctx, change.Ref, change.Drifted, change.Object, true)
	}
	return err
}

// applyAttempt is a manifest that is ready to be applied over the live object as it was just read.
type applyAttempt struct {
	manifest *unstructured.Unstructured
	// live is nil if the object is absent.
	live *unstructured.Unstructured
	// sameDigest is true if the owner last applied these same contents.
	sameDigest bool
	// pending is set if the other owners do not want these contents yet. It holds the annotation that says that this one does.
	pending map[string]string
	// managedFields, if set, replace those of live before the apply.
	managedFields []metav1.ManagedFieldsEntry
}

const pendingNote = "once the other clusters that use it want the same"

// notePending stores the annotation of a pending change, unless the object has it.
func (c *Client) notePending(ctx context.Context, a *applyAttempt) (change Change, err error) {
	change = Change{Ref: RefOf(a.manifest), Action: Unchanged, Pending: true, Note: pendingNote, Object: a.live}
	if !labels.SelectorFromValidatedSet(a.pending).Matches(labels.Set(a.live.GetAnnotations())) {
		change.Object, err = c.Merge(ctx, change.Ref, map[string]any{"metadata": map[string]any{
			"resourceVersion": a.live.GetResourceVersion(), "annotations": a.pending,
		}})
	}
	return change, err
}

// newApplyAttempt reads the live object and checks that owner may write it. The manifest gets the owner annotations, and
// the resourceVersion that was checked, so that the write fails with Conflict if the object has changed since.
func (c *Client) newApplyAttempt(ctx context.Context, o *unstructured.Unstructured, owner Owner) (*applyAttempt, error) {
	if owner.ID == "" {
		return nil, errors.New("applying " + RefOf(o).String() + ": the owner has no ID")
	}
	manifest, err := normalised(o)
	if err != nil {
		return nil, err
	}
	if namespaced, err := c.Namespaced(o.GroupVersionKind()); err == nil && !namespaced {
		manifest.SetNamespace("")
	} else if err == nil && manifest.GetNamespace() == "" {
		return nil, problem.New("%s has no namespace; set metadata.namespace", RefOf(o))
	}
	live, err := c.Find(ctx, RefOf(manifest))
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(manifest.Object)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", RefOf(manifest), err)
	}
	sum := sha256.Sum256(content)
	digest := hex.EncodeToString(sum[:12])

	attempt := &applyAttempt{manifest: manifest, live: live}
	annotations := map[string]string{ownerPrefix + owner.ID: digest}
	maps.Copy(annotations, manifest.GetAnnotations())
	manifest.SetResourceVersion(createOnlyVersion)
	manifest.SetAnnotations(annotations)
	if live == nil {
		return attempt, nil
	}
	pending, err := owner.mayWrite(live, digest)
	if err != nil {
		return nil, err
	}
	if live.GetDeletionTimestamp() != nil {
		return nil, fmt.Errorf("%s is being deleted; try again when it is gone", RefOf(live))
	}
	if len(Owners(live)) == 0 {
		consent.Used(ctx, v1.AllowAdopt, "take over %s", RefOf(live))
	}
	for key, theirs := range owner.others(live) {
		annotations[key] = digest
		if strings.HasPrefix(theirs, digest+",") { // The contents stay, and so does the change that this owner waits for.
			annotations[key] = theirs
		}
	}
	manifest.SetAnnotations(annotations)
	last := live.GetAnnotations()[ownerPrefix+owner.ID]
	attempt.sameDigest = last == digest
	if applied, _, _ := strings.Cut(last, ","); pending {
		attempt.pending = map[string]string{ownerPrefix + owner.ID: applied + "," + digest}
	}
	if owner.Sole && !attempt.sameDigest {
		attempt.managedFields = withoutShares(live)
	}
	if err := c.keepFilled(ctx, attempt, owner); err != nil {
		return nil, err
	}
	manifest.SetResourceVersion(live.GetResourceVersion())
	return attempt, nil
}

// knownUnchanged reports whether it is certain, without a dry run, that the apply would change nothing: the same contents
// were applied last, no other manager has set a field, and no field was removed.
func (a *applyAttempt) knownUnchanged() bool {
	byOthers := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && entry.Subresource != "status"
	}
	return a.sameDigest && !slices.ContainsFunc(a.live.GetManagedFields(), byOthers) && contains(a.live.Object, a.manifest.Object)
}

// unchanged reports whether the apply would leave the live object as it is. It makes a dry run only if it has to.
func (c *Client) unchanged(ctx context.Context, a *applyAttempt) (bool, error) {
	if !a.sameDigest {
		return false, nil
	}
	if a.knownUnchanged() {
		return true, nil
	}
	result, err := c.serverSideApply(ctx, a, metav1.DryRunAll)
	return err == nil && equivalent(a.live, result), err
}

func (c *Client) serverSideApply(ctx context.Context, a *applyAttempt, dryRun ...string) (*unstructured.Unstructured, error) {
	options := metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict}
	result, err := c.Send(ctx, ServerSideApply{Manifest: a.manifest, Live: a.live, ManagedFields: a.managedFields, Options: options})
	switch {
	case err == nil:
		return result, nil
	case IsRefusal(err):
		return nil, Refusal(ExplainRefusal(RefOf(a.manifest), err))
	default:
		return nil, fmt.Errorf("applying %s: %w", RefOf(a.manifest), err)
	}
}
