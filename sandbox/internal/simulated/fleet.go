// Package simulated serves many imitation Kubernetes API servers from one process, for fleets too large to run for real.
//
// They serve the stable built-in kinds, with discovery, watches, resource versions and Kubernetes' own server-side
// apply. Deployments become ready at once. Nothing is validated, defaulted, admitted or collected as garbage.
package simulated

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"

	"slipway.dev/slipway/sandbox/internal/pki"
)

// MaxClusters keeps a mistyped number from filling the machine's memory.
const MaxClusters = 20000

// Fleet is a set of simulated clusters behind one port. Cluster n, counted from 0, is at /clusters/n.
//
// GET /counts answers with Counts. POST /hang/n makes a cluster accept requests and never answer, until POST /start/n.
type Fleet struct {
	// Kubeconfig names the port. Add a cluster's path to its server to reach that cluster.
	Kubeconfig []byte

	listener net.Listener
	tls      *tls.Config
	catalog  *catalog
	clusters []*cluster

	requests, writes atomic.Int64
}

// Counts are totals over all clusters.
type Counts struct {
	Requests int64 `json:"requests"`
	// Writes are requests to change an object, whether or not they did. Dry runs are left out.
	Writes int64 `json:"writes"`
}

// Listen makes the clusters and opens their port on loopback. The caller must call Serve.
func Listen(size int) (*Fleet, error) {
	if size < 1 || size > MaxClusters {
		return nil, fmt.Errorf("cannot simulate %d clusters; ask for 1 to %d", size, MaxClusters)
	}
	ca, err := pki.NewCA("simulated")
	if err != nil {
		return nil, err
	}
	f := &Fleet{}
	f.tls, err = serverTLS(ca)
	if err != nil {
		return nil, err
	}
	f.catalog, err = newCatalog()
	if err != nil {
		return nil, err
	}
	for range size {
		f.clusters = append(f.clusters, newCluster(f.catalog))
	}
	f.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f.Kubeconfig, err = ca.Kubeconfig("simulated", "https://"+f.listener.Addr().String(), "sandbox-admin")
	if err != nil {
		return nil, errors.Join(err, f.listener.Close())
	}
	return f, nil
}

func serverTLS(ca pki.Pair) (*tls.Config, error) {
	serving, err := ca.Server()
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(serving.Cert, serving.Key)
	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(ca.Cert)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, err
}

// Serve answers requests until ctx ends.
func (f *Fleet) Serve(ctx context.Context) error {
	routes := http.NewServeMux()
	routes.HandleFunc("/clusters/{n}/{path...}", f.onCluster(f.serveCluster))
	routes.HandleFunc("POST /hang/{n}", f.onCluster(func(_ http.ResponseWriter, _ *http.Request, c *cluster) { c.hang() }))
	routes.HandleFunc("POST /start/{n}", f.onCluster(func(_ http.ResponseWriter, _ *http.Request, c *cluster) { c.start() }))
	routes.HandleFunc("GET /counts", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(Counts{Requests: f.requests.Load(), Writes: f.writes.Load()})
	})
	server := &http.Server{Handler: routes, TLSConfig: f.tls}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(f.listener, "", ""); ctx.Err() == nil {
		return err
	}
	return nil
}

func (f *Fleet) onCluster(handle func(http.ResponseWriter, *http.Request, *cluster)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		n, err := strconv.Atoi(r.PathValue("n"))
		if err != nil || n < 0 || n >= len(f.clusters) {
			http.Error(w, fmt.Sprintf("there is no cluster %q; they are numbered 0 to %d", r.PathValue("n"), len(f.clusters)-1), http.StatusNotFound)
			return
		}
		handle(w, r, f.clusters[n])
	}
}

func (f *Fleet) serveCluster(w http.ResponseWriter, r *http.Request, c *cluster) {
	f.requests.Add(1)
	if !c.awaitAnswering(r.Context()) || f.catalog.serveDocument(w, r) {
		return
	}
	req, err := f.catalog.parse(r)
	if err != nil {
		fail(w, err)
		return
	}
	if r.Method != http.MethodGet && !req.dryRun {
		f.writes.Add(1)
	}
	c.serve(w, req)
}
