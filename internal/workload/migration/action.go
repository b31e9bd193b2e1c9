package migration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/job"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// patchedAnnotation holds the mark of the last action that sent a JSON patch to an object.
	patchedAnnotation = "slipway.dev/migration"
	// patchManager differs from the manager that applies objects, so that a patched field of theirs shows as drift.
	patchManager = "slipway-migration"
)

// actionRunner carries out one action. Whatever it does is safe to do again under the same mark.
type actionRunner struct {
	Options
	// mark is unique to this action in this attempt.
	mark string

	// completed is the action's Job, if it has one. It may expire once the log shows the action as done.
	completed *job.Job
}

func (r *actionRunner) run(ctx context.Context, action platform.Action) error {
	switch {
	case action.Patch != nil:
		return r.patch(ctx, *action.Patch)
	case action.Delete != nil:
		return r.delete(ctx, *action.Delete)
	case action.Job != nil:
		return r.job(ctx, action.Job)
	case action.Forget != nil:
		return r.Forget(ctx, *action.Forget)
	default:
		return r.apply(ctx, action.Apply)
	}
}

func (r *actionRunner) job(ctx context.Context, manifest *unstructured.Unstructured) (err error) {
	r.completed, err = job.New(manifest, r.Owner.ID+"/"+r.mark)
	if err != nil {
		return err
	}
	return r.completed.Run(ctx, r.Client, r.Owner)
}

func (r *actionRunner) apply(ctx context.Context, manifests []*unstructured.Unstructured) error {
	var applied []*unstructured.Unstructured
	for _, manifest := range manifests {
		if r.KeepCRDs && manifest.GroupVersionKind().GroupKind() == gvr.CRD.GroupKind() {
			// An older definition could drop fields or versions that stored objects use.
			live, err := r.Client.Find(ctx, object.RefOf(manifest))
			if err != nil {
				return err
			}
			if live != nil {
				continue
			}
		}
		change, err := r.Client.Apply(ctx, manifest, r.Owner)
		if err != nil {
			return err
		}
		applied = append(applied, change.Object)
	}
	for _, live := range applied {
		if err := r.Client.WaitReady(ctx, live); err != nil {
			return err
		}
	}
	return nil
}

// pickToChange returns a target's objects once it is safe to change them.
func (r *actionRunner) pickToChange(ctx context.Context, target platform.Target) ([]*unstructured.Unstructured, error) {
	found, err := pick(ctx, r.Client, target)
	if err == nil {
		err = r.BeforeChange(ctx, found)
	}
	return found, err
}

