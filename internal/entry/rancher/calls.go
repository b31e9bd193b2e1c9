package rancher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/internal/entry/rancher/options"
)

const (
	// statusRunning is the only status that the driver returns. Rancher does not show it, and reads any other value as its
	// own marker of an unfinished call.
	statusRunning = "Running"
	// refreshTimeout bounds a call for a cluster that Rancher can already reach.
	refreshTimeout = 15 * time.Second
	pollInterval   = time.Second
)

// Create is the same as Update, because Rancher chooses between them by how its last call ended and not by what exists.
func (a *adapter) Create(ctx context.Context, given *types.DriverOptions, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	return a.Update(ctx, info, given)
}

// Update only writes the metadata, which Rancher stores before it calls PostCheck. It must never fail: if the update of a
// provisioned cluster does, Rancher 2.15.0 drops the error, continues with an empty token and panics, again after each restart.
func (a *adapter) Update(_ context.Context, info *types.ClusterInfo, given *types.DriverOptions) (*types.ClusterInfo, error) {
	m, err := connection.ReadMetadata(info.GetMetadata())
	if err != nil {
		a.log.Warn("writing the cluster's metadata anew", "error", err)
	}
	m.ClusterID, m.WaitSeconds = given.GetStringOptions()["name"], given.GetIntOptions()[options.WaitSeconds]
	return m.WithKey().AddedTo(info), nil
}

// PostCheck returns the endpoint, CA and token with which Rancher connects. For a new cluster it waits for them, and an error
// makes Rancher call again. Once Rancher has a token it must never fail, as Update says, and falls back on what Rancher has.
func (a *adapter) PostCheck(ctx context.Context, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	m, err := connection.ReadMetadata(info.GetMetadata())
	if info.GetServiceAccountToken() == "" {
		if err != nil {
			return nil, err
		}
		return a.awaitConnection(ctx, m, info)
	}
	reply, err := a.refresh(ctx, info)
	if err != nil {
		a.log.Warn("keeping the cluster's endpoint and token as they are", "cluster", m.ClusterID, "error", err)
		stored := *info
		stored.Status = statusRunning
		return &stored, nil
	}
	return withConnection(m, info, reply), nil
}

func (a *adapter) awaitConnection(ctx context.Context, m connection.Metadata, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	var reply connection.Reply
	waiting := "the Slipway server has not answered"
	err := wait.PollUntilContextTimeout(ctx, pollInterval, options.Wait(m.WaitSeconds), true, func(ctx context.Context) (bool, error) {
		var err error
		switch reply, err = a.server.Connect(ctx, m); {
		case err != nil && ctx.Err() == nil:
			waiting = err.Error()
		case reply.Waiting != "":
			waiting = reply.Waiting
		}
		return reply.Token != "" || reply.Deleted, nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("the cluster is not ready after %s: %s", options.Wait(m.WaitSeconds), waiting)
	case reply.Deleted:
		// Rancher calls Remove only when this call has ended.
		return nil, errors.New("the cluster was deleted before it was ready")
	}
	return withConnection(m, info, reply), nil
}

// refresh asks the server once.
func (a *adapter) refresh(ctx context.Context, info *types.ClusterInfo) (connection.Reply, error) {
	m, err := connection.ReadMetadata(info.GetMetadata())
	if err != nil {
		return connection.Reply{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	reply, err := a.server.Connect(ctx, m)
	if err == nil && reply.Token == "" {
		err = fmt.Errorf("the cluster cannot be reached: %s", reply.Waiting)
	}
	return reply, err
}

func withConnection(m connection.Metadata, info *types.ClusterInfo, reply connection.Reply) *types.ClusterInfo {
	m.Namespace, m.Name = reply.Namespace, reply.Name
	info = m.AddedTo(info)
	info.Endpoint, info.RootCaCertificate, info.ServiceAccountToken = reply.Endpoint, reply.CA, reply.Token
	info.Status, info.Version, info.NodeCount = statusRunning, reply.Version, reply.Workers
	return info
}

// Remove has the server delete the cluster's record, and waits for the machines to go. It fails only if the deletion could
// not be stored. Rancher forgets the cluster after the fourth failure, and the server then flags the record.
func (a *adapter) Remove(ctx context.Context, info *types.ClusterInfo) error {
	m, err := connection.ReadMetadata(info.GetMetadata())
	if err != nil || m.ClusterID == "" {
		return err
	}
	stored, failure := false, errors.New("the Slipway server has not answered")
	_ = wait.PollUntilContextTimeout(ctx, pollInterval, options.Wait(m.WaitSeconds), true, func(ctx context.Context) (bool, error) {
		done, err := a.server.Remove(ctx, m.ClusterID)
		if stored = stored || err == nil; err != nil && ctx.Err() == nil {
			failure = err
		}
		return done, nil
	})
	if !stored {
		return fmt.Errorf("the cluster's machines are still running: %w", failure)
	}
	return nil
}

// GetVersion is for other hosts of drivers. Rancher does not call it.
func (a *adapter) GetVersion(ctx context.Context, info *types.ClusterInfo) (*types.KubernetesVersion, error) {
	reply, err := a.refresh(ctx, info)
	return &types.KubernetesVersion{Version: reply.Version}, err
}

// GetClusterSize counts the workers that have joined. Rancher does not call it.
func (a *adapter) GetClusterSize(ctx context.Context, info *types.ClusterInfo) (*types.NodeCount, error) {
	reply, err := a.refresh(ctx, info)
	return &types.NodeCount{Count: reply.Workers}, err
}
