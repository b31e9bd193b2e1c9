package rancherhost

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/rancher/kontainer-engine/cluster"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// store is the Secret in which Rancher keeps one cluster's state, as JSON.
type store struct {
	local *object.Client
	// down makes the store drop writes, to simulate a Rancher that has died.
	down atomic.Bool
}

var rancherOwner = object.Owner{ID: "rancher"}

func secretOf(id string) object.Ref { return object.NewRef(gvr.Secret, "cattle-system", "c-"+id) }

func (s *store) Get(id string) (state cluster.Cluster, err error) {
	var secret corev1.Secret
	if err = s.local.GetInto(context.Background(), secretOf(id), &secret); err == nil {
		err = json.Unmarshal(secret.Data["cluster"], &state)
	}
	return state, err
}

func (s *store) GetStatus(id string) (string, error) {
	state, err := s.Get(id)
	return state.Status, err
}

func (s *store) Store(state cluster.Cluster) error {
	data, err := json.Marshal(state)
	if err != nil || s.down.Load() {
		return err
	}
	ref := secretOf(state.Name)
	secret, err := object.From(&corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}, ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Data: map[string][]byte{"cluster": data},
	})
	if err == nil {
		_, err = s.local.Apply(context.Background(), secret, rancherOwner)
	}
	return err
}

func (s *store) PersistStatus(state cluster.Cluster, status string) error {
	state.Status = status
	return s.Store(state)
}

func (s *store) Remove(id string) error {
	_, err := s.local.Delete(context.Background(), secretOf(id), rancherOwner)
	return err
}
