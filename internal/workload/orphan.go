package workload

import (
	"context"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
)

// Orphan makes a cluster's releases independent of Slipway's namespace. The inventory stays, so that a new record can adopt
// the cluster. It does nothing if another record holds the cluster.
func Orphan(ctx context.Context, client *object.Client, id string) error {
	store, err := statestore.Open[inventory](ctx, client, InventoryName)
	if stored := store.Get(); err == nil && stored.Holder == id && stored.Delivery == v1.DeliveryFlux {
		return flux.MoveSources(ctx, client, stored.Owner)
	}
	return err
}
