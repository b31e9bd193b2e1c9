package remote_test

import (
	"crypto/tls"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"slipway.dev/slipway/internal/kube/remote"
)

func TestEachRoundOfProbesResumesItsSessionOnANewConnection(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { requests <- r; _, _ = w.Write([]byte("ok")) }))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	certificate, key, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
	require.NoError(t, err)
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": {
			Server: server.URL + "/prefix", CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"u": {Token: "token", ClientCertificateData: certificate, ClientKeyData: key}},
		Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "u"}},
	})
	require.NoError(t, err)
	prober, err := remote.NewProber(kubeconfig, nil)
	require.NoError(t, err)
	ping := func() error {
		config, err := prober.Config()
		require.NoError(t, err)
		return remote.Ping(t.Context(), config)
	}

	for _, resumed := range []bool{false, true, true} {
		require.NoError(t, ping())
		request := <-requests
		require.Equal(t, resumed, request.TLS.DidResume)
		require.NotEmpty(t, request.TLS.PeerCertificates)
		require.Equal(t, "/prefix/readyz", request.URL.Path)
		require.Equal(t, "Bearer token", request.Header.Get("Authorization"))
		require.NoError(t, ping())
		require.Equal(t, request.RemoteAddr, (<-requests).RemoteAddr, "a round has one connection")
		prober.Disconnect()
	}
	require.NoError(t, server.Listener.Close())
	require.Error(t, ping(), "a server that takes no new connection is down")
}
