package platform_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func TestImagesAreFoundWhereverAContainerHasOne(t *testing.T) {
	p := load(t, fixture.Files{
		"platform.yaml": "images: [quay.io/declared:1]\nagent: {image: example.com/slipway:2}\nsamples: [{values: {tag: a}}, {values: {tag: b}}]",
		"bundles/full.yaml": `
releases: [{name: app, chart: c, namespace: ns, optional: true, values: {tag: {{ .Values.tag }}}}]
jobs: [{name: once, namespace: ns, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: busybox}]}}}}]`,
		"charts/c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
		"charts/c/templates/a.yaml": `
apiVersion: v1
kind: Pod
metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade, docs: "see https://example.com/a:b"}}
spec:
  initContainers: [{name: a, image: "example.com/init:{{ .Values.tag }}"}]
  containers:
    - name: b
      image: example.com/app:1
      args: [--reloader=quay.io/reloader:3, --other=quay.io/declared:1]
      env: [{name: WORKER_IMAGE, value: "team/worker:4"}]`,
	})
	found, err := p.Images(t.Context(), platform.PublishOptions{}, false)
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{
		"quay.io/declared:1": {"declared"}, "example.com/slipway:2": {"agent"}, "docker.io/library/busybox:latest": {"once"},
		"example.com/init:a": {"app"}, "example.com/init:b": {"app"}, "example.com/app:1": {"app"},
	}, found.UsedBy)
	require.Len(t, found.Likely, 2)
	assert.Contains(t, found.Likely[0], "Pod hook of step app has docker.io/team/worker:4, which looks like an image")
	assert.Contains(t, found.Likely[1], "quay.io/reloader:3")

	found, err = p.Images(t.Context(), platform.PublishOptions{}, true)
	require.NoError(t, err)
	assert.Len(t, found.UsedBy, 8)
}
