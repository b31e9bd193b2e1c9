package harness

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
)

// FreeAddress returns a port of loopback that nothing listens on.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Distribution starts the CNCF's registry, which checks what is pushed to it, and returns its host:port. It skips the test unless
// docker-registry is on PATH.
func Distribution(t testing.TB) (address string, stop func()) {
	if _, err := exec.LookPath("docker-registry"); err != nil {
		t.Skip("docker-registry is not on PATH")
	}
	dir, address := t.TempDir(), FreeAddress(t)
	config := fmt.Sprintf("{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}}", dir, address)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
	cmd := exec.Command("docker-registry", "serve", filepath.Join(dir, "config.yaml"))
	require.NoError(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	require.Eventually(t, func() bool {
		response, err := http.Get("http://" + address + "/v2/")
		return err == nil && response.Body.Close() == nil
	}, time.Minute, 20*time.Millisecond)
	return address, stop
}

// Repository opens HOST/PATH in a registry without TLS.
func Repository(t testing.TB, name string) *remote.Repository {
	repo, err := remote.NewRepository(name)
	require.NoError(t, err)
	repo.PlainHTTP = true
	return repo
}

// PushImage stores an image for amd64 and arm64, whose layers are the given texts and then the architecture's name. It returns
// the digest of its index.
func PushImage(t testing.TB, name, tag string, layers ...string) string {
	repo, version := Repository(t, name), specs.Versioned{SchemaVersion: 2}
	push := func(mediaType string, content any) ocispec.Descriptor {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		pushed, err := oras.PushBytes(t.Context(), repo, mediaType, data)
		require.NoError(t, err)
		return pushed
	}
	index := ocispec.Index{Versioned: version, MediaType: ocispec.MediaTypeImageIndex}
	for _, architecture := range []string{"amd64", "arm64"} {
		built := ocispec.Platform{OS: "linux", Architecture: architecture}
		manifest := ocispec.Manifest{Versioned: version, MediaType: ocispec.MediaTypeImageManifest, Config: push(ocispec.MediaTypeImageConfig, built)}
		for _, layer := range append(layers[:len(layers):len(layers)], architecture) {
			manifest.Layers = append(manifest.Layers, push(ocispec.MediaTypeImageLayer, layer))
		}
		image := push(ocispec.MediaTypeImageManifest, manifest)
		image.Platform = &built
		index.Manifests = append(index.Manifests, image)
	}
	pushed := push(ocispec.MediaTypeImageIndex, index)
	require.NoError(t, repo.Tag(t.Context(), pushed, tag))
	return pushed.Digest.String()
}
