package image

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func archive(t *testing.T, names ...string) string {
	images := map[name.Tag]v1.Image{}
	for _, imageName := range names {
		tag, err := name.NewTag(imageName)
		require.NoError(t, err)
		images[tag], err = random.Image(100, 1)
		require.NoError(t, err)
	}
	path := filepath.Join(t.TempDir(), "images.tar")
	require.NoError(t, tarball.MultiWriteToFile(path, images))
	return path
}

func TestLoadedImagesAreServedAsContainerdAsksForThem(t *testing.T) {
	r := NewRegistry(t.TempDir())
	names, err := r.Load(t.Context(), archive(t, "nginx:1.29", "example.com:5000/shop/app:2"), "")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"nginx:1.29", "example.com:5000/shop/app:2"}, names)
	_, err = r.Load(t.Context(), archive(t, "app:1"), Private+"/app:1")
	require.NoError(t, err)

	for _, c := range []struct {
		method, url, password string
		want                  int
	}{
		{http.MethodGet, "/v2/library/nginx/manifests/1.29?ns=docker.io", "", http.StatusOK},
		{http.MethodHead, "/v2/shop/app/manifests/2?ns=example.com:5000", "", http.StatusOK},
		{http.MethodGet, "/v2/library/nginx/manifests/1.29?ns=example.com", "", http.StatusNotFound},
		{http.MethodGet, "/v2/app/manifests/1", Password, http.StatusOK},
		{http.MethodGet, "/v2/app/manifests/1", "wrong", http.StatusUnauthorized},
		{http.MethodGet, "/v2/app/manifests/1?ns=REGISTRY.sandbox.invalid", "", http.StatusUnauthorized},
		{http.MethodPut, "/v2/app/manifests/1", Password, http.StatusMethodNotAllowed},
	} {
		req, answer := httptest.NewRequest(c.method, c.url, nil), httptest.NewRecorder()
		req.SetBasicAuth(User, c.password)
		r.ServeHTTP(answer, req)
		assert.Equal(t, c.want, answer.Code, "%s %s", c.method, c.url)
	}
}

func TestAnArchiveThatCannotBeLoadedIsNamed(t *testing.T) {
	text := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(text, []byte("not an archive"), 0o600))
	for _, c := range []struct{ path, name, want string }{
		{text, "", "is not an uncompressed archive from `docker save`"},
		{text + ".missing", "", "no such file"},
		{archive(t, "aa:1", "bb:1"), "cc:1", "holds 2 images, and --name is for one"},
		{archive(t, "aa:1"), "Not A Name", "is not an image's name"},
	} {
		_, err := NewRegistry(t.TempDir()).Load(t.Context(), c.path, c.name)
		assert.ErrorContains(t, err, c.want)
	}
}
