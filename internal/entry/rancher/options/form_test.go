package options

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// The form's browser test types the same table, and expects a message beside the field exactly where this expects a refusal.
func TestTheEngineAgreesWithTheForm(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "ui", "test", "inputs.json"))
	require.NoError(t, err)
	var table struct {
		Kubernetes string
		Config     config
		Edits      []struct {
			Field, Typed, Refused string
			Options               config
		}
	}
	require.NoError(t, json.Unmarshal(text, &table))

	admin, platform := harness.Admin(t), fixture.New()
	published := platform.Publish(t, "1.0.0", fixture.Files{
		"platform.yaml": "kubernetes: '" + table.Kubernetes + "'\n",
		"bundles/default.yaml": `objects:
  - {name: extra, optional: true, namespace: default, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}]}
  - {name: other, optional: true, namespace: default, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}]}
`,
	})
	table.Config["platform"] = platform.Name
	d, err := driver.New(admin, driver.Options{})
	require.NoError(t, err)
	defer d.Close()
	key := driver.Key{Namespace: harness.Namespace(t, admin), Name: "shop"}
	defer func() { assert.NoError(t, d.Remove(t.Context(), key, driver.RunOptions{})) }()
	stored, err := d.Apply(t.Context(), requestWith(t, table.Config).NewRecord(key.Namespace, key.Name), driver.Sources{Platform: published}, driver.RunOptions{})
	require.NoError(t, err)

	for _, edit := range table.Edits {
		t.Run(edit.Field+" "+edit.Typed, func(t *testing.T) {
			edited := maps.Clone(table.Config)
			maps.Copy(edited, edit.Options)
			request, err := Read(configWith(edited))
			if err == nil {
				record, applyErr := request.ApplyTo(stored)
				require.NoError(t, applyErr)
				_, err = d.Plan(t.Context(), record, driver.Sources{})
			}
			if edit.Refused == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, edit.Refused)
			}
		})
	}
}
