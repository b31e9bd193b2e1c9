package workload

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/migration"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
)

func requireKeepsEveryField[T any](r *rig, name string) {
	store, err := statestore.Open[T](r.t.Context(), r.user, name)
	require.NoError(r.t, err)
	again, err := json.Marshal(store.Get())
	require.NoError(r.t, err)
	require.JSONEq(r.t, r.field(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, name), "data", "state.json"), string(again))
}

func TestStateOfFormat1StillDrivesADowngrade(t *testing.T) {
	r := newRig(t, v1.DeliveryDirect)
	r.createNamespace()
	if r.get(object.NewRef(gvr.Namespace, "", v1.SystemNamespace)) == nil {
		r.create("{apiVersion: v1, kind: Namespace, metadata: {name: slipway-system}}")
	}
	stored, err := os.ReadFile("testdata/format-1.yaml")
	require.NoError(t, err)
	for _, o := range r.parse(string(stored)) {
		r.delete(object.RefOf(o))
	}
	r.create(string(stored) + `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: NS, annotations: {owner.slipway.dev/stored-owner: any}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: newer, namespace: NS, labels: {era: new}}}`)
	requireKeepsEveryField[inventory](r, InventoryName)
	requireKeepsEveryField[migration.Log](r, migration.LogName)

	dir := t.TempDir()
	fixture.Write(t, dir, fixture.Files{"platform.yaml": "name: stored\nversion: 1.0.0", "bundles/full.yaml": r.expand(plain)})
	earlier, err := platform.Load(dir)
	require.NoError(t, err)
	r.use(earlier)
	r.in.Downgrade = true
	r.apply()
	r.requireOrder("migration:0003-third:down", "migration:0002-second:down", "config", "prune:settings", "prune:init", "prune:db")
	assert.Equal(t, "second", r.field(r.configMap("undone"), "data", "by"))
	assert.NotNil(t, r.get(r.job("restore")))
	for _, name := range []string{"done-already", "newer", "settings"} {
		assert.Nil(t, r.get(r.configMap(name)), name)
	}
	assert.Equal(t, []migration.Outcome{migration.Skipped}, r.outcomes())
}
