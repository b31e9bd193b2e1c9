package tunnel

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestAnAgentReachesOnlyItsOwnAPIServer(t *testing.T) {
	var got []string
	serve := func(name string) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			got = append(got, name+" "+r.Header.Get("Authorization"))
		}))
		t.Cleanup(server.Close)
		return server
	}
	api, other := serve("api"), serve("other")
	proxy, err := Agent{API: &rest.Config{Host: api.URL, BearerToken: "own"}, Log: slog.New(slog.DiscardHandler)}.newProxy()
	require.NoError(t, err)
	for _, request := range []*http.Request{
		httptest.NewRequest(http.MethodGet, other.URL+"/api", nil),
		httptest.NewRequest(http.MethodGet, "//"+other.Listener.Addr().String()+"/api", nil),
		httptest.NewRequest(http.MethodConnect, other.Listener.Addr().String(), nil),
	} {
		request.Header = withBearer("the gateway's")
		proxy.ServeHTTP(httptest.NewRecorder(), request)
	}
	assert.Equal(t, []string{"api Bearer own", "api Bearer own", "api Bearer own"}, got)
}
