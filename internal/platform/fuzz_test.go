package platform

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/problem"
)

const (
	seedConfig = `name: a
version: 1.0.0
sources: [{name: main, url: "oci://registry.invalid/charts"}]
values: {a: 1}
schema: {properties: {a: {type: integer}}}
samples: [{values: {a: 2}, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}]
setup: "{apiVersion: v1, kind: Namespace, metadata: {name: setup}}"
releaseDefaults: "values: {b: {{ .Values.a }}}"
`
	seedBundle = `secrets: [{name: s, namespace: a, type: rsa}]
waits: [{name: w, namespace: b}]
releases: [{name: r, chart: c, version: 1.x, namespace: a, dependsOn: [w], values: {k: {{ publicKey "s" }}}, upgrade: {remediation: {retries: 1}}}]
objects: [{name: o, ready: "has(self.data)", manifests: [{apiVersion: v1, kind: Namespace, metadata: {name: c}}]}]
jobs: [{name: j, namespace: c, timeout: 1m, spec: {template: {spec: {containers: [{name: a}]}}}}]
`
	seedMigration = `version: 1.0.0
up:
- patch: {apiVersion: v1, kind: Service, selector: a=b, json: [{op: remove, path: /spec}]}
  if: {apiVersion: v1, kind: ConfigMap, name: "{{ .Cluster.Name }}", absent: true}
- delete: {apiVersion: v1, kind: Pod, name: a, where: "self.a == 1"}
- forget: {name: a, namespace: a}
down: []
`
)

func seedContent() content {
	return content{Files: map[string]string{configFile: seedConfig, "bundles/a.yaml": seedBundle, "migrations/1-a.yaml": seedMigration}}
}

func parseAndRender(t *testing.T, c content) error {
	p, err := parse(c)
	if err == nil {
		_, _, err = p.renderSamples(t.Context())
	}
	assert.True(t, err == nil || problem.Is(err), "%v", err)
	return err
}

// fuzzFile varies one file of a valid platform. Whatever it holds must render, or be refused as bad input.
func fuzzFile(f *testing.F, name string) {
	seed := seedContent().Files[name]
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text string) {
		c := seedContent()
		c.Files[name] = text
		if err := parseAndRender(t, c); text == seed {
			require.NoError(t, err)
		}
	})
}

func FuzzPlatformYAML(f *testing.F) { fuzzFile(f, configFile) }
func FuzzBundle(f *testing.F)       { fuzzFile(f, "bundles/a.yaml") }
func FuzzMigration(f *testing.F)    { fuzzFile(f, "migrations/1-a.yaml") }

// FuzzArchive also compresses its input, or hardly any would get past gzip's checksum.
func FuzzArchive(f *testing.F) {
	packed, err := seedContent().pack()
	require.NoError(f, err)
	f.Add(packed)
	f.Add([]byte(`{"format":1,"files":{"platform.yaml":"{name: a, version: 1.0.0}","bundles/a.yaml":"releases: [{name: a, chart: a, namespace: a}]"},` +
		`"lock":{"sources":[{"name":"local","url":"oci://a/b"}],"local":{"a":{"version":"1.0.0"}},"charts":{"local/a 1.0.0":{"version":"1.0.0"}}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		_, _ = writer.Write(data)
		require.NoError(t, writer.Close())
		for _, archive := range [][]byte{data, compressed.Bytes()} {
			if c, err := unpack(archive); err == nil {
				_ = parseAndRender(t, c)
			}
		}
	})
}
