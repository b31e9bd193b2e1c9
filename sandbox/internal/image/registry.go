// Package image builds the container images of real machines, and is the registry that they pull from.
package image

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// Private is the registry's host. Images that are named for it can be pulled only with User and Password.
const (
	Private  = "registry.sandbox.invalid"
	User     = "sandbox"
	Password = "sandbox-password"
)

// Registry holds images of any host's name. It has no port for pushing, since machines run its images as root.
type Registry struct {
	// store keeps each repository under its host's name.
	store http.Handler
}

// NewRegistry returns an empty registry that keeps layers in a folder.
func NewRegistry(dir string) *Registry {
	return &Registry{registry.New(registry.Logger(log.New(io.Discard, "", 0)), registry.WithBlobHandler(registry.NewDiskBlobHandler(dir)))}
}

// ServeHTTP answers containerd, which gives an image's host in the parameter "ns" when it asks a mirror.
func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	host := req.URL.Query().Get("ns")
	if host == "" {
		host = Private
	}
	path := "/v2/" + folder(host) + strings.TrimPrefix(req.URL.Path, "/v2")
	user, password, _ := req.BasicAuth()
	switch {
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		http.Error(w, "use `slipway sandbox image load` to add an image", http.StatusMethodNotAllowed)
	case strings.HasPrefix(path, "/v2/"+Private+"/") && (user != User || password != Password):
		w.Header().Set("WWW-Authenticate", `Basic realm="sandbox"`)
		http.Error(w, "the login is missing or wrong", http.StatusUnauthorized)
	default:
		req = req.Clone(req.Context())
		req.URL = &url.URL{Path: path}
		r.store.ServeHTTP(w, req)
	}
}

// Push stores an image under a name that pods would use, such as nginx:1.29.
func (r *Registry) Push(ctx context.Context, imageName string, image v1.Image) error {
	named, err := reference.ParseNormalizedNamed(imageName)
	if err != nil {
		return fmt.Errorf("%q is not an image's name: %w", imageName, err)
	}
	tagged, ok := reference.TagNameOnly(named).(reference.Tagged)
	if !ok {
		return fmt.Errorf("%q has no tag; use a name such as example.com/app:1.0", imageName)
	}
	target, err := name.NewTag(fmt.Sprintf("%s/%s/%s:%s", Private, folder(reference.Domain(named)), reference.Path(named), tagged.Tag()))
	if err != nil {
		return err
	}
	return remote.Write(target, image, remote.WithContext(ctx), remote.WithTransport(inProcess{r.store}))
}

// folder makes a host, which may have a port, fit into a repository's name.
func folder(host string) string { return strings.ToLower(strings.ReplaceAll(host, ":", "_")) }

// inProcess sends requests straight to a handler.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	if req.Body == nil {
		req.Body = http.NoBody
	}
	defer func() { _ = req.Body.Close() }()
	recorder := httptest.NewRecorder()
	p.ServeHTTP(recorder, req)
	resp := recorder.Result()
	resp.Request = req
	return resp, nil
}
