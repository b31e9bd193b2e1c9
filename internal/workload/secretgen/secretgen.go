// Package secretgen generates the Secrets that a bundle asks for. Each is generated once, and never replaced.
package secretgen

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

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// ownerAnnotation holds the owner's ID. It differs from the annotation of package object, so the Secret is never pruned.
const ownerAnnotation = "slipway.dev/generated-for"

// Secrets reads a bundle's generated Secrets, and generates the new ones. It caches them, so make one for each reconcile. It
// is safe for concurrent use.
type Secrets struct {
	client *object.Client
	owner  object.Owner
	stored []object.Ref

	mu    sync.Mutex
	known map[object.Ref]content
}

type content struct {
	data map[string][]byte
	// live is nil until the secret is stored.
	live *unstructured.Unstructured
}

// New returns Secrets for one reconcile. stored lists the Secrets that were stored before, whose absence is an error.
func New(client *object.Client, owner object.Owner, stored []object.Ref) *Secrets {
	return &Secrets{client: client, owner: owner, stored: stored, known: map[object.Ref]content{}}
}

func secretRef(s platform.Secret) object.Ref { return object.NewRef(gvr.Secret, s.Namespace, s.Name) }

// Data returns a Secret's content. It is the same for each call, whether or not the Secret is stored yet.
func (g *Secrets) Data(ctx context.Context, s platform.Secret) (map[string][]byte, error) {
	secret, err := g.get(ctx, s)
	return secret.data, err
}

func (g *Secrets) get(ctx context.Context, s platform.Secret) (content, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if secret, ok := g.known[secretRef(s)]; ok {
		return secret, nil
	}
	secret, err := g.readOrGenerate(ctx, s)
	if err != nil {
		return content{}, err
	}
	g.known[secretRef(s)] = secret
	return secret, nil
}

func (g *Secrets) readOrGenerate(ctx context.Context, s platform.Secret) (content, error) {
	ref := secretRef(s)
	stored := slices.Contains(g.stored, ref)
	live, err := g.client.Find(ctx, ref)
	switch {
	case err != nil:
		return content{}, err
	case live == nil && stored:
		return content{}, problem.New("%s was generated once and is now missing; Slipway does not replace it, "+
			"because data may depend on it. Restore it from a backup, or create it with new content yourself", ref)
	case live == nil:
		data, err := s.Generate()
		return content{data: data}, err
	// A Secret that was stored before needs no annotation, since it may have been restored by hand.
	case !stored && !g.owner.Adopt && live.GetAnnotations()[ownerAnnotation] != g.owner.ID && !object.OwnedBy(live, g.owner.ID):
		return content{}, &object.ForeignError{Ref: ref}
	}
	var secret corev1.Secret
	if err := object.Into(live, &secret); err != nil {
		return content{}, err
	}
	for _, key := range []string{s.Key, s.PublicKey} {
		if key != "" && len(secret.Data[key]) == 0 {
			return content{}, problem.New("%s has no key %q, only %q, and a generated secret is never changed; "+
				"add the key yourself, or give the step another secretName", ref, key, slices.Sorted(maps.Keys(secret.Data)))
		}
	}
	return content{data: secret.Data, live: live}, nil
}

// Blank returns the Secret with its keys and no content.
func Blank(s platform.Secret) (*unstructured.Unstructured, error) {
	keys := map[string][]byte{s.Key: {}, s.PublicKey: {}}
	delete(keys, "")
	return secretManifest(s, keys, nil)
}

func secretManifest(s platform.Secret, data map[string][]byte, annotations map[string]string) (*unstructured.Unstructured, error) {
	return object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: gvr.Secret.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name, Annotations: annotations},
		Data:       data,
	})
}

// Store creates the Secret if it is new. It never changes the content of one.
func (g *Secrets) Store(ctx context.Context, s platform.Secret) error {
	secret, err := g.get(ctx, s)
	if err != nil {
		return err
	}
	if secret.live != nil {
		return release.KeepFromHelm(ctx, g.client, secret.live)
	}
	manifest, err := secretManifest(s, secret.data, map[string]string{ownerAnnotation: g.owner.ID})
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

// Plan says what Store would do.
func (g *Secrets) Plan(ctx context.Context, s platform.Secret) ([]object.Change, error) {
	secret, err := g.get(ctx, s)
	if err != nil || secret.live != nil {
		return nil, err
	}
	return []object.Change{{Ref: secretRef(s), Action: object.Create, Note: "generated once"}}, nil
}
