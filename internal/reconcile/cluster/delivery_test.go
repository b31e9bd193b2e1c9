package cluster

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func TestAStoredDeliveryAndClusterOpenWhole(t *testing.T) {
	for _, file := range []string{"testdata/format-1-delivery.yaml", "testdata/format-1-cluster.yaml"} {
		var stored corev1.ConfigMap
		require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Read(t, file)), &stored))
		opened, err := statestore.Decode[state](&stored)
		require.NoError(t, err)
		again, err := json.Marshal(opened)
		require.NoError(t, err)
		assert.JSONEq(t, stored.Data["state.json"], string(again))
	}
}

func TestTheDeliveryOfAClusterWhoseInventoryCannotBeRead(t *testing.T) {
	const direct, flux = v1.DeliveryDirect, v1.DeliveryFlux
	target := v1.Versions{Platform: &v1.VersionedRef{Name: "base", Version: "1.0.0"}}
	for name, test := range map[string]struct {
		found                  state
		record, platform, want v1.Delivery
	}{
		"a new one is Direct":                       {want: direct},
		"a new one takes the platform's default":    {platform: flux, want: flux},
		"the record wins over the platform":         {record: direct, platform: flux, want: direct},
		"one that is booting keeps what it had":     {found: state{Target: target, Delivery: direct}, platform: flux, want: direct},
		"one that is booting follows its record":    {found: state{Target: target, Delivery: direct}, record: flux, want: flux},
		"one that v0.1.0 began keeps Flux":          {found: state{Target: target}, want: flux},
		"one that v0.1.0 made with no platform":     {found: state{ID: "id"}, want: direct},
		"one that is down has not switched":         {found: state{Target: target, InventoryWritten: true, Delivery: flux}, record: direct, want: flux},
		"one of v0.1.0 that is down is not guessed": {found: state{Target: target, InventoryWritten: true}, want: ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			fixture.Write(t, dir, fixture.Files{"platform.yaml": "{name: base, version: 1.0.0, delivery: '" + string(test.platform) + "'}", "bundles/full.yaml": "{}"})
			loaded, err := platform.Load(dir)
			require.NoError(t, err)
			record := &v1.WorkloadCluster{Spec: v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{Delivery: test.record}}}
			phase := &platformPhase{scope: &scope{record: record}, state: &recordState{found: test.found}, platform: loaded}
			assert.Equal(t, test.want, phase.delivery())
		})
	}
}
