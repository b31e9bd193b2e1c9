// Package statestore stores what Slipway cannot derive, such as the list of objects that it made, in a ConfigMap of
// the cluster that it describes. Unlike status, a ConfigMap survives a backup and restore.
package statestore

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Annotated is implemented by a state that shows part of itself in annotations, where admission policies can read it.
type Annotated interface {
	Annotations() map[string]string
}

// Formatted is implemented by a state that has more than one format. Any other has format 1.
type Formatted interface {
	// Format returns the lowest format that holds this state, and the oldest release of Slipway that knows that format.
	Format() (format int, firstRelease string)
	// NewestFormat returns the highest format that this Slipway knows.
	NewestFormat() int
}

// Store holds one state of type T, which must survive a round trip through JSON. It is safe for concurrent use.
type Store[T any] struct {
	client *object.Client
	ref    object.Ref
	// owner is set only by OpenOwned.
	owner *object.Ref

	mu      sync.Mutex
	live    *metav1.ObjectMeta // Nil until stored.
	content []byte
}

// Open reads the named state from Slipway's namespace, and writes nothing. A state that is not found is the zero T.
func Open[T any](ctx context.Context, client *object.Client, name string) (*Store[T], error) {
	s := &Store[T]{client: client, ref: object.NewRef(gvr.ConfigMap, v1.SystemNamespace, name)}
	return s, s.read(ctx)
}

func (s *Store[T]) read(ctx context.Context) error {
	live := &corev1.ConfigMap{}
	err := s.client.GetInto(ctx, s.ref, live)
	switch {
	// If the state was read before, its absence is an error. Writing it again would store only the current change.
	case object.IsAbsent(err) && s.live == nil:
		return nil
	case err != nil:
		return err
	}
	state, err := Decode[T](live)
	if err != nil {
		return err
	}
	s.live = metadataOf(live)
	s.content, err = json.Marshal(state)
	return err
}

// metadataOf returns a copy, so that the ConfigMap's data is not kept. An update without managedFields leaves them as they are.
func metadataOf(stored *corev1.ConfigMap) *metav1.ObjectMeta {
	metadata := stored.ObjectMeta
	metadata.ManagedFields = nil
	return &metadata
}

// Found reports whether the state is stored.
func (s *Store[T]) Found() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live != nil
}

// Get returns a copy of the state.
func (s *Store[T]) Get() T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state()
}

func (s *Store[T]) state() (state T) {
	if s.content != nil {
		_ = json.Unmarshal(s.content, &state) // The content was marshalled from a T.
	}
	return state
}

// Update calls change on a copy of the state, and stores the result if it differs. If someone else has written the state
// meanwhile, Update reads it and calls change again.
func (s *Store[T]) Update(ctx context.Context, change func(*T)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := object.OnConflict(func() error {
		state := s.state()
		change(&state)
		content, err := json.Marshal(state)
		if err != nil || (s.live != nil && bytes.Equal(content, s.content)) {
			return err
		}
		err = s.write(ctx, state, content)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			if err := s.read(ctx); err != nil {
				return err
			}
			return apierrors.NewConflict(corev1.Resource("configmaps"), s.ref.Name, err)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("storing %s: %w", s.ref, err)
	}
	return nil
}

func (s *Store[T]) write(ctx context.Context, state T, content []byte) error {
	next := newConfigMap(s.ref.Name)
	if s.live != nil {
		next.ObjectMeta = *s.live.DeepCopy()
	}
	if annotated, ok := any(state).(Annotated); ok {
		next.Annotations = labels.Merge(next.Annotations, annotated.Annotations())
	}
	if err := encode(next, content); err != nil {
		return err
	}
	if formatted, ok := any(state).(Formatted); ok {
		format, release := formatted.Format()
		next.Data[formatKey], next.Data[needsKey] = strconv.Itoa(format), release
	}
	if s.live == nil {
		namespace, err := s.makeNamespace(ctx)
		if err != nil {
			return err
		}
		if s.owner != nil && namespace != nil {
			markOwned(&next.ObjectMeta, *s.owner, namespace)
		}
	}
	stored, err := s.send(ctx, next)
	if err != nil {
		return err
	}
	next.ResourceVersion = stored.GetResourceVersion()
	s.live, s.content = metadataOf(next), content
	return nil
}

// makeNamespace creates Slipway's namespace if it is absent. Waiting for the write to fail would be slow, because the API
// server delays that error. Other errors of the read are ignored, since a caller who may not read it cannot create it.
// It returns the namespace if it has read it.
func (s *Store[T]) makeNamespace(ctx context.Context) (*unstructured.Unstructured, error) {
	if live, err := s.client.Get(ctx, object.NewRef(gvr.Namespace, "", v1.SystemNamespace)); !apierrors.IsNotFound(err) {
		return live, nil
	}
	namespace := &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
	namespace.Name = v1.SystemNamespace
	if _, err := s.send(ctx, namespace); !apierrors.IsAlreadyExists(err) {
		return nil, err
	}
	return nil, nil
}

// send creates an object, or updates one that has a resource version.
func (s *Store[T]) send(ctx context.Context, typed any) (stored *unstructured.Unstructured, err error) {
	o, err := object.From(typed)
	if err != nil {
		return nil, err
	}
	err = s.client.Do(ctx, object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		if o.GetResourceVersion() == "" {
			stored, err = r.Create(ctx, o, metav1.CreateOptions{FieldManager: object.FieldManager})
		} else {
			stored, err = r.Update(ctx, o, metav1.UpdateOptions{FieldManager: object.FieldManager})
		}
		return err
	})
	return stored, err
}

