package kubelet

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/test/harness"
)

func TestCiliumsAgentIsTheNetworkAndItsProxyIsNot(t *testing.T) {
	chart, err := loader.Load(filepath.Join(harness.Corpus(t), "charts", "cilium"))
	require.NoError(t, err)
	values, err := util.ToRenderValues(chart, nil, common.ReleaseOptions{Name: "cilium", Namespace: "kube-system"}, common.DefaultCapabilities)
	require.NoError(t, err)
	files, err := engine.Render(chart, values)
	require.NoError(t, err)
	var onHost []*appsv1.DaemonSet
	for name, text := range files {
		if path.Base(name) == "daemonset.yaml" && strings.Contains(text, "hostNetwork: true") {
			set := &appsv1.DaemonSet{}
			require.NoError(t, yaml.Unmarshal([]byte(text), set))
			onHost = append(onHost, set)
		}
	}
	require.Greater(t, len(onHost), 1)
	networks := networkDaemonSets(onHost)
	require.Len(t, networks, 1)
	assert.Equal(t, "cilium", networks[0].Name)
}
