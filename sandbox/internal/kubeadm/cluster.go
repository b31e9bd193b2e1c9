package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/machine"
	"slipway.dev/slipway/sandbox/internal/network"
)

// apiServerPort is kubeadm's default.
const apiServerPort = 6443

// Cluster is a load balancer on a port of network.SharedAddress, and the machines that use it as their control plane's endpoint.
type Cluster struct {
	Key cluster.Key
	// Dir holds its kubeconfig and its machines' folders.
	Dir  string
	Port int

	set      *Set
	balancer *network.Balancer

	mu    sync.Mutex
	state cluster.State
	// closePort stops serving Port.
	closePort func()
	machines  map[string]*machine.Machine
	deleted   bool
}

// MachineSpec describes one machine of a cluster.
type MachineSpec struct {
	Hostname, ProviderID string
	// Version is that of Kubernetes, such as v1.34.3.
	Version      string
	ControlPlane bool
	UserData     []byte
}

func newCluster(s *Set, key cluster.Key, dir string) (*Cluster, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	port, err := s.group.Port()
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Key: key, Dir: dir, Port: port, set: s, balancer: network.NewBalancer(s.Network.Dial),
		closePort: func() {}, machines: map[string]*machine.Machine{},
	}
	return c, c.SetState(cluster.Running)
}

// Server returns the load balancer's URL.
func (c *Cluster) Server() string { return "https://" + network.Shared(c.Port) }

// Kubeconfig returns the path of the kubeconfig for users.
func (c *Cluster) Kubeconfig() string { return filepath.Join(c.Dir, "kubeconfig") }

// Info describes the cluster.
func (c *Cluster) Info() cluster.Info {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cluster.Info{Key: c.Key, State: c.state, Server: c.Server(), Kubeconfig: c.Kubeconfig()}
}

// SetState makes the load balancer forward connections, refuse them, or accept them and never answer. The machines keep running.
func (c *Cluster) SetState(state cluster.State) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state == state || c.deleted {
		return nil
	}
	c.closePort()
	c.state, c.closePort = cluster.Stopped, func() {}
	handle := c.balancer.Handle
	switch state {
	case cluster.Stopped:
		return nil
	case cluster.Hung:
		handle = func(ctx context.Context, _ net.Conn) { <-ctx.Done() }
	}
	closePort, err := c.set.Network.Serve(c.Port, handle)
	if err == nil {
		c.state, c.closePort = state, closePort
	}
	return err
}

// Empty reports whether the cluster has no machine.
func (c *Cluster) Empty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.machines) == 0
}

// Machine returns a machine, or nil.
func (c *Cluster) Machine(name string) *machine.Machine {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.machines[name]
}

// StartMachine powers a new machine on. The first one of a version waits until that has been fetched and its images built.
func (c *Cluster) StartMachine(ctx context.Context, name string, spec MachineSpec) (*machine.Machine, error) {
	kubernetes, err := c.set.release(ctx, spec.Version)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deleted {
		return nil, fmt.Errorf("cluster %s has been deleted", c.Key)
	}
	m, err := machine.Start(machine.Spec{
		Dir: filepath.Join(c.Dir, "machines", name), Hostname: spec.Hostname, ProviderID: spec.ProviderID, UserData: spec.UserData,
		RegistryCA: c.set.registryCA.Cert, Root: c.set.parts.Root, Kubernetes: kubernetes,
		Cgroup: c.set.cgroup.Child(filepath.Base(c.Dir) + "-" + name),
	}, c.set.Network)
	if err != nil {
		return nil, err
	}
	c.machines[name] = m
	if spec.ControlPlane {
		go c.balancer.Register(m.Running(), netip.AddrPortFrom(m.Address, apiServerPort).String())
	}
	return m, nil
}

// DeleteMachine powers a machine off and erases it. A machine that is not there is no error.
func (c *Cluster) DeleteMachine(name string) error {
	m := c.Machine(name)
	if m == nil {
		return nil
	}
	if err := m.Delete(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.machines, name)
	return nil
}

func (c *Cluster) delete() error {
	err := c.SetState(cluster.Stopped)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleted = true
	for _, m := range c.machines {
		err = errors.Join(err, m.Delete())
	}
	c.set.group.Release(c.Port)
	return errors.Join(err, os.RemoveAll(c.Dir))
}