// Delete removes the state. It succeeds if the state is absent.
func (s *Store[T]) Delete(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.client.Do(ctx, s.ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, s.ref.Name, metav1.DeleteOptions{})
	})
	if object.IgnoreAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", s.ref, err)
	}
	s.live, s.content = nil, nil
	return nil
}

const (
	// A state needs a higher format than this whenever an older Slipway would misread it, or lose part of it by writing it back.
	format = 1
	// firstRelease is the oldest Slipway that knows this format. It is stored so that an older one can name it.
	firstRelease = "v0.1.0"

	// Label marks every stored state.
	Label = "slipway.dev/inventory"

	formatKey     = "format"
	needsKey      = "needsSlipway"
	plainKey      = "state.json"
	compressedKey = "state.json.gz"

	plainLimit    = 128 << 10 // Smaller states stay readable with kubectl.
	storedLimit   = 500 << 10
	unpackedLimit = 64 << 20
)

func newConfigMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: v1.SystemNamespace,
			Name:      name,
			Labels:    map[string]string{Label: "true", "clusterctl.cluster.x-k8s.io/move": ""},
		},
	}
}

func encode(into *corev1.ConfigMap, content []byte) error {
	into.Data = map[string]string{formatKey: strconv.Itoa(format), needsKey: firstRelease}
	if len(content) <= plainLimit {
		into.Data[plainKey] = string(content)
		return nil
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(content)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	if packed.Len() > storedLimit || len(content) > unpackedLimit {
		return problem.New("the inventory would take %d KiB compressed, and the limit is %d KiB; "+
			"move objects into charts, which keep their own lists", packed.Len()>>10, storedLimit>>10)
	}
	into.BinaryData = map[string][]byte{compressedKey: packed.Bytes()}
	return nil
}

// Decode reads the state in a ConfigMap. It refuses one that a newer Slipway wrote.
func Decode[T any](from *corev1.ConfigMap) (state T, err error) {
	name := fmt.Sprintf("ConfigMap %s/%s", from.Namespace, from.Name)
	damaged := func(err error) error {
		return problem.New("%s is damaged (%v); restore it from a backup", name, err)
	}
	stored, err := strconv.Atoi(from.Data[formatKey])
	if err != nil {
		return state, damaged(fmt.Errorf("its %s is %q", formatKey, from.Data[formatKey]))
	}
	known := format
	if formatted, ok := any(state).(Formatted); ok {
		known = formatted.NewestFormat()
	}
	if stored > known {
		return state, problem.New("%s has format %d, and this Slipway knows only up to %d; use Slipway %s or later",
			name, stored, known, from.Data[needsKey])
	}
	var content io.Reader = bytes.NewBufferString(from.Data[plainKey])
	if packed, ok := from.BinaryData[compressedKey]; ok {
		content, err = gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return state, damaged(err)
		}
	}
	if err := json.NewDecoder(io.LimitReader(content, unpackedLimit)).Decode(&state); err != nil {
		return state, damaged(err)
	}
	return state, nil
}
