package leak

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAnOpenWatchIsALeakThoughItsConnectionIsNot(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	require.NoError(t, err)
	watch, err := client.Get(server.URL)
	require.NoError(t, err)

	err = find(0)
	require.NoError(t, watch.Body.Close())
	server.Close()
	require.ErrorContains(t, err, "(*clientStream).doRequest")
	require.NotContains(t, err.Error(), "readLoop(")
	require.NoError(t, find(grace))
}
