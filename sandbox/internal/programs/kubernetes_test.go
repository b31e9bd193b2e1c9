package programs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReleaseDownloadMustMatchItsChecksum(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, ".sha256"):
			_, _ = fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte("program")))
		case r.URL.Path == "/corrupt/kube-scheduler":
			_, _ = fmt.Fprint(w, "progr")
		default:
			_, _ = fmt.Fprint(w, "program")
		}
	}))
	defer server.Close()

	good, corrupt := t.TempDir(), t.TempDir()
	require.NoError(t, fromRelease(t.Context(), server.URL+"/good", good, controlPlanePrograms))
	_, complete := kubernetesIn(filepath.Join(good, "bin"))
	assert.True(t, complete)

	require.ErrorContains(t, fromRelease(t.Context(), server.URL+"/corrupt", corrupt, controlPlanePrograms), "kube-scheduler does not match its published checksum")
	assert.NoFileExists(t, filepath.Join(corrupt, "bin", "kube-scheduler"))
}

func TestKubernetesIsFetchedOnceForAUserWhoHasNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Contains(t, r.URL.Path, "/mirror/"+DefaultVersion+"/bin/")
		if strings.HasSuffix(r.URL.Path, ".sha256") {
			_, _ = fmt.Fprintf(w, "%x", sha256.Sum256(nil))
		}
	}))
	defer server.Close()
	home := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_CACHE_HOME": "", "PATH": home, dirSetting: "", mirrorSetting: server.URL + "/mirror/"} {
		t.Setenv(name, value)
	}

	first, err := findKubernetes(t.Context(), io.Discard)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(first.APIServer, home), first.APIServer)

	server.Close()
	again, err := findKubernetes(t.Context(), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, first, again)
}

func TestManagersAreFoundWhereTheyAreInstalled(t *testing.T) {
	prefix := t.TempDir()
	t.Setenv("PATH", prefix)
	_, err := clusterAPINear(filepath.Join(prefix, "bin"))
	require.ErrorContains(t, err, "capi-core is not in")

	installed := filepath.Join(prefix, "libexec", "slipway")
	require.NoError(t, os.MkdirAll(installed, 0o755))
	for _, name := range []string{"capi-core", "capi-bootstrap", "capi-control-plane"} {
		require.NoError(t, os.WriteFile(filepath.Join(installed, name), nil, 0o755))
	}
	found, err := clusterAPINear(filepath.Join(prefix, "bin"))
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(installed, "capi-bootstrap"), found.Bootstrap)
}
