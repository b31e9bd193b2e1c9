package operator

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/object"
)

func TestAMetadataWatchLeavesAVersionThatIsNoLongerServed(t *testing.T) {
	var upgraded atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		version := "v1beta1"
		if upgraded.Load() {
			version = "v1beta2"
		}
		w.Header().Set("Content-Type", "application/json")
		answer := func(text string) { _, _ = w.Write([]byte(text)) }
		switch served := "cluster.x-k8s.io/" + version; r.URL.Path {
		case "/api":
			answer(`{"kind": "APIVersions", "versions": []}`)
		case "/apis":
			answer(fmt.Sprintf(`{"groups": [{"name": "cluster.x-k8s.io", "versions": [{"groupVersion": %q, "version": %q}]}]}`, served, version))
		case "/apis/" + served:
			answer(`{"kind": "APIResourceList", "apiVersion": "v1", "resources": [{"name": "clusters", "kind": "Cluster", "namespaced": true}]}`)
		case "/apis/" + served + "/clusters":
			if r.URL.Query().Has("watch") {
				<-r.Context().Done()
				return
			}
			upgraded.Store(true)
			answer(`{"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1", "metadata": {"resourceVersion": "7"}}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	admin, err := object.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	defer admin.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	var reopened atomic.Bool
	kind := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"}
	metadataWatch{admin: admin, log: DefaultOptions().Logger, kind: kind, onGap: func() { reopened.Store(true) }}.start(ctx)
	require.Eventually(t, reopened.Load, 20*time.Second, 20*time.Millisecond)
}
