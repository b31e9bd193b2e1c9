// Package kubeadm runs clusters that kubeadm boots on real machines. A Set holds them with their network and registry,
// as a cloud would, and a Cluster is one load balancer with its machines.
package kubeadm

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"slipway.dev/slipway/sandbox/internal/cgroup"
	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/sandbox/internal/pki"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// Set holds a sandbox's real clusters, with their files under the working folder.
type Set struct {
	Network  *network.Network
	Registry *image.Registry

	group      *process.Group
	parts      programs.Machines
	cgroup     cgroup.Group
	base       v1.Image
	registryCA pki.Pair
	server     *http.Server

	releasesMu sync.Mutex
	// releases has the folder of each version whose images are in the registry.
	releases map[string]string

	mu       sync.Mutex
	clusters map[cluster.Key]*Cluster
	created  int
	closed   bool
}

// NewSet makes the network, and starts the registry. Each machine gets a control group below parent.
func NewSet(ctx context.Context, group *process.Group, parts programs.Machines, parent cgroup.Group) (s *Set, err error) {
	s = &Set{
		Registry: image.NewRegistry("images"), group: group, parts: parts, cgroup: parent,
		releases: map[string]string{}, clusters: map[cluster.Key]*Cluster{},
	}
	s.Network, err = network.New()
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir("images", 0o700); err != nil {
		return nil, err
	}
	if err := s.pushOwnImages(ctx); err != nil {
		return nil, err
	}
	return s, s.serveRegistry()
}

func (s *Set) serveRegistry() (err error) {
	s.registryCA, err = pki.NewCA("sandbox-registry")
	if err != nil {
		return err
	}
	pair, err := s.registryCA.Server(image.Private)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return err
	}
	listener, err := s.Network.Listen(443)
	if err != nil {
		return err
	}
	s.server = &http.Server{Handler: s.Registry, ReadHeaderTimeout: time.Minute}
	go func() {
		_ = s.server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})) // Close ends it.
	}()
	return nil
}

// Create makes a cluster with no machines.
func (s *Set) Create(key cluster.Key) (*Cluster, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("the sandbox is shutting down")
	}
	if s.clusters[key] != nil {
		return nil, fmt.Errorf("cluster %s already exists; delete it or choose another name", key)
	}
	s.created++
	dir, err := filepath.Abs(filepath.Join("clusters", fmt.Sprintf("%d-%.63s", s.created, cmp.Or(key.Name, "admin"))))
	if err != nil {
		return nil, err
	}
	c, err := newCluster(s, key, dir)
	if err == nil {
		s.clusters[key] = c
	}
	return c, err
}

// Get returns a cluster, or nil.
func (s *Set) Get(key cluster.Key) *Cluster {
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

// Delete erases a cluster and its machines. A cluster that is not there is no error.
func (s *Set) Delete(key cluster.Key) error {
	s.mu.Lock()
	c := s.clusters[key]
	delete(s.clusters, key)
	s.mu.Unlock()
	if c == nil {
		return nil
	}
	return c.delete()
}

// Close deletes every cluster, and stops the registry.
func (s *Set) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	var wg sync.WaitGroup
	for _, c := range s.List() {
		wg.Go(func() { _ = s.Delete(c.Key) }) // Whoever removes the sandbox's folder reports what is left.
	}
	wg.Wait()
	_ = s.server.Close()
}
