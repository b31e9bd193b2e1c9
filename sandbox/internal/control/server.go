// Package control is the protocol between a sandbox's supervisor and its clients: JSON over HTTP on loopback,
// with a token that only the sandbox's owner can read. The main module's test/harness is also a client.
package control

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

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
	// Flux is "real" or "stand-in", or "pods" with real machines.
	Flux string `json:"flux"`
	Options
	Clusters []cluster.Info `json:"clusters"`
}

// Options is the kind of sandbox that `up` asks for.
type Options struct {
	// Real gives it real machines, and Outbound lets those connect to what the host can.
	Real     bool `json:"real"`
	Outbound bool `json:"outbound"`
}

// Clusters is what a sandbox runs, on simulated machines or on real ones.
type Clusters interface {
	// List includes the admin cluster.
	List() []cluster.Info
	Create(ctx context.Context, name string, spec cluster.Standalone) error
	Delete(key cluster.Key) error
	// SetState is called only for a cluster that List has.
	SetState(ctx context.Context, key cluster.Key, state cluster.State) error
	LoadImages(ctx context.Context, archive Archive) (names []string, err error)
}

// Archive is a file of container images.
type Archive struct {
	// Path is absolute.
	Path string `json:"path"`
	// Name, if set, replaces the name of its one image.
	Name string `json:"name"`
}

// Handler serves the protocol.
func Handler(token string, status Status, clusters Clusters) http.Handler {
	s := server{clusters}
	mux := http.NewServeMux()
	mux.Handle("GET /status", reply(func(*http.Request) (any, error) { return s.status(status), nil }))
	mux.Handle("GET /cluster", reply(func(r *http.Request) (any, error) { return s.find(keyOf(r)) }))
	mux.Handle("POST /cluster", reply(s.create))
	mux.Handle("DELETE /cluster", reply(s.delete))
	mux.Handle("POST /cluster/stop", s.setState(cluster.Stopped))
	mux.Handle("POST /cluster/hang", s.setState(cluster.Hung))
	mux.Handle("POST /cluster/start", s.setState(cluster.Running))
	mux.Handle("POST /images", reply(s.loadImages))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "the token is not this sandbox's", http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

type server struct {
	clusters Clusters
}

func (s server) status(status Status) Status {
	status.Clusters = slices.DeleteFunc(s.clusters.List(), func(c cluster.Info) bool { return c.Key == cluster.Key{} })
	return status
}

func (s server) find(key cluster.Key) (cluster.Info, error) {
	for _, c := range s.clusters.List() {
		if c.Key == key {
			return c, nil
		}
	}
	return cluster.Info{}, fmt.Errorf("there is no cluster %s; `slipway sandbox status` lists them", key)
}

func (s server) create(r *http.Request) (any, error) {
	var spec cluster.Standalone
	if err := json.NewDecoder(r.Body).Decode(&spec); err != nil {
		return nil, err
	}
	name := keyOf(r).Name
	if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
		return nil, fmt.Errorf("cluster name %q: %s", name, strings.Join(problems, "; "))
	}
	if err := s.clusters.Create(r.Context(), name, spec); err != nil {
		return nil, err
	}
	return s.find(cluster.Key{Name: name})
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

func (s server) setState(state cluster.State) http.Handler {
	return reply(func(r *http.Request) (any, error) {
		if _, err := s.find(keyOf(r)); err != nil {
			return nil, err
		}
		return nil, s.clusters.SetState(r.Context(), keyOf(r), state)
	})
}

func (s server) loadImages(r *http.Request) (any, error) {
	var archive Archive
	if err := json.NewDecoder(r.Body).Decode(&archive); err != nil {
		return nil, err
	}
	return s.clusters.LoadImages(r.Context(), archive)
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
