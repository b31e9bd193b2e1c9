package cluster

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/sandbox/internal/kubelet"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
)

// State is the state of a cluster's API server.
type State string

// The states of a cluster.
const (
	Starting State = "Starting"
	Running  State = "Running"
	Stopped  State = "Stopped"
	Hung     State = "Hung"
	deleted  State = "Deleted"
)

// Shape says which programs make up a cluster.
type Shape int

// The shapes of cluster.
const (
	// Workload has an API server, a controller manager, a scheduler and simulated kubelets.
	Workload Shape = iota
	// Admin has an API server and a controller manager.
	Admin
	// APIOnly has an API server.
	APIOnly
)

// Options describes a cluster.
type Options struct {
	Shape Shape
	// CA signs the API server's certificate and those of its clients.
	CA pki.Pair
	// ServiceCIDR may be empty.
	ServiceCIDR string
	Kubelet     *kubelet.Settings
	// LimitCritical admits a pod of a critical priority class only in a namespace with a quota for it, as GKE does.
	LimitCritical bool
	// Owner is the ID of a process that the cluster should not outlive, or 0.
	Owner int
	// Setup, if set, runs once the API first answers and before the controllers start.
	Setup func(context.Context, *Cluster) error
}

// Cluster is one control plane. Config and Client are set once it has left the state Starting.
type Cluster struct {
	Key     Key
	Options Options
	// Dir holds its keys, kubeconfigs and logs.
	Dir  string
	Port int
	// Config and Client act as the sandbox itself, whose requests are not audited.
	Config *rest.Config
	Client kubernetes.Interface

	set    *Set
	prefix string
	state  atomic.Value

	mu          sync.Mutex
	apiServer   *process.Process
	controllers []*process.Process
	stopAddons  func()
}

// Info describes a cluster to the sandbox's clients.
type Info struct {
	Key
	State      State  `json:"state"`
	Server     string `json:"server"`
	Kubeconfig string `json:"kubeconfig"`
	// AuditLog is empty for a cluster on real machines.
	AuditLog string `json:"auditLog"`
}

// Info describes the cluster.
func (c *Cluster) Info() Info {
	return Info{Key: c.Key, State: c.State(), Server: c.Server(), Kubeconfig: c.Kubeconfig(), AuditLog: c.AuditLog()}
}

// State returns the cluster's present state.
func (c *Cluster) State() State { return c.state.Load().(State) }

// Server returns the API server's URL.
func (c *Cluster) Server() string { return "https://" + process.Loopback(c.Port) }

// Kubeconfig returns the path of the kubeconfig for users.
func (c *Cluster) Kubeconfig() string { return c.path("kubeconfig") }

// SystemKubeconfig returns the path of the kubeconfig for the sandbox's own programs.
func (c *Cluster) SystemKubeconfig() string { return c.path("system.kubeconfig") }

// AuditLog returns the path of the log of users' writes.
func (c *Cluster) AuditLog() string { return c.path("audit.log") }

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

// Stop ends the cluster's programs, so that connections are refused. Its data and its port are kept.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.State() != deleted {
		c.stop(Stopped)
	}
}

// Hang freezes the API server: the kernel still accepts its connections, and nothing answers them.
func (c *Cluster) Hang() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if state := c.State(); state != Running && state != Hung {
		return fmt.Errorf("cluster %s is %s; start it first", c.Key, state)
	}
	c.state.Store(Hung)
	return c.apiServer.Signal(syscall.SIGSTOP)
}

// Start undoes Stop or Hang, and returns when the API answers.
func (c *Cluster) Start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.State() {
	case Hung:
		c.state.Store(Running)
		return c.apiServer.Signal(syscall.SIGCONT)
	case Stopped:
		return c.start(ctx, nil)
	case deleted:
		return fmt.Errorf("cluster %s has been deleted", c.Key)
	default:
		return nil
	}
}

func (c *Cluster) markDeleted() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stop(deleted)
}

func (c *Cluster) start(ctx context.Context, setup func(context.Context, *Cluster) error) (err error) {
	defer func() {
		if err != nil {
			c.stop(Stopped)
		}
	}()
	c.apiServer, err = c.set.group.Start(c.apiServerSpec())
	if err != nil {
		return err
	}
	err = c.apiServer.Await(ctx, func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
	if err != nil {
		return err
	}
	if setup != nil {
		if err := setup(ctx, c); err != nil {
			return err
		}
	}
	for _, spec := range c.controllerSpecs() {
		controller, err := c.set.group.Start(spec)
		if err != nil {
			return err
		}
		c.controllers = append(c.controllers, controller)
	}
	c.startAddons()
	c.state.Store(Running)
	return nil
}

func (c *Cluster) startAddons() {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	if c.Options.Shape == Workload {
		wg.Go(func() { kubelet.Run(ctx, c.Client, c.Options.Kubelet) })
	}
	if c.Options.Shape != Admin {
		wg.Go(func() { c.set.addon(ctx, c) })
	}
	c.stopAddons = func() {
		cancel()
		wg.Wait()
	}
}

func (c *Cluster) stop(next State) {
	c.state.Store(next)
	// Stop the API server first, because an addon may be waiting on one that is hung.
	process.Stop(append(c.controllers, c.apiServer)...)
	if c.stopAddons != nil {
		c.stopAddons()
	}
	c.apiServer, c.controllers, c.stopAddons = nil, nil, nil
}
