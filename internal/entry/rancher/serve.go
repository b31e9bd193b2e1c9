// Package rancher is Slipway's kontainer driver, which Rancher starts in a jail for each operation on a cluster.
//
// The driver has no credentials and does no work. The server, in package server, reads the cluster's options from Rancher's
// own object and keeps a record for it, and the operator makes the cluster. The driver asks that server how to reach the
// cluster, and tells it of a deletion. Read calls.go first.
package rancher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"

	"github.com/rancher/kontainer-engine/types"
	"google.golang.org/grpc"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/connection"
	"slipway.dev/slipway/internal/entry/rancher/options"
)

// Serve answers Rancher on a port until ctx ends. The protocol has no authentication, so it listens on loopback only.
func Serve(ctx context.Context, port string) error {
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return problem.New("%q is not a port; give a number from 1 to 65535", port)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return fmt.Errorf("serving Rancher: %w", err)
	}

	// kontainer-engine's own Serve cannot be stopped safely, and does not start until someone reads its channel.
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	types.RegisterDriverServer(server, types.NewServer(newAdapter(os.Getenv(serverVariable)), nil))
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()

	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// serverVariable holds the server's URL, where that is not connection.DefaultURL.
const serverVariable = "SLIPWAY_SERVER_URL"

var (
	errNoSnapshots = errors.New("etcd snapshots are not supported by the Slipway driver; use the backups of the cluster's control plane provider")
	errUseOptions  = errors.New("this call is not supported by the Slipway driver; change the cluster's options instead")
)

// adapter implements types.Driver. Its methods in this file do not ask the server.
type adapter struct {
	log    *slog.Logger
	server connection.Client
}

func newAdapter(serverURL string) *adapter {
	return &adapter{
		log:    slog.New(slog.NewTextHandler(os.Stderr, nil)).With("driver", "slipway"),
		server: connection.Client{URL: cmp.Or(serverURL, connection.DefaultURL)},
	}
}

func (*adapter) GetDriverCreateOptions(context.Context) (*types.DriverFlags, error) {
	return options.Flags(), nil
}

func (*adapter) GetDriverUpdateOptions(context.Context) (*types.DriverFlags, error) {
	updatable := options.Flags()
	delete(updatable.Options, options.Namespace)
	delete(updatable.Options, options.RecordName)
	return updatable, nil
}

func (*adapter) GetCapabilities(context.Context) (*types.Capabilities, error) {
	return &types.Capabilities{Capabilities: map[int64]bool{
		types.GetVersionCapability:     true,
		types.GetClusterSizeCapability: true,
	}}, nil
}

// GetK8SCapabilities is called before the cluster exists. Its platform decides whether it has load balancers, so the reply
// enables them in Rancher's forms. Rancher panics if L4LoadBalancer is nil.
func (*adapter) GetK8SCapabilities(context.Context, *types.DriverOptions) (*types.K8SCapabilities, error) {
	return &types.K8SCapabilities{
		L4LoadBalancer: &types.LoadBalancerCapabilities{Enabled: true, ProtocolsSupported: []string{"TCP", "UDP"}},
	}, nil
}

// RemoveLegacyServiceAccount does nothing, because only Rancher's built-in drivers made that account.
func (*adapter) RemoveLegacyServiceAccount(context.Context, *types.ClusterInfo) error { return nil }

func (*adapter) SetVersion(context.Context, *types.ClusterInfo, *types.KubernetesVersion) error {
	return errUseOptions
}

func (*adapter) SetClusterSize(context.Context, *types.ClusterInfo, *types.NodeCount) error {
	return errUseOptions
}

func (*adapter) ETCDSave(context.Context, *types.ClusterInfo, *types.DriverOptions, string) error {
	return errNoSnapshots
}

func (*adapter) ETCDRestore(context.Context, *types.ClusterInfo, *types.DriverOptions, string) (*types.ClusterInfo, error) {
	return nil, errNoSnapshots
}

func (*adapter) ETCDRemoveSnapshot(context.Context, *types.ClusterInfo, *types.DriverOptions, string) error {
	return errNoSnapshots
}
