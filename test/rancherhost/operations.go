package rancherhost

import (
	"context"
	"errors"

	"github.com/rancher/kontainer-engine/cluster"
)

func createOrUpdate(ctx context.Context, engine *cluster.Cluster) error {
	err := engine.Create(ctx)
	if err != nil && err.Error() == cluster.ErrClusterExists.Error() {
		return engine.Update(ctx)
	}
	return err
}

// askCapabilities is what Rancher up to 2.14 does on every pass, even before the cluster exists.
func askCapabilities(ctx context.Context, engine *cluster.Cluster) error {
	capabilities, err := engine.GetK8SCapabilities(ctx)
	if err == nil && capabilities.L4LoadBalancer == nil {
		return errors.New("a nil L4LoadBalancer makes Rancher panic")
	}
	return err
}

func removeLegacyAccount(ctx context.Context, engine *cluster.Cluster) error {
	if state, err := engine.PersistStore.Get(engine.Name); err == nil && state.ServiceAccountToken == "" {
		return errors.New("an empty token makes Rancher panic")
	}
	return engine.RemoveLegacyServiceAccount(ctx)
}

func update(ctx context.Context, engine *cluster.Cluster) error { return engine.Update(ctx) }

// checkAgain is the second PostCheck that follows a create.
func checkAgain(ctx context.Context, engine *cluster.Cluster) error {
	return engine.GenerateServiceAccount(ctx)
}
