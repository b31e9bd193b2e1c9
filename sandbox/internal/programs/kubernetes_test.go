package programs

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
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
	require.NoError(t, fromRelease(t.Context(), server.URL+"/good", good))
	_, complete := kubernetesIn(filepath.Join(good, "bin"))
	assert.True(t, complete)

	require.ErrorContains(t, fromRelease(t.Context(), server.URL+"/corrupt", corrupt), "kube-scheduler does not match its published checksum")
	assert.NoFileExists(t, filepath.Join(corrupt, "bin", "kube-scheduler"))
}
