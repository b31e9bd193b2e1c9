package input

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/test/fixture"
)

func resolveWithLogin(t *testing.T, source chart.Source) error {
	require.NoError(t, SourceLogin(&source))
	_, err := chart.NewFetcher().Resolve(t.Context(), chart.Ref{Source: source, Name: "app"})
	return err
}

func TestALoginComesFromDockersCredentialHelper(t *testing.T) {
	registry, dir := charttest.NewRepository(t, charttest.Options{OCI: true, Private: true}), t.TempDir()
	registry.Add(t, "app", "1.0.0", nil)
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	require.ErrorContains(t, resolveWithLogin(t, registry.Source), "it needs a login")

	fixture.Write(t, dir, fixture.Files{"config.json": fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, registry.Server.Listener.Addr())})
	helper := fmt.Sprintf("#!/bin/sh\ncat >/dev/null; echo '{\"Username\": %q, \"Secret\": %q}'\n", registry.Source.Username, registry.Source.Password)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docker-credential-test"), []byte(helper), 0o755))
	require.NoError(t, resolveWithLogin(t, registry.Source))

	t.Setenv("SLIPWAY_SOURCE_TEST_PASSWORD", "wrong")
	t.Setenv("SLIPWAY_SOURCE_TEST_USERNAME", "someone")
	assert.ErrorContains(t, resolveWithLogin(t, registry.Source), "the login was refused", "the environment's login comes first")
}

func TestASourceTakesAClientCertificate(t *testing.T) {
	repository, dir := charttest.NewRepository(t, charttest.Options{}), t.TempDir()
	repository.Add(t, "app", "1.0.0", nil)
	server := httptest.NewUnstartedServer(repository.Server.Config.Handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	source := chart.Source{Name: "my-charts", URL: server.URL + "/charts", CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	require.Error(t, resolveWithLogin(t, source))

	certificate, key, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
	require.NoError(t, err)
	fixture.Write(t, dir, fixture.Files{"tls.crt": string(certificate), "tls.key": string(key)})
	t.Setenv("SLIPWAY_SOURCE_MY_CHARTS_CERT_FILE", filepath.Join(dir, "tls.crt"))
	t.Setenv("SLIPWAY_SOURCE_MY_CHARTS_KEY_FILE", filepath.Join(dir, "tls.key"))
	assert.NoError(t, resolveWithLogin(t, source))
}
