package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/internal/redact"
	"slipway.dev/slipway/internal/release"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// generatedAnnotation holds the owner's ID. It is not the mark of an applied object, so nothing ever prunes the Secret.
const generatedAnnotation = "slipway.dev/generated-for"

// generatedSecrets reads the stored secrets of a bundle, and makes those that are new.
type generatedSecrets struct {
	client  *object.Client
	owner   object.Owner
	secrets *redact.Set
	listed  []secretEntry

	mu    sync.Mutex
	known map[object.Ref]generatedSecret
}

type generatedSecret struct {
	data map[string][]byte
	// live is nil until the secret is stored.
	live *unstructured.Unstructured
}

func secretRef(s platform.Secret) object.Ref { return object.NewRef(gvr.Secret, s.Namespace, s.Name) }

// data returns a secret's content, which is the same for the whole run whether or not it is stored yet.
func (g *generatedSecrets) data(ctx context.Context, s platform.Secret) (map[string][]byte, error) {
	secret, err := g.get(ctx, s)
	return secret.data, err
}

func (g *generatedSecrets) get(ctx context.Context, s platform.Secret) (generatedSecret, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if secret, ok := g.known[secretRef(s)]; ok {
		return secret, nil
	}
	secret, err := g.readOrGenerate(ctx, s)
	if err != nil {
		return generatedSecret{}, err
	}
	for key, value := range secret.data {
		if key != s.PublicKey {
			g.secrets.Add(string(value))
		}
	}
	if g.known == nil {
		g.known = map[object.Ref]generatedSecret{}
	}
	g.known[secretRef(s)] = secret
	return secret, nil
}

func (g *generatedSecrets) readOrGenerate(ctx context.Context, s platform.Secret) (generatedSecret, error) {
	ref, entry := secretRef(s), findSecret(g.listed, s.Namespace, s.Name)
	made := entry != nil && entry.Made
	live, err := g.client.Get(ctx, ref)
	switch {
	case object.IsAbsent(err) && made:
		return generatedSecret{}, problem.New("%s was generated once and is now missing; Slipway does not replace it, because data may depend on it. Restore it from a backup, or create it with new content yourself", ref)
	case object.IsAbsent(err):
		data, err := s.Generate()
		return generatedSecret{data: data}, err
	case err != nil:
		return generatedSecret{}, err
	// One that was made and has no mark was restored by hand.
	case !made && !g.owner.Adopt && live.GetAnnotations()[generatedAnnotation] != g.owner.ID && !object.OwnedBy(live, g.owner.ID):
		return generatedSecret{}, &object.ForeignError{Ref: ref}
	}
	var secret corev1.Secret
	if err := object.Into(live, &secret); err != nil {
		return generatedSecret{}, err
	}
	for _, key := range []string{s.Key, s.PublicKey} {
		if key != "" && len(secret.Data[key]) == 0 {
			return generatedSecret{}, problem.New("%s has no key %q, only %q, and a generated secret is never changed; add the key yourself, or give the step another secretName",
				ref, key, slices.Sorted(maps.Keys(secret.Data)))
		}
	}
	return generatedSecret{data: secret.Data, live: live}, nil
}

func secretManifest(s platform.Secret, data map[string][]byte, annotations map[string]string) (*unstructured.Unstructured, error) {
	return object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: gvr.Secret.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Annotations: annotations},
		Data:       data,
	})
}

// store creates the Secret if it is new. It never changes the content of one.
func (g *generatedSecrets) store(ctx context.Context, s platform.Secret) error {
	secret, err := g.get(ctx, s)
	if err != nil {
		return err
	}
	if secret.live != nil {
		return release.KeepFromHelm(ctx, g.client, secret.live)
	}
	manifest, err := secretManifest(s, secret.data, map[string]string{generatedAnnotation: g.owner.ID})
	if err != nil {
		return err
	}
	err = g.client.Do(ctx, secretRef(s), func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Create(ctx, manifest, metav1.CreateOptions{FieldManager: object.FieldManager})
		return err
	})
	if err == nil {
		return nil
	}
	// The answer to a create that succeeded may have been lost.
	var live corev1.Secret
	if g.client.GetInto(ctx, secretRef(s), &live) == nil && maps.EqualFunc(live.Data, secret.data, slices.Equal) {
		return nil
	}
	return fmt.Errorf("creating %s: %w", secretRef(s), err)
}

func (g *generatedSecrets) plan(ctx context.Context, s platform.Secret) ([]object.Change, error) {
	secret, err := g.get(ctx, s)
	if err != nil || secret.live != nil {
		return nil, err
	}
	return []object.Change{{Ref: secretRef(s), Action: object.Create, Note: "generated once"}}, nil
}

// wantedSecrets returns the inventory's entries for the bundle's secrets.
func (w *Work) wantedSecrets(stored []secretEntry) []secretEntry {
	var entries []secretEntry
	for _, step := range w.bundle.Steps {
		if s := step.Secret; s != nil {
			old := findSecret(stored, s.Namespace, s.Name)
			entries = append(entries, secretEntry{Namespace: s.Namespace, Name: s.Name, Made: old != nil && old.Made})
		}
	}
	return entries
}

// markSecretsMade is the point after which a missing secret is a loss. No step that could use one starts before it.
func (w *Work) markSecretsMade(ctx context.Context) error {
	return w.store.Update(ctx, func(s *state) {
		for _, wanted := range w.wantedSecrets(nil) {
			if entry := findSecret(s.Secrets, wanted.Namespace, wanted.Name); entry != nil {
				entry.Made = true
			}
		}
	})
}
