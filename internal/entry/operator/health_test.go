package operator

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"slipway.dev/slipway/internal/kube/remote"
)

func TestAPingResumesItsSessionOnANewConnection(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	defer server.Close()
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": {
			Server: server.URL + "/prefix", CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"u": {Token: "token"}},
		Contexts:  map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "u"}},
	})
	require.NoError(t, err)
	config, err := newPingConfig(kubeconfig, nil)
	require.NoError(t, err)

	for _, resumed := range []bool{false, true, true} {
		require.NoError(t, remote.Ping(t.Context(), config))
		request := <-requests
		require.Equal(t, resumed, request.TLS.DidResume)
		require.Equal(t, "/prefix/readyz", request.URL.Path)
		require.Equal(t, "Bearer token", request.Header.Get("Authorization"))
	}
	require.NoError(t, server.Listener.Close())
	require.Error(t, remote.Ping(t.Context(), config), "a server that takes no new connection is down")
}
