package chart_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/chart/charttest"
)

func TestAnIndexInJSONMayUseEveryEscape(t *testing.T) {
	archive := charttest.Pack(t, "app", "1.0.0", nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			_, _ = w.Write([]byte(`{"entries":{"app":[null,{"version":"1.0.0","description":"\ud83d\udea2","urls":[".\/app.tgz"]}]}}`))
		} else {
			_, _ = w.Write(archive)
		}
	}))
	defer server.Close()
	resolved, err := chart.NewFetcher().Resolve(t.Context(), chart.Ref{Source: chart.Source{Name: "test", URL: server.URL}, Name: "app"})
	require.NoError(t, err)
	assert.Equal(t, "1.0.0", resolved.Version)
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		header func() string
		want   string
	}{
		"in seconds": {http.StatusTooManyRequests, func() string { return "3" }, ""},
		"as a date":  {http.StatusServiceUnavailable, func() string { return time.Now().Add(4 * time.Second).UTC().Format(http.TimeFormat) }, ""},
		"too long":   {http.StatusTooManyRequests, func() string { return "3600" }, "asks to wait 1h0m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry := charttest.NewRepository(t, charttest.Options{OCI: true})
			ref := registry.Add(t, "app", "1.0.0", nil)
			var refused atomic.Int32
			opens := time.Now().Add(2900 * time.Millisecond)
			limited := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if time.Now().Before(opens) {
					refused.Add(1)
					w.Header().Set("Retry-After", c.header())
					w.WriteHeader(c.status)
					return
				}
				registry.Server.Config.Handler.ServeHTTP(w, r)
			}))
			defer limited.Close()
			ref.Source.URL = "oci://" + limited.Listener.Addr().String() + "/charts"
			_, err := chart.NewFetcher().Load(t.Context(), ref)
			if c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, c.want)
			}
			assert.EqualValues(t, 1, refused.Load())
		})
	}
}
