package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestSchemasAcceptAFileAndMarkItsMistakes(t *testing.T) {
	files, err := generate("../..")
	require.NoError(t, err)
	schemas := map[string]*jsonschema.Schema{}
	for path, content := range files {
		if strings.HasPrefix(path, "schemas/") {
			doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(content))
			require.NoError(t, err)
			compiler := jsonschema.NewCompiler()
			require.NoError(t, compiler.AddResource(path, doc))
			schemas[path], err = compiler.Compile(path)
			require.NoError(t, err, path)
		}
	}
	require.Len(t, schemas, 8)

	const record = `{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: a}, spec: {
  nodePools: [{name: a, replicas: 1}], platform: {name: a, version: 1.0.0, delivery: Flux, values: {any: [thing]}}}}`
	for _, c := range []struct {
		schema, text string
		mistakes     map[string]string
	}{
		{"workloadcluster", record, map[string]string{"replicas": "replica", "Flux": "flux", "WorkloadCluster": "Cluster"}},
		{"platform-yaml", "{name: a, version: 1.0.0, flux: {tolerations: [{key: k}]}, values: {any: [thing]}, allowOverrides: true}",
			map[string]string{"name: a, ": "", "key": "Key", "true": "maybe"}},
		{"bundle", "{releases: [{name: a, chart: c, timeout: 1m30s, upgrade: {remediation: {retries: 2}}}], secrets: [{name: b, type: rsa}]}",
			map[string]string{"chart: c, ": "", "1m30s": "'90'", "retries": "retry", "rsa": "RSA"}},
		{"migration", "{version: 1.0.0, up: [{delete: {apiVersion: v1, kind: Pod, name: a}, if: {kind: Pod, absent: true}}], down: []}",
			map[string]string{"delete": "remove", "absent": "Absent", "[]": "{}"}},
	} {
		validate := func(text string) error {
			var value any
			require.NoError(t, yaml.Unmarshal([]byte(text), &value))
			return schemas["schemas/"+c.schema+".json"].Validate(value)
		}
		assert.NoError(t, validate(c.text))
		for right, wrong := range c.mistakes {
			assert.Error(t, validate(strings.Replace(c.text, right, wrong, 1)), "%s: %s", c.schema, right)
		}
	}
	assert.Contains(t, string(files["schemas/bundle.json"]), "names the steps that must be ready first")
}
