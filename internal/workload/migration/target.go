package migration

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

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

// refOf names a target for people. A selector stands in for the name.
func refOf(target platform.Target) object.Ref {
	ref := object.Ref{APIVersion: target.APIVersion, Kind: target.Kind, Namespace: target.Namespace, Name: target.Name}
	if target.Name == "" {
		ref.Name = "[" + target.Selector + "]"
	}
	return ref
}

// Changes lists what the migration would do. Nothing is dry-run, because each action needs those before it.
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
