package e2e

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func TestARoundOfHealthChecksOpensOneConnection(t *testing.T) {
	f := newFleetWithNodes(t)
	f.publishVersion("1.0.0", `releases: [{name: web, chart: demo-app, namespace: shop}]`)
	f.apply(f.memberYAML(0, "", ""))

	server, err := url.Parse(f.servers[0].Config.Host)
	require.NoError(t, err)
	toCluster := newLink(t, server.Host)
	config, err := clientcmd.LoadFromFile(f.servers[0].Kubeconfig)
	require.NoError(t, err)
	config.Clusters[config.Contexts[config.CurrentContext].Cluster].ProxyURL = toCluster.url
	kubeconfig, err := clientcmd.Write(*config)
	require.NoError(t, err)
	f.putSecret(f.servers[0].Name, corev1.SecretTypeOpaque, map[string]string{"value": string(kubeconfig)})

	engine, err := driver.New(harness.Admin(t), driver.Options{})
	require.NoError(t, err)
	defer engine.Close()
	monitor := engine.NewHealthMonitor()
	round := func() (down bool, connections int) {
		defer monitor.Disconnect()
		record := f.record("c00")
		require.True(t, monitor.Ping(t.Context(), record))
		down, err := monitor.Check(t.Context(), record)
		require.NoError(t, err)
		ends := 0
		toCluster.open.Range(func(_, _ any) bool { ends++; return true })
		return down, ends / 2
	}
	down, connections := round()
	assert.False(t, down)
	assert.Equal(t, 1, connections, "the first round lists the workloads")

	f.merge(f.clients[0], object.NewRef(gvr.Deployment, "shop", "web"), map[string]any{"spec": map[string]any{"replicas": 0}})
	// The workloads are read from the server's cache, which may lag behind the write.
	for rounds := 2; !down && rounds < 100; rounds++ {
		down, connections = round()
		assert.Equal(t, rounds, connections)
	}
	assert.True(t, down)
}
