package main

import (
	"archive/tar"
	"encoding/pem"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
)

func TestTheImageIsReproducibleAndRunsUnprivileged(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	program, err := os.ReadFile(self)
	require.NoError(t, err)
	if _, err := architectureOf(program); err != nil {
		t.Skipf("this test packs itself, and it %v", err)
	}
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	dir := t.TempDir()
	roots, out := filepath.Join(dir, "roots.pem"), filepath.Join(dir, "image.tar")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(roots, authority, 0o600))
	extension := t.TempDir()
	require.NoError(t, os.CopyFS(extension, fstest.MapFS{"plugin/package.json": {Data: []byte("{}")}}))

	first, err := write(self, extension, roots, "slipway:dev", out)
	require.NoError(t, err)
	second, err := write(self, extension, roots, "slipway:dev", out)
	require.NoError(t, err)
	require.Equal(t, first, second)

	image, err := tarball.ImageFromPath(out, nil)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	require.Equal(t, "65532:65532", config.Config.User)
	require.Equal(t, runtime.GOARCH, config.Architecture)

	files := map[string]int{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeReg {
			files["/"+header.Name] = int(header.Size)
		}
	}
	require.Equal(t, map[string]int{
		config.Config.Entrypoint[0]: len(program), "/etc/ssl/certs/ca-certificates.crt": len(authority), "/extension/plugin/package.json": 2,
	}, files)

	_, err = write(roots, extension, roots, "slipway:dev", out)
	require.ErrorContains(t, err, "not a Linux program")
}
