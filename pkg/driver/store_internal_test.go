package driver

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/test/harness"
)

func TestEmptyingAMapLeavesNoNull(t *testing.T) {
	admin := harness.Admin(t)
	d, err := New(admin, Options{})
	require.NoError(t, err)
	defer d.Close()
	namespace := harness.Namespace(t, admin)
	key := Key{Namespace: namespace, Name: "a"}
	defer func() { assert.NoError(t, d.Orphan(t.Context(), key, RunOptions{})) }()
	apply := func(controlPlane, platform string) *recordChange {
		record := &v1.WorkloadCluster{}
		require.NoError(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: a, namespace: `+namespace+`}, spec: {suspend: true, deletionPolicy: Orphan,
			template: {name: a, version: 1.0.0}, kubernetesVersion: v1.34.3, controlPlane: `+controlPlane+`, platform: {name: a, version: 1.0.0, `+platform+`}}}`), record))
		given := record.DeepCopy()
		p, err := d.prepareRecord(t.Context(), record, nil)
		require.NoError(t, err, platform)
		assert.Equal(t, given, record, "the caller's record changed")
		require.NoError(t, d.storeRecord(t.Context(), p))
		return p
	}
	for given, want := range map[string]string{
		"values: {}":                          `[null, null]`,
		"overrides: {web: {values: {}}}":      `[null, null]`,
		"overrides: {web: {}}":                `[null, null]`,
		"values: {image: {}, a: null}":        `[{"image": {}, "a": null}, null]`,
		"overrides: {web: {values: {a: {}}}}": `[null, {"web": {"values": {"a": {}}}}]`,
	} {
		apply("{replicas: 3}", "values: {image: {tag: a}}, overrides: {web: {values: {a: {b: c}}}}")
		proposed := apply("{}", given).record
		stored, err := d.Get(t.Context(), key)
		require.NoError(t, err)
		assert.Equal(t, proposed.Spec, stored.Spec, given)
		assert.Nil(t, stored.Spec.ControlPlane)
		got, err := json.Marshal([]any{stored.Spec.Platform.Values, stored.Spec.Platform.Overrides})
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), given)
		assert.False(t, apply("{}", given).changes(), given)
	}
}
