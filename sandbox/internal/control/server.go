// Package control is the protocol between a sandbox's supervisor and its clients: JSON over HTTP on loopback,
// with a token that only the sandbox's owner can read. The main module's test/harness is also a client.
package control

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"slipway.dev/slipway/sandbox/internal/cluster"
)

// Endpoint says how to reach a supervisor.
type Endpoint struct {
	URL   string `json:"control"`
	Token string `json:"token"`
}

// Status describes a running sandbox.
type Status struct {
	Dir        string `json:"dir"`
	PID        int    `json:"pid"`
	Kubeconfig string `json:"kubeconfig"`
	// Registry is a host:port.
	Registry string `json:"registry"`
	// Flux is "real" or "stand-in".
	Flux     string        `json:"flux"`
	Clusters []ClusterInfo `json:"clusters"`
}

// ClusterInfo describes one cluster.
type ClusterInfo struct {
	cluster.Key
	State      cluster.State `json:"state"`
	Server     string        `json:"server"`
	Kubeconfig string        `json:"kubeconfig"`
	AuditLog   string        `json:"auditLog"`
}

// Handler serves the protocol.
func Handler(token string, status Status, clusters *cluster.Set) http.Handler {
	s := server{clusters}
	mux := http.NewServeMux()
	mux.Handle("GET /status", reply(func(*http.Request) (any, error) { return s.status(status), nil }))
	mux.Handle("GET /cluster", s.onCluster(func(*http.Request, *cluster.Cluster) error { return nil }))
	mux.Handle("POST /cluster", reply(s.create))
	mux.Handle("DELETE /cluster", reply(s.delete))
	mux.Handle("POST /cluster/stop", s.onCluster(func(_ *http.Request, c *cluster.Cluster) error { c.Stop(); return nil }))
	mux.Handle("POST /cluster/hang", s.onCluster(func(_ *http.Request, c *cluster.Cluster) error { return c.Hang() }))
	mux.Handle("POST /cluster/start", s.onCluster(func(r *http.Request, c *cluster.Cluster) error { return c.Start(r.Context()) }))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "the token is not this sandbox's", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

type server struct {
	clusters *cluster.Set
}

func (s server) status(status Status) Status {
	status.Clusters = []ClusterInfo{}
	for _, c := range s.clusters.List() {
		if c.Options.Shape != cluster.Admin {
			status.Clusters = append(status.Clusters, describe(c))
		}
	}
	return status
}

func (s server) create(r *http.Request) (any, error) {
	var spec cluster.Standalone
	if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
		return nil, err
	}
	c, err := s.clusters.CreateStandalone(r.Context(), keyOf(r).Name, spec)
	if err != nil {
		return nil, err
	}
	return describe(c), nil
}

func (s server) delete(r *http.Request) (any, error) {
	key := keyOf(r)
	switch {
	case key.Name == "":
		return nil, errors.New("the admin cluster goes only with `slipway sandbox down`")
	case key.Namespace != "":
		return nil, fmt.Errorf("cluster %s belongs to Cluster API; delete its record or its Cluster instead", key)
	}
	return nil, s.clusters.Delete(key)
}

func (s server) onCluster(act func(*http.Request, *cluster.Cluster) error) http.Handler {
	return reply(func(r *http.Request) (any, error) {
		c := s.clusters.Get(keyOf(r))
		if c == nil {
			return nil, fmt.Errorf("there is no cluster %s; `slipway sandbox status` lists them", keyOf(r))
		}
		err := act(r, c)
		return describe(c), err
	})
}

func reply(handle func(*http.Request) (any, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(result) // It fails only if the client has gone.
	})
}

func keyOf(r *http.Request) cluster.Key {
	return cluster.Key{Namespace: r.URL.Query().Get("namespace"), Name: r.URL.Query().Get("name")}
}

func describe(c *cluster.Cluster) ClusterInfo {
	return ClusterInfo{Key: c.Key, State: c.State(), Server: c.Server(), Kubeconfig: c.Kubeconfig(), AuditLog: c.AuditLog()}
}
