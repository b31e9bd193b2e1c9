package kustomize_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/kustomize"
	"slipway.dev/slipway/test/fixture"
)

const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"

func TestAnOverlayBuildsTheSameInMemoryAndOnDisk(t *testing.T) {
	files := fixture.Files{
		"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": configMap, "base/a note.txt": "",
		// Kustomize warns of this field, which must not disturb the result.
		"prod/kustomization.yaml": "bases: [../base]\nnamePrefix: prod-\ncommonLabels: {env: prod}",
	}
	inMemory, err := kustomize.BuildFiles(t.Context(), files, "prod")
	require.NoError(t, err)
	assert.YAMLEq(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: prod-a, labels: {env: prod}}}", string(inMemory))

	dir := t.TempDir()
	fixture.Write(t, dir, files)
	onDisk, err := kustomize.BuildFolder(t.Context(), filepath.Join(dir, "prod"))
	require.NoError(t, err)
	assert.Equal(t, inMemory, onDisk)
}

func TestNothingOutsideTheFilesIsUsed(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write([]byte(configMap))
	}))
	defer server.Close()
	dir := t.TempDir()
	fixture.Write(t, dir, fixture.Files{"a.yaml": configMap})
	for kustomization, want := range map[string]string{
		"resources: [" + server.URL + "/a.yaml]":                                          "never fetched",
		"resources: ['" + server.URL + "/org/repo.git//base?ref=main']":                   "never fetched",
		"components: ['file://" + dir + "//base']":                                        "never fetched",
		"patches: [{path: " + server.URL + "/a.yaml}]":                                    "never fetched",
		"resources: [" + filepath.Join(dir, "a.yaml") + "]":                               "a.yaml",
		"helmCharts: [{name: a, repo: " + server.URL + "}]":                               "--enable-helm",
		`generators: ["{apiVersion: example.com/v1, kind: Plugin, metadata: {name: a}}"]`: "plugins disabled",
		"resources: [.]": "cycle",
	} {
		_, err := kustomize.BuildFiles(t.Context(), fixture.Files{"app/kustomization.yaml": kustomization}, "app")
		assert.True(t, problem.Is(err), kustomization)
		assert.ErrorContains(t, err, want, kustomization)
	}
	assert.Zero(t, requests.Load())
}

func TestOneBuildsSchemaDoesNotReachTheNext(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: %s, image: x}]}}"
	files := fixture.Files{
		"own/kustomization.yaml": "resources: [a.yaml]\nopenapi: {path: schema.json}", "own/a.yaml": configMap, "own/schema.json": `{"definitions": {}}`,
		"next/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: b.yaml}]",
		"next/a.yaml":             fmt.Sprintf(pod, "first"), "next/b.yaml": fmt.Sprintf(pod, "second"),
	}
	_, err := kustomize.BuildFiles(t.Context(), files, "own")
	require.NoError(t, err)
	built, err := kustomize.BuildFiles(t.Context(), files, "next")
	require.NoError(t, err)
	assert.Regexp(t, "(?s)name: second.*name: first", string(built), "containers merge by name")
}
