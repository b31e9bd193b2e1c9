package cli_test

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func runPlatform(t *testing.T, wantCode int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errOut bytes.Buffer
	code := cli.Main(t.Context(), append([]string{"platform"}, args...), strings.NewReader(""), &out, &errOut)
	require.Equal(t, wantCode, code, errOut.String())
	return out.String(), errOut.String()
}

func TestPlatformLintReportsEveryMistake(t *testing.T) {
	dir := fixture.New().Dir(t, "1.0.0", fixture.Files{
		"bundles/a.yaml": "releases:\n- {name: app, chart: demo-ap, namespace: ns}",
		"bundles/b.yaml": "\n\n{{ end }}",
	})
	_, stderr := runPlatform(t, 2, "lint", dir)
	assert.Contains(t, stderr, `bundles/a.yaml:2: releases[0].chart: no chart under charts/ is named "demo-ap"`)
	assert.Contains(t, stderr, "bundles/b.yaml:3: ")

	dir = fixture.New().Dir(t, "1.0.0", fixture.Files{"bundles/a.yaml": "", "platform.yaml": "bootstrap: [network]"})
	_, stderr = runPlatform(t, 0, "lint", dir)
	assert.Contains(t, stderr, `warning: platform.yaml:3: bootstrap[0]: no bundle has a step "network"`)
	runPlatform(t, 2, "lint", dir, "--strict")
}

func TestPlatformGraph(t *testing.T) {
	demo := filepath.Join(harness.Root(t), "examples", "platforms", "demo")
	text, _ := runPlatform(t, 0, "graph", demo, "--disable", "api")
	assert.Equal(t, `LEVEL   STEP         KIND                 AFTER
1       network      release, bootstrap   -
1       storefront   release              -
2       database     release              network
`, text)

	mermaid, _ := runPlatform(t, 0, "graph", demo, "--disable", "api,storefront", "-o", "mermaid")
	assert.Equal(t, `flowchart LR
  s1["network<br/>release, bootstrap"]
  s2["database<br/>release"]
  s1 --> s2
`, mermaid)
	runPlatform(t, 2, "graph", demo, "-o", "dot")
}

func TestPlatformPublishStoresOnceAndLists(t *testing.T) {
	t.Setenv("KUBECONFIG", harness.NewCluster(t, harness.ClusterOptions{APIOnly: true}).Kubeconfig)
	_, stderr := runPlatform(t, 2, "list")
	assert.Contains(t, stderr, "slipway init")
	var log bytes.Buffer
	require.Zero(t, cli.Main(t.Context(), []string{"init"}, nil, &log, &log), log.String())

	f, files := fixture.New(), fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: demo-app, namespace: ns}]"}
	publish := func(wantCode int, version string, args ...string) (string, string) {
		return runPlatform(t, wantCode, append([]string{"publish", f.Dir(t, version, files), "--registry", f.Registry(t)}, args...)...)
	}
	forGit, _ := publish(0, "1.10.0", "--dry-run", "-o", "yaml")
	_, stderr = runPlatform(t, 0, "list")
	assert.Contains(t, stderr, "No platform is published")

	stdout, _ := publish(0, "1.10.0")
	assert.Contains(t, stdout, "1.10.0 is published")
	stdout, stderr = publish(0, "1.10.0", "-o", "yaml")
	assert.Contains(t, stderr, "unchanged")
	assert.Equal(t, forGit, stdout)
	require.NoError(t, yaml.UnmarshalStrict([]byte(forGit), &v1.Platform{}))

	files["bundles/full.yaml"] += "\n# edited"
	_, stderr = publish(2, "1.10.0")
	assert.Contains(t, stderr, "cannot change (bundles/full.yaml)")
	_, stderr = publish(2, "1.10.0", "--dry-run")
	assert.Contains(t, stderr, "cannot change (bundles/full.yaml)")
	files["charts/app/templates/more.yaml"] = "# An edit with no new version of the chart."
	_, stderr = publish(2, "1.11.0", "--dry-run")
	assert.Contains(t, stderr, "raise the version in Chart.yaml")
	delete(files, "charts/app/templates/more.yaml")
	publish(0, "1.9.0")

	stdout, _ = runPlatform(t, 0, "list")
	assert.Regexp(t, `(?s)1\.9\.0 +full.*1\.10\.0 +full`, stdout)
	stdout, _ = runPlatform(t, 0, "graph", f.Name+"@v1.9.0")
	assert.Contains(t, stdout, "app")
	runPlatform(t, 2, "graph", f.Name+"@2.0.0")
}

func TestValuesAreCheckedAgainstEachChartsSchema(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	const schema = `{"properties": {"crds": {"type": "object", "additionalProperties": false, "properties": {"enabled": {"type": "boolean"}}}}}`
	repository, registry := charttest.NewRepository(t, charttest.Options{}), charttest.NewRepository(t, charttest.Options{OCI: true})
	repository.Add(t, "certs", "1.0.0", map[string]string{"values.schema.json": schema})
	folder := func(release string) string {
		return fixture.New().Dir(t, "1.0.0", fixture.Files{
			"platform.yaml":                 "sources: [{name: repo, url: " + repository.Source.URL + "}]",
			"charts/app/values.schema.json": schema,
			"bundles/full.yaml":             "releases: [{name: certs, namespace: ns, " + release + "}]",
		})
	}
	for _, chart := range []string{"chart: certs, version: 1.0.0", "chart: demo-app"} {
		misspelt := folder(chart + ", values: {crds: {enabeld: true}}")
		_, stderr := runPlatform(t, 2, "lint", misspelt)
		assert.Contains(t, stderr, "enabeld")
		_, stderr = runPlatform(t, 2, "publish", misspelt, "--dry-run", "--registry", registry.Source.URL)
		assert.Contains(t, stderr, "enabeld")
		runPlatform(t, 0, "lint", folder(chart+", values: {crds: {enabled: true}}"))
		runPlatform(t, 0, "lint", folder(chart+", values: {crds: {enabeld: true}}, install: {disableSchemaValidation: true}"))
	}

	misspelt, asked := folder("chart: certs, version: 1.0.0, values: {crds: {enabeld: true}}"), repository.Requests.Load()
	runPlatform(t, 0, "lint", misspelt, "--offline")
	assert.Equal(t, asked, repository.Requests.Load())
	repository.Down.Store(true)
	_, stderr := runPlatform(t, 0, "lint", misspelt, "--strict")
	assert.Contains(t, stderr, `the values for the charts of source "repo" are not checked`)
}
