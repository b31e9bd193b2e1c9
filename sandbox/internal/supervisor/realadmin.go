package supervisor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/sandbox/internal/capi"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/kubeadm"
	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/provider"
)

// realAdmin is what runs on the host for one admin cluster: Cluster API's managers, the ports through which the API
// server reaches their webhooks, and the provider.
type realAdmin struct {
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// startAdmin makes a booted cluster an admin cluster. The caller must call stopAdmin, after an error too.
func (r *realMachines) startAdmin(ctx context.Context, c *kubeadm.Cluster, ca pki.Pair) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	admin := &realAdmin{stop: stop}
	atStop := func(call func()) { admin.tasks.Go(func() { <-running.Done(); call() }) }
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.admins[c.Key] = admin
	}()

	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	if err != nil {
		return err
	}
	config.QPS, config.UserAgent = -1, "sandbox"
	serving, err := ca.Server(network.SharedAddress)
	if err != nil {
		return err
	}
	err = errors.Join(os.WriteFile(filepath.Join(c.Dir, "tls.crt"), serving.Cert, 0o600), os.WriteFile(filepath.Join(c.Dir, "tls.key"), serving.Key, 0o600))
	if err != nil {
		return err
	}
	managers, err := r.startClusterAPI(ctx, capi.Admin{
		Config: config, Kubeconfig: c.Kubeconfig(), Dir: c.Dir, CA: ca.Cert,
		Reach: func(port int) (string, error) {
			closePort, err := r.clusters.Network.Forward(port, process.Loopback(port))
			if err == nil {
				atStop(closePort)
			}
			return network.Shared(port), err
		},
	})
	atStop(func() { process.Stop(managers...) })
	if err != nil {
		return err
	}
	admin.tasks.Go(func() {
		if err := provider.RunReal(running, config, r.clusters); running.Err() == nil {
			r.fail(err)
		}
	})
	return createPullSecret(ctx, config)
}

func (r *realMachines) stopAdmin(key cluster.Key) {
	r.mu.Lock()
	admin := r.admins[key]
	delete(r.admins, key)
	r.mu.Unlock()
	if admin != nil {
		admin.stop()
		admin.tasks.Wait()
	}
}
