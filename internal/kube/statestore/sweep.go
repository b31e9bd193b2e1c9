package statestore

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// ownerAnnotation names the object that a state goes with, as JSON. An owner reference cannot cross namespaces.
	ownerAnnotation = "slipway.dev/state-of"
	// createdInLabel has the UID of the namespace in which such a state was created. In a restore to another cluster the state
	// may come before its owner, and the UID then keeps Sweep from it.
	createdInLabel = "slipway.dev/created-in"
)

// OpenOwned is like Open, for a state that Sweep may delete once its owner is gone.
func OpenOwned[T any](ctx context.Context, client *object.Client, name string, owner object.Ref) (*Store[T], error) {
	s, err := Open[T](ctx, client, name)
	s.owner = &owner
	return s, err
}

func markOwned(state *metav1.ObjectMeta, owner object.Ref, namespace metav1.Object) {
	encoded, _ := json.Marshal(owner) // It has only strings.
	metav1.SetMetaDataAnnotation(state, ownerAnnotation, string(encoded))
	metav1.SetMetaDataLabel(state, createdInLabel, string(namespace.GetUID()))
}

// Sweep deletes the states whose owners were deleted while no process was there to see it.
func Sweep(ctx context.Context, client *object.Client) error {
	namespace, err := client.Get(ctx, object.NewRef(gvr.Namespace, "", v1.SystemNamespace))
	if err != nil {
		return err
	}
	mapping, err := client.Mapping(ctx, gvr.ConfigMap)
	if err != nil {
		return err
	}
	lister, err := metadata.NewForConfigAndClient(client.Config(), client.HTTPClient())
	if err != nil {
		return err
	}
	states, err := lister.Resource(mapping.Resource).Namespace(v1.SystemNamespace).List(ctx, metav1.ListOptions{
		LabelSelector: createdInLabel + "=" + string(namespace.GetUID()),
	})
	if err != nil {
		return err
	}
	var failures []error
	gone := map[object.Ref]bool{}
	for _, state := range states.Items {
		var owner object.Ref
		if json.Unmarshal([]byte(state.Annotations[ownerAnnotation]), &owner) != nil {
			continue
		}
		if _, known := gone[owner]; !known {
			_, err := client.Get(ctx, owner)
			gone[owner], failures = apierrors.IsNotFound(err), append(failures, object.IgnoreAbsent(err))
		}
		if !gone[owner] {
			continue
		}
		// A new owner of the same name may have written the state since the list.
		err := client.Do(ctx, object.NewRef(gvr.ConfigMap, state.Namespace, state.Name), func(ctx context.Context, r dynamic.ResourceInterface) error {
			return r.Delete(ctx, state.Name, *metav1.NewRVDeletionPrecondition(state.ResourceVersion))
		})
		if !apierrors.IsConflict(err) {
			failures = append(failures, object.IgnoreAbsent(err))
		}
	}
	return errors.Join(failures...)
}
