package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/rancherhost"
)

// savedCluster is what the form sends to Rancher's /v3 API.
type savedCluster struct {
	Name        string             `json:"name"`
	Annotations map[string]string  `json:"annotations"`
	Config      rancherhost.Config `json:"slipwayEngineConfig"`
}

func TestRancherFormMakesACluster(t *testing.T) {
	if os.Getenv("SLIPWAY_TEST_UI") == "" {
		t.Skip("it needs the built extension and Chromium; `make test-ui` runs it")
	}
	r, platform := newRancher(t, true), fixture.New()
	r.startOperator()
	r.publish(platform, "1.0.0")

	saved := r.useForm(platform, map[string]savedCluster{})
	saved.Config["recordLabels"] = r.config(nil)["recordLabels"]
	cluster := r.host.NewCluster(saved.Name, saved.Config)
	require.NoError(t, cluster.Reconcile())
	nodes, app := seenByRancher(t, cluster)
	assert.Equal(t, 1, nodes)
	assert.Equal(t, "from the form\n", app["greeting"])

	saved.Config = cluster.Config
	cluster.Edit(r.useForm(platform, map[string]savedCluster{cluster.ID: saved}).Config)
	require.NoError(t, cluster.Reconcile())
	nodes, _ = r.applied(t, cluster, "self.spec.nodePools[0].replicas == 2")
	assert.Equal(t, 2, nodes)

	require.NoError(t, cluster.Delete())
	assert.Empty(t, r.recordNames())
}

// useForm shows the extension what the admin cluster holds, and has a browser create a cluster or edit the given one.
func (r *rancher) useForm(platform fixture.Platform, clusters map[string]savedCluster) savedCluster {
	resources := map[string]any{"management.cattle.io.kontainerdriver": []any{mustGet(r.t, r.local, rancherhost.Driver)}}
	for _, kind := range []schema.GroupVersionKind{gvr.ClusterTemplate, gvr.Platform, gvr.Channel, gvr.WorkloadCluster} {
		list, err := r.admin.List(r.t.Context(), kind, "", "")
		require.NoError(r.t, err)
		resources[kind.Group+"."+strings.ToLower(kind.Kind)] = list
	}
	input, err := json.Marshal(map[string]any{
		"name": "shop", "platform": platform.Name, "world": map[string]any{"resources": resources, "clusters": clusters},
	})
	require.NoError(r.t, err)

	var stderr bytes.Buffer
	browser := exec.CommandContext(r.t.Context(), "node", filepath.Join(harness.Root(r.t), "ui", "test", "journey.mjs"))
	browser.Stdin, browser.Stderr = bytes.NewReader(input), &stderr
	output, err := browser.Output()
	require.NoError(r.t, err, stderr.String())
	var saved savedCluster
	require.NoError(r.t, json.Unmarshal(output, &saved))
	return saved
}
