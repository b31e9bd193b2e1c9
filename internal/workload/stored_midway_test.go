package workload

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/workload/migration"
	"slipway.dev/slipway/test/fixture"
)

func requireOpensWhole[T any](t *testing.T, stored *corev1.ConfigMap) {
	opened, err := statestore.Decode[T](stored)
	require.NoError(t, err)
	again, err := json.Marshal(opened)
	require.NoError(t, err)
	require.JSONEq(t, stored.Data["state.json"], string(again))
}

func TestStateLeftMidwayOpensWhole(t *testing.T) {
	text, err := os.ReadFile("testdata/format-1-midway.yaml")
	require.NoError(t, err)
	var stored corev1.ConfigMapList
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	requireOpensWhole[inventory](t, &stored.Items[0])
	requireOpensWhole[migration.Log](t, &stored.Items[1])
}

func TestStoredPoliciesOfStepsOpenWhole(t *testing.T) {
	var stored corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Read(t, "testdata/format-1-steps.yaml")), &stored))
	requireOpensWhole[inventory](t, &stored)
}
