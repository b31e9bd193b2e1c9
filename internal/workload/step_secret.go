package workload

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/secretgen"
	"slipway.dev/slipway/pkg/object"
)

// secretStep stores a generated Secret, and never replaces it.
type secretStep stepInput

func (s secretStep) manifests() ([]*unstructured.Unstructured, error) {
	manifest, err := secretgen.Blank(*s.spec.Secret)
	return []*unstructured.Unstructured{manifest}, err
}

// list adds no object to the entry, so the Secret is never pruned. It reads the Secret, in case no template has.
func (s secretStep) list(ctx context.Context, entry *stepEntry) error {
	entry.Public = true
	_, err := s.desired.generated.Data(ctx, *s.spec.Secret)
	return err
}

func (s secretStep) task(stepEntries, *migrations) task {
	return task{
		timeout: s.spec.Timeout, supporting: true,
		run: func(ctx context.Context) error { return s.desired.generated.Store(ctx, *s.spec.Secret) },
		plan: func(ctx context.Context) ([]object.Change, error) {
			return s.desired.generated.Plan(ctx, *s.spec.Secret)
		},
	}
}

// secretsStoredTasks returns the task that marks the bundle's secrets as made, if there are any. From then on a missing
// secret is an error, so no step that could use one may start before this task.
func secretsStoredTasks(s *scope, bundle *platform.Bundle) []task {
	t := task{name: secretsStep, supporting: true, run: func(ctx context.Context) error {
		wanted := wantedSecrets(bundle, nil)
		return updateInventory(ctx, s, func(inv *inventory) {
			for i, entry := range inv.Secrets {
				inv.Secrets[i].Made = entry.Made || slices.ContainsFunc(wanted, entry.same)
			}
		})
	}}
	for _, step := range bundle.Steps {
		if step.Secret != nil {
			t.after = append(t.after, step.Name)
		}
	}
	if len(t.after) == 0 {
		return nil
	}
	return []task{t}
}

// wantedSecrets returns an inventory entry for each of the bundle's secrets, and copies Made from the entry in listed.
func wantedSecrets(bundle *platform.Bundle, listed []secretEntry) (entries []secretEntry) {
	for _, step := range bundle.Steps {
		if s := step.Secret; s != nil {
			entry := secretEntry{Namespace: s.Namespace, Name: s.Name}
			entry.Made = slices.ContainsFunc(listed, func(old secretEntry) bool { return old.Made && old.same(entry) })
			entries = append(entries, entry)
		}
	}
	return entries
}

func madeSecrets(stored inventory) (refs []object.Ref) {
	for _, entry := range stored.Secrets {
		if entry.Made {
			refs = append(refs, entry.ref())
		}
	}
	return refs
}
