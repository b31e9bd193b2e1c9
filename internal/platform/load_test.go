package platform_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func TestBadFoldersAreRefused(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(outside, []byte("{}"), 0o600))
	for want, files := range map[string]fixture.Files{
		`platform.yaml:4: upgradefrom: unknown field; did you mean "upgradeFrom"?`: {"platform.yaml": "upgradefrom: 1.x"},
		`platform.yaml:4: kubernetes: "new" is not a range`:                        {"platform.yaml": "kubernetes: new"},
		`platform.yaml:4: defaultBundle: there is no bundles/ful.yaml; did you`:    {"platform.yaml": "defaultBundle: ful"},
		`platform.yaml:6: schema.properties.a.type: is not valid JSON Schema`:      {"platform.yaml": "schema:\n  properties:\n    a: {type: text}"},
		`platform.yaml:4: schema: is not valid JSON Schema, with every $ref`:       {"platform.yaml": "schema: {$ref: 'file://" + outside + "'}"},
		"bundles/small.yml: name a bundle NAME.yaml":                               {"bundles/small.yml": ""},
		"bundles/old/a.yaml: folders inside bundles/ are not read":                 {"bundles/old/a.yaml": ""},
		"files/big.yaml: the file is larger than the limit of 8 MiB":               {"files/big.yaml": strings.Repeat("#", 8<<20+1)},
		"charts/app: is not a chart's folder":                                      {"charts/app/values.yaml": ""},
		"charts/app: values.yaml:1: this line is not valid UTF-8":                  {"charts/app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "charts/app/values.yaml": "# caf\xe9"},
		"migrations/first.yaml: name a migration like":                             {"migrations/first.yaml": ""},
		"migrations/1-a.yaml: needs a plain line such as `version: 2.0.0`":         {"migrations/1-a.yaml": "up: []"},
		"migrations/1-a.yaml:2: version: 3.0.0 is later than the platform's":       {"migrations/1-a.yaml": "\nversion: 3.0.0"},
		"has the same number as":                                                   {"migrations/1-a.yaml": "version: 1.0.0", "migrations/01-b.yaml": "version: 1.0.0"},
		"migrations/2-b.yaml: has version 1.0.0, but follows":                      {"migrations/1-a.yaml": "version: 2.0.0", "migrations/2-b.yaml": "version: 1.0.0"},
	} {
		_, err := platform.Load(folder(t, files))
		requireProblem(t, err, want)
	}

	dir := t.TempDir()
	_, err := platform.Load(dir)
	requireProblem(t, err, "is not a platform's folder")

	fixture.Write(t, dir, fixture.Files{"1.0.0/platform.yaml": ""})
	_, err = platform.Load(dir)
	requireProblem(t, err, "; try "+filepath.Join(dir, "1.0.0"))
	_, err = platform.Load(filepath.Join(dir, "1.0.0", "platform.yaml"))
	requireProblem(t, err, "; name its folder")

	fixture.Write(t, dir, fixture.Files{"platform.yaml": "name: Base\nversion: 1.0\nsources: [{name: a, url: 'https://me:MARKER@example.com'}]"})
	_, err = platform.Load(dir)
	for _, want := range []string{"has no bundle", "platform.yaml:1: name", `platform.yaml:2: version: "1.0"`, "platform.yaml:3: sources[0].url: must not hold a login"} {
		requireProblem(t, err, want)
	}
	assert.NotContains(t, err.Error(), "MARKER")
}

func TestKubernetesAndUpgradeRanges(t *testing.T) {
	p := load(t, fixture.Files{"platform.yaml": "kubernetes: '>= 1.31, < 1.35'\nupgradeFrom: '>= 1.5, < 2'"})
	for version, ok := range map[string]bool{"v1.31.0": true, "1.34.3": true, "v1.31.0-eks-1a2b": true, "v1.33.1+rke2r1": true, "v1.30.9": false, "v1.35.0": false, "": false} {
		assert.Equal(t, ok, p.Supports(version) == nil, version)
	}
	for version, ok := range map[string]bool{"1.5.0": true, "2.0.0": true, "3.0.0": true, "1.9.0-rc.1": true, "2.0.0-rc.1": true, "1.4.9": false} {
		assert.Equal(t, ok, p.CheckUpgrade(v1.VersionedRef{Name: "test", Version: version}) == nil, version)
	}
	requireProblem(t, p.CheckUpgrade(v1.VersionedRef{Name: "other", Version: "1.5.0"}), "cannot move to test")
}

func TestLintFindsErrorsThatOnlySomeClustersWouldGet(t *testing.T) {
	lint := func(files fixture.Files) ([]string, error) { return load(t, files).Lint(t.Context()) }
	const needy = `waits: [{name: w, crd: {{ required "set it" .Values.crd }}, dependsOn: [{{ (lookup "v1" "ConfigMap" "ns" "x").data.after }}]}]`
	const object = "objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: ns}, data: {after: gone}}]"

	_, err := lint(fixture.Files{"bundles/full.yaml": needy, "platform.yaml": "schema: {required: [crd]}"})
	requireProblem(t, err, "give them under samples")

	_, err = lint(fixture.Files{"bundles/full.yaml": needy, "platform.yaml": "samples: [{values: {crd: x}, " + object + "}]"})
	requireProblem(t, err, `"w" depends on "gone"`)

	_, err = lint(fixture.Files{"bundles/other.yaml": "waits: [{name: w, crd: x, optional: true, dependsOn: [w]}]"})
	requireProblem(t, err, "bundles/other.yaml: dependency cycle")

	_, err = lint(fixture.Files{
		"bundles/full.yaml": "releases: [{name: app, chart: own, namespace: ns}]", "charts/own/Chart.yaml": "{apiVersion: v2, name: own, version: 1.0.0}",
		"charts/own/templates/a.yaml": "\n{{ .Values.no.such }}",
	})
	requireProblem(t, err, "own/templates/a.yaml:2")

	warnings, err := lint(nil)
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, ""), "bundles/full.yaml: has no steps")

	warnings, err = lint(fixture.Files{"bundles/full.yaml": "waits: [{name: network, crd: x}]", "platform.yaml": "bootstrap: [netwrok]"})
	require.NoError(t, err)
	assert.Equal(t, []string{`platform.yaml:4: bootstrap[0]: no bundle has a step "netwrok"; did you mean "network"?`}, warnings)
}

func TestLintBoundsASchemaOfDoubledReferences(t *testing.T) {
	definitions := "d40: {type: string}"
	for i := range 40 {
		definitions += fmt.Sprintf(", d%d: {anyOf: [{$ref: '#/$defs/d%d'}, {$ref: '#/$defs/d%[2]d'}]}", i, i+1)
	}
	_, err := load(t, fixture.Files{"platform.yaml": "schema: {$ref: '#/$defs/d0', $defs: {" + definitions + "}}"}).Lint(t.Context())
	requireProblem(t, err, "platform.yaml: schema: it ")
}