func (r *actionRunner) delete(ctx context.Context, target platform.Target) error {
	found, err := r.pickToChange(ctx, target)
	if err != nil {
		return err
	}
	for _, o := range found {
		if err := volumes.BeforeDelete(ctx, r.Client, o, r.DeleteVolumes); err != nil {
			return err
		}
	}
	for _, o := range found {
		if err := object.OnConflict(func() error { return r.deletePicked(ctx, o) }); err != nil && !object.IsAbsent(err) {
			return fmt.Errorf("deleting %s: %w", object.RefOf(o), err)
		}
	}
	for _, o := range found {
		// A controller may make another of the same name at once, and that one is not waited for.
		err := r.Client.Wait(ctx, object.RefOf(o), func(now *unstructured.Unstructured) (bool, string, error) {
			if now != nil && now.GetUID() != o.GetUID() {
				return true, "", nil
			}
			return object.Gone(now)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deletePicked deletes o, and never a newer object that has taken its name.
func (r *actionRunner) deletePicked(ctx context.Context, o *unstructured.Unstructured) error {
	err := r.Client.Do(ctx, object.RefOf(o), func(ctx context.Context, resource dynamic.ResourceInterface) error {
		return resource.Delete(ctx, o.GetName(), metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationBackground),
			Preconditions:     &metav1.Preconditions{UID: new(o.GetUID())},
		})
	})
	if apierrors.IsConflict(err) {
		if now, readErr := r.Client.Get(ctx, object.RefOf(o)); readErr != nil || now.GetUID() != o.GetUID() {
			return readErr
		}
	}
	return err
}

func (r *actionRunner) patch(ctx context.Context, patch platform.Patch) error {
	found, err := r.pickToChange(ctx, patch.Target)
	if err != nil {
		return err
	}
	var failures []error
	for _, o := range found {
		err := r.Client.Do(ctx, object.RefOf(o), func(ctx context.Context, resource dynamic.ResourceInterface) (err error) {
			body := patch.Body
			if patch.Type == types.JSONPatchType {
				body, err = r.markedPatch(ctx, resource, o.GetName(), body)
				if body == nil {
					return err
				}
			}
			options := metav1.PatchOptions{FieldManager: patchManager, FieldValidation: metav1.FieldValidationStrict}
			_, err = resource.Patch(ctx, o.GetName(), patch.Type, body, options)
			return err
		})
		if err != nil && !object.IsAbsent(err) {
			failures = append(failures, fmt.Errorf("patching %s: %w", object.RefOf(o), err))
		}
	}
	return errors.Join(failures...)
}

// markedPatch makes a JSON patch set this action's mark, and returns nil for an object that has it. Unlike a merge patch, a
// JSON patch that is sent twice can append twice, or fail on what it removed.
func (r *actionRunner) markedPatch(ctx context.Context, resource dynamic.ResourceInterface, name string, body []byte) ([]byte, error) {
	live, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil || live.GetAnnotations()[patchedAnnotation] == r.mark {
		return nil, err
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(body, &operations); err != nil {
		return nil, fmt.Errorf("the patch is not a list of operations: %w", err)
	}
	if len(live.GetAnnotations()) == 0 {
		operations = append([]json.RawMessage{[]byte(`{"op":"add","path":"/metadata/annotations","value":{}}`)}, operations...)
	}
	mark := fmt.Appendf(nil, `{"op":"add","path":"/metadata/annotations/slipway.dev~1migration","value":%q}`, r.mark)
	return json.Marshal(append(operations, mark))
}

// pick returns the objects that a target names. A kind that is not served has none.
func pick(ctx context.Context, client *object.Client, target platform.Target) ([]*unstructured.Unstructured, error) {
	found, err := read(ctx, client, target)
	if object.IsAbsent(err) {
		return nil, nil
	}
	if err != nil || target.Where == "" {
		return found, err
	}
	where, err := object.Expression(target.Where)
	if err != nil {
		return nil, err
	}
	var picked []*unstructured.Unstructured
	for _, o := range found {
		met, _, err := where(o)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", object.RefOf(o), err)
		}
		if met {
			picked = append(picked, o)
		}
	}
	return picked, nil
}

func read(ctx context.Context, client *object.Client, target platform.Target) ([]*unstructured.Unstructured, error) {
	ref := refOf(target)
	if target.Name == "" {
		return client.List(ctx, ref.GroupVersionKind(), target.Namespace, target.Selector)
	}
	if namespaced, err := client.Namespaced(ref.GroupVersionKind()); err == nil && namespaced && ref.Namespace == "" {
		return nil, problem.New("%s has no namespace; set one in the migration", ref)
	}
	o, err := client.Get(ctx, ref)
	return []*unstructured.Unstructured{o}, err
}

// refOf returns a Ref for messages and plans. A target with no name gets its selector as the name.
func refOf(target platform.Target) object.Ref {
	ref := object.Ref{APIVersion: target.APIVersion, Kind: target.Kind, Namespace: target.Namespace, Name: target.Name}
	if target.Name == "" {
		ref.Name = "[" + target.Selector + "]"
	}
	return ref
}

// Changes lists what the migration would do. Nothing is dry-run, because each action depends on those before it.
func (p Pending) Changes() []object.Change {
	verb := "runs"
	if p.Undo {
		verb = "is undone"
	}
	changes := []object.Change{{Ref: object.Ref{Kind: "Migration", Name: p.String()}, Action: object.Update, Note: verb}}
	for _, action := range p.Actions() {
		for _, change := range changesOf(action) {
			if action.If != nil {
				change.Note += ", if its condition holds"
			}
			// A down was rendered by an earlier run, so it is unknown what in it came from a secret.
			if p.Undo {
				change = change.WithDiff(nil, nil)
			}
			changes = append(changes, change)
		}
	}
	return changes
}

func changesOf(action platform.Action) []object.Change {
	switch {
	case action.Patch != nil:
		return []object.Change{{Ref: refOf(action.Patch.Target), Action: object.Update, Note: "patch"}}
	case action.Delete != nil:
		return []object.Change{{Ref: refOf(*action.Delete), Action: object.Delete, Note: "delete"}}
	case action.Job != nil:
		return []object.Change{object.Change{Ref: object.RefOf(action.Job), Action: object.Create, Note: "run"}.WithDiff(nil, action.Job)}
	case action.Forget != nil:
		ref := object.Ref{Kind: "Release", Namespace: action.Forget.Namespace, Name: action.Forget.ReleaseName}
		return []object.Change{{Ref: ref, Action: object.Delete, Note: "forget"}}
	}
	var changes []object.Change
	for _, o := range action.Apply {
		changes = append(changes, object.Change{Ref: object.RefOf(o), Action: object.Update, Note: "apply"}.WithDiff(nil, o))
	}
	return changes
}

func describe(action platform.Action) string {
	changes := changesOf(action)
	if len(changes) == 1 {
		return changes[0].Note + " " + changes[0].Ref.String()
	}
	return fmt.Sprintf("apply %d objects", len(changes))
}

// Touches reports whether the migration may patch or delete an object, so that a dry run made before it says nothing
// about that object.
func (p Pending) Touches(ref object.Ref) bool {
	covers := func(t platform.Target) bool {
		return refOf(t).GroupVersionKind().GroupKind() == ref.GroupVersionKind().GroupKind() &&
			(t.Name == "" || t.Name == ref.Name) && (t.Namespace == "" || t.Namespace == ref.Namespace)
	}
	return slices.ContainsFunc(p.Actions(), func(a platform.Action) bool {
		return (a.Patch != nil && covers(a.Patch.Target)) || (a.Delete != nil && covers(*a.Delete))
	})
}
