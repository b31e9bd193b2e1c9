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

func TestSchemasAcceptARecordAndMarkItsMistakes(t *testing.T) {
	files, err := generate()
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
	require.Len(t, schemas, 4)

	const record = `{apiVersion: slipway.dev/v1alpha1, kind: WorkloadCluster, metadata: {name: a}, spec: {
  nodePools: [{name: a, replicas: 1}], platform: {name: a, version: 1.0.0, delivery: Flux, values: {any: [thing]}}}}`
	validate := func(text string) error {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(text), &value))
		return schemas["schemas/workloadcluster.json"].Validate(value)
	}
	assert.NoError(t, validate(record))
	for right, wrong := range map[string]string{"replicas": "replica", "Flux": "flux", "WorkloadCluster": "Cluster"} {
		assert.Error(t, validate(strings.Replace(record, right, wrong, 1)), wrong)
	}
}
