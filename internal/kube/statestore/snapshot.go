package statestore

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/pkg/object"
)

// Snapshot is a stored state as a Store last saw it. It never changes.
type Snapshot[T any] struct {
	ref      object.Ref
	metadata *metav1.ObjectMeta
	content  []byte
}

// Snapshot returns nil if the state is not stored.
func (s *Store[T]) Snapshot() *Snapshot[T] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		return nil
	}
	return &Snapshot[T]{ref: s.ref, metadata: s.live, content: s.content}
}

// Get returns a copy of the state.
func (s *Snapshot[T]) Get() (state T) {
	_ = json.Unmarshal(s.content, &state) // The content was marshalled from a T.
	return state
}

// Resume returns a Store without reading the state. The Store may be out of date until an Update has changed something.
func (s *Snapshot[T]) Resume(client *object.Client) *Store[T] {
	return &Store[T]{client: client, ref: s.ref, live: s.metadata, content: s.content}
}
