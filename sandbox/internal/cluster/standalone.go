package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/sandbox/internal/kubelet"
	"slipway.dev/slipway/sandbox/internal/pki"
)

const maxNodes = 500

// Standalone describes a cluster that Cluster API does not know of.
type Standalone struct {
	// Nodes is 1 if it is 0.
	Nodes        int  `json:"nodes"`
	NeedsNetwork bool `json:"needsNetwork"`
	APIOnly      bool `json:"apiOnly"`
	// LimitCritical is as in Options.
	LimitCritical bool `json:"limitCritical"`
	// Admin also gives it Cluster API and the provider.
	Admin bool `json:"admin"`
	// Owner is the ID of a process that the cluster should not outlive, or 0.
	Owner int `json:"owner"`
}

// CreateStandalone starts a cluster with its nodes, and returns when pods can be created in it.
func (s *Set) CreateStandalone(ctx context.Context, name string, spec Standalone) (*Cluster, error) {
	if spec.Nodes < 0 || spec.Nodes > maxNodes {
		return nil, fmt.Errorf("a cluster cannot have %d nodes; ask for 1 to %d", spec.Nodes, maxNodes)
	}
	ca, err := pki.NewCA(name)
	if err != nil {
		return nil, err
	}
	key := Key{Name: name}
	if spec.APIOnly {
		return s.Create(ctx, key, Options{Shape: APIOnly, CA: ca, Owner: spec.Owner})
	}
	c, err := s.Create(ctx, key, Options{
		CA: ca, Owner: spec.Owner, LimitCritical: spec.LimitCritical, Kubelet: &kubelet.Settings{NeedsNetwork: spec.NeedsNetwork},
		Setup: func(ctx context.Context, c *Cluster) error {
			return errors.Join(kubelet.CreateStorageClass(ctx, c.Client), c.addNodes(ctx, max(spec.Nodes, 1)))
		},
	})
	if err != nil {
		return nil, err
	}
	if err := c.AwaitControllers(ctx); err != nil {
		return nil, errors.Join(err, s.Delete(key))
	}
	return c, nil
}

// AwaitControllers returns when the controller manager has created the default ServiceAccount.
func (c *Cluster) AwaitControllers(ctx context.Context) error {
	c.mu.Lock()
	controllers := c.controllers
	c.mu.Unlock()
	if len(controllers) == 0 {
		return fmt.Errorf("cluster %s is %s", c.Key, c.State())
	}
	return controllers[0].Await(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) addNodes(ctx context.Context, count int) error {
	version, err := c.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	release, _, _ := strings.Cut(version.GitVersion, "-")
	for i := range count {
		node := kubelet.NewNode(fmt.Sprint("node-", i+1), release)
		if _, err := c.Client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// DeleteOrphans deletes each cluster whose owner has ended, until the context ends.
func (s *Set) DeleteOrphans(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		for _, c := range s.List() {
			if owner := c.Options.Owner; owner > 0 && errors.Is(syscall.Kill(owner, 0), syscall.ESRCH) {
				slog.Info("deleting a cluster whose owner has ended", "cluster", c.Key, "error", s.Delete(c.Key))
			}
		}
	}, 2*time.Second)
}
