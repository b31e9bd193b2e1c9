// Package rancher is Slipway's kontainer driver: it translates Rancher's calls into records and hands them to
// pkg/driver.
//
// Rancher starts a process for each operation and kills it afterwards, so nothing here outlives a call. State is kept in
// the metadata that Rancher stores, or on the record. Read update.go first: to make or edit a cluster, Rancher calls
// Create or Update, and then PostCheck.
package rancher

import (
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
	types.RegisterDriverServer(server, types.NewServer(newAdapter(), nil))
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()

	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// driverName is the name that Rancher derives from the binary's URL.
const driverName = "slipway"

var errNoSnapshots = errors.New("etcd snapshots are not supported by the Slipway driver; use the backups of the cluster's control plane provider")

// adapter implements types.Driver. Its methods in this file need no credentials, because Rancher calls them while it
// activates the driver.
type adapter struct{ log *slog.Logger }

func newAdapter() *adapter {
	return &adapter{log: slog.New(slog.NewTextHandler(os.Stderr, nil)).With("driver", driverName)}
}

func (*adapter) GetDriverCreateOptions(context.Context) (*types.DriverFlags, error) {
	return flags(), nil
}

func (*adapter) GetDriverUpdateOptions(context.Context) (*types.DriverFlags, error) {
	updatable := flags()
	delete(updatable.Options, namespaceOption)
	delete(updatable.Options, nameOption)
	return updatable, nil
}

func (*adapter) GetCapabilities(context.Context) (*types.Capabilities, error) {
	return &types.Capabilities{Capabilities: map[int64]bool{
		types.GetVersionCapability:     true,
		types.SetVersionCapability:     true,
		types.GetClusterSizeCapability: true,
		types.SetClusterSizeCapability: true,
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

func (*adapter) ETCDSave(context.Context, *types.ClusterInfo, *types.DriverOptions, string) error {
	return errNoSnapshots
}

func (*adapter) ETCDRestore(context.Context, *types.ClusterInfo, *types.DriverOptions, string) (*types.ClusterInfo, error) {
	return nil, errNoSnapshots
}

func (*adapter) ETCDRemoveSnapshot(context.Context, *types.ClusterInfo, *types.DriverOptions, string) error {
	return errNoSnapshots
}
