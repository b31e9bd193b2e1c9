package cluster

import (
	"context"
	"fmt"
	"net/url"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
)

// etcdSocket is a Unix socket in the working folder, which the API servers share with this process. The
// folder's permissions keep other users out, and a relative name avoids the limit on the length of a socket's path.
const etcdSocket = "etcd-client:0"

func startEtcd(ctx context.Context) (*embed.Etcd, error) {
	client := []url.URL{{Scheme: "unix", Host: etcdSocket}}
	peer := []url.URL{{Scheme: "unix", Host: "etcd-peer:0"}}
	cfg := embed.NewConfig()
	cfg.Dir = "etcd"
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = client, client
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = peer, peer
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.UnsafeNoFsync = true
	cfg.EnableGRPCGateway = false
	cfg.LogLevel = "error"
	cfg.LogOutputs = []string{"etcd.log"}
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("starting etcd: %w", err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case <-ctx.Done():
		etcd.Close()
		return nil, ctx.Err()
	}
}

func deletePrefix(etcd *embed.Etcd, prefix string) error {
	prefix += "/"
	_, err := etcd.Server.DeleteRange(context.Background(), &etcdserverpb.DeleteRangeRequest{
		Key: []byte(prefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(prefix)),
	})
	return err
}
