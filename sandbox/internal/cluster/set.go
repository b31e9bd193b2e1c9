// Package cluster runs real Kubernetes control planes that share one etcd. A Set holds them, and a Cluster is one.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"go.etcd.io/etcd/server/v3/embed"

	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// Key is the namespace and name of a Cluster API Cluster. A standalone cluster has no namespace, and the admin cluster
// has the zero Key.
type Key struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (k Key) String() string {
	if k.Namespace == "" {
		return cmp.Or(k.Name, "admin")
	}
	return k.Namespace + "/" + k.Name
}

// Compare orders keys by namespace, and then by name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Namespace, other.Namespace), cmp.Compare(k.Name, other.Name))
}

// Addon runs against a cluster until the context ends, which it does when the API server is stopped.
type Addon func(context.Context, *Cluster)

// Set holds a sandbox's clusters, with their files under the working folder.
type Set struct {
	group    *process.Group
	programs programs.Kubernetes
	addon    Addon
	etcd     *embed.Etcd

	mu       sync.Mutex
	clusters map[Key]*Cluster
	created  int
	closed   bool
}

// NewSet starts etcd. The addon runs against every cluster but the admin cluster.
func NewSet(ctx context.Context, group *process.Group, kubernetes programs.Kubernetes, addon Addon) (*Set, error) {
	etcd, err := startEtcd(ctx)
	if err != nil {
		return nil, err
	}
	return &Set{group: group, programs: kubernetes, addon: addon, etcd: etcd, clusters: map[Key]*Cluster{}}, nil
}

// Create starts a cluster and returns when its API answers. If it fails, nothing is left.
func (s *Set) Create(ctx context.Context, key Key, opts Options) (*Cluster, error) {
	c, err := s.add(key, opts)
	if err != nil {
		return nil, err
	}
	err = c.writeConfig()
	if err == nil {
		err = c.start(ctx, opts.Setup)
	}
	c.mu.Unlock()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cluster %s: %w", key, err), s.Delete(key))
	}
	return c, nil
}

// add returns the cluster locked, so that nothing else acts on it before it has started.
func (s *Set) add(key Key, opts Options) (*Cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the sandbox is shutting down")
	}
	if s.clusters[key] != nil {
		return nil, fmt.Errorf("cluster %s already exists; delete it or choose another name", key)
	}
	s.created++
	id := fmt.Sprintf("%d-%.63s", s.created, cmp.Or(key.Name, "admin"))
	dir, err := filepath.Abs(filepath.Join("clusters", id))
	if err != nil {
		return nil, err
	}
	port, err := s.group.Port()
	if err != nil {
		return nil, err
	}
	c := &Cluster{Key: key, Options: opts, Dir: dir, Port: port, set: s, prefix: "/" + id}
	c.state.Store(Starting)
	c.mu.Lock()
	s.clusters[key] = c
	return c, nil
}

// Get returns a cluster, or nil.
func (s *Set) Get(key Key) *Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clusters[key]
}

// List returns the clusters in order of name.
func (s *Set) List() []*Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.clusters), func(a, b *Cluster) int { return a.Key.Compare(b.Key) })
}

// Delete stops a cluster and erases its data. A cluster that is not there is no error.
func (s *Set) Delete(key Key) error {
	s.mu.Lock()
	c := s.clusters[key]
	delete(s.clusters, key)
	s.mu.Unlock()
	if c == nil {
		return nil
	}
	c.markDeleted()
	s.group.Release(c.Port)
	return errors.Join(deletePrefix(s.etcd, c.prefix), os.RemoveAll(c.Dir))
}

// Close stops every cluster, and then etcd.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	var wg sync.WaitGroup
	for _, c := range s.List() {
		wg.Go(c.markDeleted)
	}
	wg.Wait()
	s.etcd.Close()
}
