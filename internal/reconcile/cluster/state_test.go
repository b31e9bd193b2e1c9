package cluster

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/kube/statestore"
)

func requireOpensWhole(t *testing.T, file string) state {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var stored corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	assert.Equal(t, stored.Name, stateName(types.NamespacedName{Namespace: "shop", Name: "eu"}))

	opened, err := statestore.Decode[state](&stored)
	require.NoError(t, err)
	again, err := json.Marshal(opened)
	require.NoError(t, err)
	assert.JSONEq(t, stored.Data["state.json"], string(again))
	return opened
}

func TestAStoredStateOpensWhole(t *testing.T) {
	opened := requireOpensWhole(t, "testdata/format-1.yaml")
	assert.Equal(t, "ClusterTemplate/aws-1.0.0,Platform/base-1.0.0,Platform/base-1.1.0,Platform/base-1.2.0", opened.Annotations()["slipway.dev/uses"])
	assert.True(t, requireOpensWhole(t, "testdata/format-1-agent.yaml").RemovingAgent)
}
