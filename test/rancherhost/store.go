package rancherhost

import (
	"encoding/json"
	"errors"
	"sync"

	"github.com/rancher/kontainer-engine/cluster"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const maxSecretSize = 1 << 20

// store is the Secret in which Rancher keeps one cluster's state, as JSON.
type store struct {
	mu   sync.Mutex
	data []byte
	// down makes the store drop writes, to simulate a Rancher that has died.
	down bool
}

func (s *store) Get(name string) (cluster.Cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var state cluster.Cluster
	if s.data == nil {
		return state, apierrors.NewNotFound(schema.GroupResource{Resource: "secrets"}, "c-"+name)
	}
	err := json.Unmarshal(s.data, &state)
	return state, err
}

func (s *store) GetStatus(name string) (string, error) {
	state, err := s.Get(name)
	return state.Status, err
}

func (s *store) Store(state cluster.Cluster) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	if len(data) > maxSecretSize {
		return errors.New("the cluster's state does not fit in a Secret")
	}
	s.set(data)
	return nil
}

func (s *store) PersistStatus(state cluster.Cluster, status string) error {
	state.Status = status
	return s.Store(state)
}

func (s *store) Remove(string) error {
	s.set(nil)
	return nil
}

func (s *store) set(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.down {
		s.data = data
	}
}

func (s *store) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}
