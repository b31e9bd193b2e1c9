package real

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/test/harness"
)

const storeChart = `apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      containers:
        - name: etcd
          image: {{ quote .Values.image }}
          args: [--data-dir=/data, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://store:2379"]
          readinessProbe: {httpGet: {path: /health, port: 2379}, periodSeconds: 1}
`

func TestAClusterWithOnlyTheSitesRegistryRunsAnImportAndItsUpgrade(t *testing.T) {
	source, stopSource := harness.Distribution(t)
	connected, platform, dir := mainAdmin(t), harness.Name("carried"), t.TempDir()
	layers, err := image.FromRoot(t.TempDir())
	require.NoError(t, err)
	layers, err = image.WithProgram(layers, "etcd", built(t, "sandbox-etcd"))
	require.NoError(t, err)
	digests := map[string]string{}
	for _, version := range []string{"1.0.0", "1.1.0"} {
		folder := filepath.Join(dir, version)
		for file, text := range map[string]string{
			"platform.yaml":                     fmt.Sprintf("{name: %s, version: %s}", platform, version),
			"bundles/full.yaml":                 fmt.Sprintf("releases: [{name: store, chart: store, namespace: store, values: {image: '%s/store:%s'}}]", source, version),
			"charts/store/Chart.yaml":           "{apiVersion: v2, name: store, version: " + version + "}",
			"charts/store/templates/store.yaml": storeChart,
		} {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, file)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(folder, file), []byte(text), 0o644))
		}
		// Each version's image adds a small layer to the one with the program.
		versioned, err := image.WithProgram(layers, "version", filepath.Join(folder, "platform.yaml"))
		require.NoError(t, err)
		versioned, err = image.WithEntrypoint(versioned, "/usr/local/bin/etcd")
		require.NoError(t, err)
		tag, err := name.NewTag(source + "/store:" + version)
		require.NoError(t, err)
		require.NoError(t, remote.Write(tag, versioned, remote.WithContext(t.Context())))
		digest, err := versioned.Digest()
		require.NoError(t, err)
		digests[version] = digest.String()
		connected.slipway("platform", "publish", folder, "--registry", "oci://"+source+"/charts")
	}
	whole, delta := filepath.Join(dir, "whole.tar"), filepath.Join(dir, "delta.tar")
	t.Log(connected.slipway("platform", "export", platform+"@1.0.0", whole, "--no-flux"))
	t.Log(connected.slipway("platform", "export", platform+"@1.1.0", delta, "--no-flux", "--since", "1.0.0"))
	stopSource()

	// The site is another admin cluster, which manages itself. The sandbox's registry of charts stands for the site's.
	site, mirror := newAdmin(t, harness.Name("site")), harness.Registry(t)+"/site"
	site.slipway("init")
	archive, err := os.ReadFile(delta)
	require.NoError(t, err)
	assert.Less(t, len(archive), 100<<10)
	archive[len(archive)/2] ^= 1
	require.NoError(t, os.WriteFile(delta+".damaged", archive, 0o644))
	_, err = site.try("", "slipway", "platform", "import", delta+".damaged", "--registry", "oci://"+mirror)
	require.ErrorContains(t, err, "is damaged")

	for _, step := range [][2]string{{whole, "1.0.0"}, {delta, "1.1.0"}} {
		site.slipway("platform", "import", step[0], "--registry", "oci://"+mirror)
		site.must(fmt.Sprintf(`{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: site, namespace: slipway-system},
  spec: {existing: {adminCluster: true}, platform: {name: %s, version: %s}, site: {mirror: %q, plainHTTP: true}}}`, platform, step[1], mirror),
			"slipway", "apply", "-f", "-")
		eventually(t, func(c *assert.CollectT) {
			pods := site.pods("store")
			require.Len(c, pods, 1)
			assert.Regexp(c, "^"+mirror+"/.*/store@"+digests[step[1]]+"$", pods[0].Status.ContainerStatuses[0].ImageID)
			assert.True(c, pods[0].Status.ContainerStatuses[0].Ready)
		})
	}
}
