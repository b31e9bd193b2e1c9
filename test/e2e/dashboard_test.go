package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// dashboardBundle is a graph of ConfigMaps. The step that a record's label "fails" names never gets ready, and the one that "waits"
// names does once someone has added the key "go".
const dashboardBundle = `
{{- if eq .Cluster.Name "search" }}
releases: [{name: cni, chart: demo-network, namespace: network, privileged: true, bootstrap: true}]
{{- end }}
objects:
{{- range $step, $after := dict "network" list "storage" (list "network") "cert-manager" (list "network") "monitoring" (list "storage") "ingress" (list "cert-manager") "database" (list "storage") "app" (list "ingress" "database") }}
{{- $fails := eq (index $.Cluster.Labels "fails" | default "") $step }}
  - name: {{ $step }}
    namespace: default
    dependsOn: {{ toJson $after }}
    timeout: {{ if $fails }}2s{{ else }}10m{{ end }}
    {{- if or $fails (eq (index $.Cluster.Labels "waits" | default "") $step) }}
    ready: has(self.data.go)
    {{- end }}
    manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $step }}-{{ $.Platform.Version }}}, data: {a: b}}]
{{- end }}
`

// The steps in the browser are in ui/test/fleet.mjs. This starts what they need.
func TestTheDashboardShowsAndSteersAFleet(t *testing.T) {
	if os.Getenv("SLIPWAY_TEST_UI") == "" {
		t.Skip("it needs Node and Chromium; `make test-ui` runs it")
	}
	f := newFleet(t, 6)
	f.namespace, f.platform = "retail", fixture.Platform{Name: "shop"}
	f.push("{apiVersion: v1, kind: Namespace, metadata: {name: retail}}")
	for _, server := range f.servers {
		f.existing(server)
	}
	for i, version := range []string{"1.0.0", "1.1.0", "1.2.0", "1.3.0"} {
		chart := fmt.Sprintf("{apiVersion: v2, name: storefront, version: 4.%d.0}", i)
		published, err := object.From(f.platform.Publish(t, version, fixture.Files{"bundles/full.yaml": dashboardBundle, "charts/storefront/Chart.yaml": chart}))
		require.NoError(t, err)
		require.NoError(t, forceApply(t.Context(), f.admin, published))
	}
	// The first two clusters are those of the channel staging. Version 1.2.0 has errors there.
	metrics := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for i, name := range []string{"staging-eu", "staging-us"} {
			ratio := 0.002 * float64(i+1)
			if _, err := f.clients[i].Get(r.Context(), appRef("1.2.0")); err == nil {
				ratio = 0.034
			}
			_, _ = fmt.Fprintf(w, "shop_error_ratio{cluster=%q} %g\n", name, ratio)
		}
	}))
	defer metrics.Close()
	prometheus := harness.Prometheus(t, metrics.Listener.Addr().String())
	f.allowAddresses(prometheus)
	f.putSecret("prometheus", v1.EndpointSecretType, map[string]string{"url": prometheus})
	f.putSecret("values", corev1.SecretTypeOpaque, map[string]string{"values.yaml": "password: from-a-secret"})
	f.startOperator()
	f.push(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: guest}}`)
	_, guest := f.signIn(f.namespace, "guest")
	var secrets []string
	for _, server := range f.servers {
		secrets = append(secrets, server.Name)
	}
	input, err := json.Marshal(map[string]any{
		"slipway": harness.Slipway(t), "shard": f.shard, "secrets": secrets, "waitingCluster": f.servers[3].Kubeconfig,
		"admin": f.kubeconfig, "team": f.asTeamMember().kubeconfig, "guest": guest,
	})
	require.NoError(t, err)

	browser := exec.CommandContext(t.Context(), "node", filepath.Join(harness.Root(t), "ui", "test", "fleet.mjs"), string(input))
	output, err := browser.CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Logf("%s", output)
}
