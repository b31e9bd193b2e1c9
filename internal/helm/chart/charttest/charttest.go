// Package charttest makes charts and serves them on loopback, for tests.
package charttest

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
)

// Pack returns the archive of a chart with these files. Chart.yaml is made unless it is among them.
func Pack(t testing.TB, name, version string, files map[string]string) []byte {
	t.Helper()
	all := map[string]string{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version)}
	maps.Copy(all, files)
	dir := fstest.MapFS{}
	for name, text := range all {
		dir[name] = &fstest.MapFile{Data: []byte(text)}
	}
	archive, _, _, err := chart.Pack(dir)
	require.NoError(t, err)
	return archive
}

// Options describe a Repository. The zero value is an open HTTP repository with no TLS.
type Options struct {
	OCI bool
	// Private serves TLS under a CA of its own, and asks for a login.
	Private bool
}

// Repository is a chart repository that ends with the test.
type Repository struct {
	// Source has the repository's URL and credentials.
	Source chart.Source
	// Requests counts the authenticated requests, and Downloads those for an archive.
	Requests, Downloads atomic.Int32
	// Down makes every request fail.
	Down   atomic.Bool
	Server *httptest.Server

	mu      sync.Mutex
	files   map[string][]byte
	entries map[string][]map[string]any
}

// NewRepository starts a repository with no charts.
func NewRepository(t testing.TB, options Options) *Repository {
	t.Helper()
	r := &Repository{files: map[string][]byte{}, entries: map[string][]map[string]any{}, Source: chart.Source{Name: "test"}}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.Server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if options.Private {
		r.Server.StartTLS()
		r.Source.Username, r.Source.Password = "reader", "marker-registry-password"
		r.Source.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Server.Certificate().Raw}))
	} else {
		r.Server.Start()
	}
	t.Cleanup(r.Server.Close)
	r.Source.URL = r.Server.URL + "/charts"
	if options.OCI {
		r.Source.URL, r.Source.PlainHTTP = "oci://"+r.Server.Listener.Addr().String()+"/charts", !options.Private
	}
	return r
}

// Add packs and stores a chart, replacing that version if it is there, and returns it locked.
func (r *Repository) Add(t testing.TB, name, version string, files map[string]string) chart.Ref {
	t.Helper()
	archive := Pack(t, name, version, files)
	if r.Source.IsOCI() {
		r.mu.Lock()
		delete(r.files, "/v2/charts/"+name+"/manifests/"+strings.ReplaceAll(version, "+", "_"))
		r.mu.Unlock()
		ref, err := chart.Push(t.Context(), r.Source, archive)
		require.NoError(t, err)
		return ref
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	file := name + "-" + version + ".tgz"
	if r.files["/charts/"+file] == nil {
		r.entries[name] = append(r.entries[name], map[string]any{"apiVersion": "v2", "name": name, "version": version, "urls": []string{file}})
	}
	index, err := json.Marshal(map[string]any{"apiVersion": "v1", "entries": r.entries})
	require.NoError(t, err)
	r.files["/charts/"+file], r.files["/charts/index.yaml"] = archive, index
	return chart.Ref{Source: r.Source, Name: name, Version: version, Digest: digest(archive)}
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func (r *Repository) serve(w http.ResponseWriter, req *http.Request) {
	if r.Down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if user, password, _ := req.BasicAuth(); user != r.Source.Username || password != r.Source.Password {
		w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.Requests.Add(1)
	body, _ := io.ReadAll(req.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	at := req.URL.Path
	folder, last := path.Split(at)
	switch {
	case at == "/v2/":
	case req.Method == http.MethodPost:
		w.Header().Set("Location", at+"upload")
		w.WriteHeader(http.StatusAccepted)
	case req.Method == http.MethodPut && last == "upload":
		r.files[strings.TrimSuffix(folder, "uploads/")+digest(body)] = body
		w.WriteHeader(http.StatusCreated)
	case req.Method == http.MethodPut:
		r.files[at], r.files[folder+digest(body)] = body, body
		w.WriteHeader(http.StatusCreated)
	case strings.HasSuffix(at, "/tags/list"):
		var tags []string
		for name := range r.files {
			if tag, found := strings.CutPrefix(name, strings.TrimSuffix(at, "tags/list")+"manifests/"); found && !strings.Contains(tag, ":") {
				tags = append(tags, tag)
			}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"tags": tags})
	case r.files[at] == nil:
		w.WriteHeader(http.StatusNotFound)
	default:
		data := r.files[at]
		if strings.HasSuffix(folder, "/manifests/") {
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		} else if req.Method == http.MethodGet && data[0] != '{' {
			r.Downloads.Add(1)
		}
		w.Header().Set("Docker-Content-Digest", digest(data))
		w.Header().Set("Content-Length", fmt.Sprint(len(data)))
		_, _ = w.Write(data)
	}
}
