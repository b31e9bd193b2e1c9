// Package dashboard serves the page of "slipway dashboard". Its views are HTML that is rendered here, from a cache of the admin
// cluster. The script in ui/dashboard asks for the current view each second, and patches it into the page.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	utilcache "k8s.io/apimachinery/pkg/util/cache"

	"slipway.dev/slipway/internal/entry/cli/admincluster"
)

//go:embed static views
var files embed.FS

// Server is one dashboard. It acts with the credentials of its Connection.
type Server struct {
	conn  *admincluster.Connection
	token string
	cache *fleetCache
	// answers holds the results of the requests that single views make.
	answers *utilcache.LRUExpireCache
}

// New returns a Server that shows, of each kind, the first of the namespaces that it may list. "" stands for all.
func New(conn *admincluster.Connection, namespaces []string) (*Server, error) {
	cache, err := newFleetCache(conn, namespaces)
	return &Server{conn: conn, token: rand.Text(), cache: cache, answers: utilcache.NewLRUExpireCache(100)}, err
}

// URL returns the page's address. The token is in its fragment, which a browser sends to no server.
func (s *Server) URL(listener net.Addr) string {
	return "http://" + listener.String() + "/#token=" + s.token
}

// Serve returns nil when ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { s.cache.run(ctx) })
	server := &http.Server{Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, MaxHeaderBytes: 64 << 10}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return fmt.Errorf("serving the dashboard: %w", err)
	}
	return nil
}

func (s *Server) handler() http.Handler {
	data := http.NewServeMux()
	data.Handle("GET /view/{$}", s.view(fleetPage))
	data.Handle("GET /view/clusters/{namespace}/{name}", s.view(s.clusterPage))
	data.Handle("GET /view/channels", s.view(channelsPage))
	data.Handle("GET /view/rollouts", s.view(rolloutsPage))
	data.Handle("GET /view/channels/{namespace}/{name}", s.view(s.channelPage))
	data.Handle("GET /view/rollouts/{namespace}/{name}", s.view(s.rolloutPage))
	data.Handle("POST /view/channels/{namespace}/{name}", s.act(findChannel))
	data.Handle("POST /view/rollouts/{namespace}/{name}", s.act(findRollout))
	data.HandleFunc("GET /view/fleet.csv", s.serveCSV)
	data.Handle("GET /view/", s.view(func(*http.Request, *snapshot) page { return missing("There is no such page.") }))

	mux := http.NewServeMux()
	mux.Handle("/view/", s.withToken(data))
	mux.Handle("/static/", http.FileServerFS(files))
	// Every view has its own URL, under which the same empty page is served.
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "static/page.html") })
	return onlyOwnOrigin(mux)
}

// withToken takes the token from a header. A cookie would also be sent to every other port of this machine.
func (s *Server) withToken(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
			http.Error(w, `Open the URL that "slipway dashboard" has printed.`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// onlyOwnOrigin refuses other sites, also one whose name leads to loopback. Any port will do, so that "ssh -L" works.
func onlyOwnOrigin(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		host, origin := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Origin")
		if host != "127.0.0.1" && host != "localhost" || origin != "" && origin != "http://"+r.Host {
			http.Error(w, "The dashboard answers only its own page, at 127.0.0.1 or localhost.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	}
}

// answer is the result of a request to the admin cluster.
type answer[T any] struct {
	Value T
	Err   error
}

// askTimeout bounds such a request, so that a view comes before the page gives up on it.
const askTimeout = 2 * time.Second

// ask makes a request for a view, unless one with the same key has been answered within the time to keep.
func ask[T any](ctx context.Context, s *Server, key string, keep time.Duration, request func(context.Context) (T, error)) (a answer[T]) {
	if known, found := s.answers.Get(key); found {
		return known.(answer[T])
	}
	limited, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if a.Value, a.Err = request(limited); a.Err != nil {
		keep = askTimeout
	}
	if ctx.Err() == nil {
		s.answers.Add(key, a, keep)
	}
	return a
}
