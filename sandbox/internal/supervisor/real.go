package supervisor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/kubeadm"
	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
)

// realMachines runs every cluster on machines that kubeadm boots, the admin cluster too.
type realMachines struct {
	sandbox

	clusters *kubeadm.Set
	outbound *process.Process

	mu     sync.Mutex
	admins map[cluster.Key]*realAdmin
}

func (r *realMachines) start(ctx context.Context, status *control.Status) error {
	status.Flux = "pods"
	r.progress("Building images")
	cgroup, err := r.Dir.CreateCgroup()
	if err != nil {
		return err
	}
	clusters, err := kubeadm.NewSet(ctx, r.group, *r.Programs.Machines, cgroup)
	if err != nil {
		return err
	}
	r.clusters = clusters
	if r.Options.Outbound {
		r.outbound, err = r.clusters.Network.OpenOutbound(ctx, r.group, r.Programs.Machines.Root, "slirp4netns.log")
		if err != nil {
			return err
		}
	}
	// Flux and the operator fetch charts from pods. The port stays open until this process ends.
	port, err := r.group.Port()
	if err != nil {
		return err
	}
	if _, err := r.clusters.Network.Forward(port, status.Registry); err != nil {
		return err
	}
	status.Registry = network.Shared(port)

	r.progress("Booting the admin cluster with kubeadm, and starting Cluster API")
	return r.Create(ctx, "", cluster.Standalone{Admin: true})
}

func (r *realMachines) close() {
	if r.clusters == nil {
		return
	}
	for _, c := range r.clusters.List() {
		r.stopAdmin(c.Key)
	}
	r.clusters.Close()
	process.Stop(r.outbound)
}

func (r *realMachines) List() (infos []cluster.Info) {
	for _, c := range r.clusters.List() {
		infos = append(infos, c.Info())
	}
	return infos
}

func (r *realMachines) Create(ctx context.Context, name string, spec cluster.Standalone) error {
	if spec.APIOnly || spec.Nodes < 0 || spec.Nodes > 1 {
		return errors.New("with real machines, a standalone cluster is one machine; leave out --nodes and --api-only, or apply a record")
	}
	ca, err := pki.NewCA("kubernetes")
	if err != nil {
		return err
	}
	c, err := r.clusters.Create(cluster.Key{Name: name})
	if err != nil {
		return err
	}
	err = c.BootStandalone(ctx, ca, !spec.NeedsNetwork)
	if err == nil && spec.Admin {
		err = r.startAdmin(ctx, c, ca)
	}
	if err != nil {
		return errors.Join(err, r.Delete(c.Key))
	}
	return nil
}

// Delete leaves the clusters that an admin cluster made running, as a cloud would.
func (r *realMachines) Delete(key cluster.Key) error {
	r.stopAdmin(key)
	return r.clusters.Delete(key)
}

func (r *realMachines) SetState(_ context.Context, key cluster.Key, state cluster.State) error {
	c := r.clusters.Get(key)
	if c == nil {
		return fmt.Errorf("cluster %s has been deleted", key)
	}
	return c.SetState(state)
}

func (r *realMachines) LoadImages(ctx context.Context, archive control.Archive) ([]string, error) {
	return r.clusters.Registry.Load(ctx, archive.Path, archive.Name)
}
