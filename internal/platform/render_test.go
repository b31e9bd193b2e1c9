package platform_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const header = "name: test\nversion: 2.0.0\nsources: [{name: main, url: 'oci://registry.invalid/charts'}]\n"

// folder writes a platform whose platform.yaml has three lines before those given.
func folder(t *testing.T, files fixture.Files) string {
	t.Helper()
	dir := t.TempDir()
	fixture.Write(t, dir, fixture.Files{"bundles/full.yaml": ""})
	fixture.Write(t, dir, files)
	fixture.Write(t, dir, fixture.Files{"platform.yaml": header + files["platform.yaml"]})
	return dir
}

func load(t *testing.T, files fixture.Files) *platform.Platform {
	t.Helper()
	p, err := platform.Load(folder(t, files))
	require.NoError(t, err)
	return p
}

func render(t *testing.T, files fixture.Files, in platform.Input) *platform.Bundle {
	t.Helper()
	bundle, err := load(t, files).Render(t.Context(), in)
	require.NoError(t, err)
	return bundle
}

func step(t *testing.T, bundle *platform.Bundle, name string) platform.Step {
	t.Helper()
	for _, s := range bundle.Steps {
		if s.Name == name {
			return s
		}
	}
	require.Failf(t, "no such step", "%q", name)
	return platform.Step{}
}

func valuesOf(t *testing.T, bundle *platform.Bundle, name string) string {
	t.Helper()
	if values := step(t, bundle, name).Release.Spec.Values; values != nil {
		return string(values.Raw)
	}
	return "{}"
}

func edges(bundle *platform.Bundle) map[string]string {
	found := map[string]string{}
	for _, s := range bundle.Steps {
		found[s.Name] = strings.Join(s.DependsOn, " ")
	}
	return found
}

func raw(text string) *apiextensionsv1.JSON { return &apiextensionsv1.JSON{Raw: []byte(text)} }

func marshal(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return string(data)
}

func requireProblem(t *testing.T, err error, want string) {
	t.Helper()
	require.ErrorContains(t, err, want)
	require.True(t, problem.Is(err), "not marked as bad input: %v", err)
}

func TestDemoRenders(t *testing.T) {
	p, err := platform.Load(filepath.Join(harness.Root(t), "examples", "platforms", "demo"))
	require.NoError(t, err)
	bundle, err := p.Render(t.Context(), platform.Input{
		Selection: v1.PlatformSelection{Values: raw(`{"greeting":"Hej"}`)},
		Cluster:   platform.Cluster{Name: "shop", ImagePullSecrets: []string{"registry"}},
	})
	require.NoError(t, err)

	assert.Equal(t, map[string]string{"network": "", "database": "network", "api": "database", "storefront": "api"}, edges(bundle))
	assert.Equal(t, []platform.Namespace{{Name: "demo"}, {Name: "demo-network", Privileged: true}}, bundle.Namespaces)
	assert.True(t, step(t, bundle, "network").Bootstrap)
	assert.Equal(t, 5*time.Minute, step(t, bundle, "api").Timeout)
	assert.JSONEq(t, `{"data":{"greeting":"Hej","cluster":"shop"}}`, valuesOf(t, bundle, "storefront"))
	assert.Contains(t, valuesOf(t, bundle, "database"), `"imagePullSecrets":["registry"]`)
}

const choices = `
releases:
  - {name: a, chart: c, version: 1.0.0, namespace: one, values: {keep: 1, deep: {x: 1, y: 1}}}
  - {name: monitoring, chart: c, version: 1.0.0, namespace: two, optional: true, dependsOn: [a]}
  - {name: z, chart: c, version: 1.0.0, namespace: one, dependsOn: [a, monitoring, ready]}
waits:
  - {name: ready, crd: things.example.com}
`

func TestEnableAndDisableChooseSteps(t *testing.T) {
	files := fixture.Files{"bundles/full.yaml": choices}
	plain := render(t, files, platform.Input{})
	assert.Equal(t, map[string]string{"ready": "", "a": "", "z": "a ready"}, edges(plain))
	assert.Equal(t, []platform.Namespace{{Name: "one"}}, plain.Namespaces)

	chosen := render(t, files, platform.Input{Selection: v1.PlatformSelection{Enable: []string{"monitoring"}, Disable: []string{"a"}}})
	assert.Equal(t, map[string]string{"ready": "", "monitoring": "", "z": "monitoring ready"}, edges(chosen))
	assert.JSONEq(t, `[{"name":"monitoring","namespace":"two"}]`, marshal(t, step(t, chosen, "z").Release.Spec.DependsOn), "Flux knows only releases")
}

func TestOverrideChangesOneRelease(t *testing.T) {
	bundle := render(t, fixture.Files{"platform.yaml": "allowOverrides: true", "bundles/full.yaml": choices}, platform.Input{
		Selection: v1.PlatformSelection{Overrides: map[string]v1.Override{"a": {Version: "1.0.1", Values: raw(`{"deep":{"y":"{{ fail }}"}}`)}}},
	})
	assert.Equal(t, "1.0.1", step(t, bundle, "a").Release.Chart.Version)
	assert.Equal(t, "1.0.0", step(t, bundle, "z").Release.Chart.Version)
	assert.JSONEq(t, `{"keep":1,"deep":{"x":1,"y":"{{ fail }}"}}`, valuesOf(t, bundle, "a"))
}

func TestBadSelectionsAreRefused(t *testing.T) {
	p := load(t, fixture.Files{"platform.yaml": "allowOverrides: true", "bundles/full.yaml": choices})
	for want, selection := range map[string]v1.PlatformSelection{
		`spec.platform.enable[0]: bundle "full" has no step "monitorng"; did you mean "monitoring"?`: {Enable: []string{"monitorng"}},
		`spec.platform.disable[1]: bundle "full" has no step "redy"; did you mean "ready"?`:          {Disable: []string{"a", "redy"}},
		`overrides.monitorin: bundle "full" has no release "monitorin"; did you mean "monitoring"?`:  {Overrides: map[string]v1.Override{"monitorin": {}}},
		`overrides.ready: bundle "full" has no release "ready"`:                                      {Overrides: map[string]v1.Override{"ready": {}}},
		`overrides.a.version: must be an exact version`:                                              {Overrides: map[string]v1.Override{"a": {Version: "1.x"}}},
		`"a" is under disable too`: {Enable: []string{"a"}, Disable: []string{"a"}},
		`spec.platform.bundle: platform test 2.0.0 has no bundle "ful", only full; did you mean "ful`: {Bundle: "ful"},
		`spec.platform.adoptedVersion: "latest" is not a version`:                                     {AdoptedVersion: "latest"},
	} {
		_, err := p.Render(t.Context(), platform.Input{Selection: selection})
		requireProblem(t, err, want)
	}

	strict := load(t, fixture.Files{"bundles/full.yaml": choices, "bundles/small.yaml": ""})
	_, err := strict.Render(t.Context(), platform.Input{Selection: v1.PlatformSelection{Bundle: "full", Overrides: map[string]v1.Override{"a": {}}}})
	requireProblem(t, err, "allows none")
	_, err = strict.Render(t.Context(), platform.Input{})
	requireProblem(t, err, "choose one of full, small")
}

func TestMistakesInABundleNameTheirLine(t *testing.T) {
	const release = "releases:\n- name: a\n  chart: c\n  namespace: ns\n"
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}"
	for _, c := range []struct{ bundle, want string }{
		{release + "  dependOn: [b]", `:5: releases[0].dependOn: unknown field; did you mean "dependsOn"?`},
		{release + "  dependsOn:\n  - b", `:6: releases[0].dependsOn[0]: "a" depends on "b", which the bundle lacks`},
		{"{{ range until 9 }}\n\n{{ end }}\n" + release + "  timeout: 0s", ":8: releases[0].timeout: must be more than zero"},
		{release + "  values: {{ nope }}", `:5: function "nope" not defined`},
		{release + "  values: {{ required \"set the domain\" .Values.domain }}", ":5: "},
		{release + "  dependsOn: [a]", "dependency cycle: a -> a"},
		{release + "  source: mian", `:5: releases[0].source: platform.yaml has no source "mian"; did you mean "main"?`},
		{release + "  version: latest", `:5: releases[0].version: "latest" is not a range`},
		{release + "  upgrade:\n    crds: Sometimes", `:6: releases[0].upgrade.crds: "Sometimes" is not one of`},
		{release + "  digest: abc", ":5: releases[0].digest: must be sha256"},
		{release + "  releaseName: " + strings.Repeat("x", 54), ":5: releases[0].releaseName: Helm takes"},
		{release + "  values: {id: 9007199254740993}", ":5: releases[0].values.id: Helm would round"},
		{release + "- {name: b, releaseName: a, chart: c, namespace: ns}", `:5: releases[1]: release ns/a is made by step "a" already`},
		{release + "- {name: b, chart: c, namespace: ns, bootstrap: true, dependsOn: [a]}", `:5: releases[1].dependsOn: "b" runs before Flux, but depends on the release "a"`},
		{release + "- {name: b, chart: c, namespace: ns, bootstrap: true, dependsOn: [w]}\nwaits: [{name: w, crd: x, dependsOn: [a]}]", `"w" runs before Flux`},
		{release + "waits: [{name: a, crd: x}]", `:2: releases[0].name: waits[0] is named "a" too`},
		{release + "---\n" + release, ":6: a second YAML document"},
		{"releases: [{name: 'flux:install', chart: c, namespace: ns}]", ":1: releases[0].name: \"flux:install\" must be"},
		{"releases: [{name: a, chart: c}]", "releases[0].namespace: is required"},
		{"releases: [{name: a, chart: ../c, namespace: ns}]", "releases[0].chart: must be a chart's name"},
		{"waits: [{name: a}]", "give one of crd, deployment and object"},
		{"waits: [{name: a, deployment: d}]", "is required with deployment"},
		{"waits: [{name: a, crd: x, ready: 'self.status =='}]", ":1: waits[0].ready: "},
		{"jobs: [{name: a, namespace: ns}]", "jobs[0].spec: must be a Job's spec"},
		{"objects: [{name: a}]", "give it manifests or files"},
		{"objects: [{name: a, files: [platform.yaml]}]", "there is no platform.yaml under the platform's files/"},
		{"objects: [{name: a, manifests: [{apiVersion: v1, kind: ConfigMap}]}]", "objects[0].manifests[0]: a manifest needs"},
		{"objects: [{name: a, manifests: [null]}]", "objects[0].manifests[0]"},
		{"objects: [{name: a, manifests: [" + configMap + "]}, {name: b, manifests: [" + configMap + "]}]", `ConfigMap x is made by step "a" already`},
		{"secrets: [{name: a, namespace: ns, type: dsa}]", "must be random, rsa or ed25519"},
		{"secrets: [{name: a, namespace: ns, type: rsa, bits: 512}]", "must be 2048, 3072 or 4096"},
		{"secrets: [{name: a, namespace: ns}]\nwaits: [{name: w, namespace: ns}]", `"ns" exists only after step "w"`},
		{release + "  privileged: true\nwaits: [{name: w, namespace: ns}]", "no step can make it privileged"},
		{"waits:\n{{ range until 2001 }}- {name: w{{ . }}, crd: x}\n{{ end }}", "over the limit of 2,000"},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := load(t, fixture.Files{"bundles/full.yaml": c.bundle}).Render(t.Context(), platform.Input{})
			requireProblem(t, err, c.want)
			assert.True(t, strings.HasPrefix(err.Error(), "bundles/full.yaml"), err.Error())
			assert.NotErrorIs(t, err, platform.ErrNeedsCluster)
		})
	}
}

func TestStepsWaitForWhoeverProvidesTheirNamespace(t *testing.T) {
	bundle := render(t, fixture.Files{
		"files/own.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: own}}",
		"bundles/full.yaml": `
namespaces: [{name: spare, privileged: true}]
waits: [{name: theirs, namespace: theirs}]
objects:
  - {name: own, files: [files/own.yaml]}
  - name: config
    namespace: theirs
    manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: x, namespace: plain}}]
releases: [{name: network, chart: c, namespace: own, privileged: true, bootstrap: true}]
`}, platform.Input{})

	assert.Equal(t, []platform.Namespace{
		{Name: "own", Privileged: true, External: true}, {Name: "plain"}, {Name: "spare", Privileged: true}, {Name: "theirs", External: true},
	}, bundle.Namespaces)
	assert.Equal(t, map[string]string{"theirs": "", "own": "", "config": "theirs", "network": "own"}, edges(bundle))
	assert.Equal(t, []string{"plain", "theirs"}, step(t, bundle, "config").Namespaces)
	own := step(t, bundle, "own")
	assert.True(t, own.Bootstrap, "a bootstrap step needs it")
	assert.Equal(t, "privileged", own.Objects.Manifests[0].GetLabels()["pod-security.kubernetes.io/enforce"])
}

func TestPlatformYAMLCompletesAForeignBundle(t *testing.T) {
	files := fixture.Files{"bundles/full.yaml": `
releases:
  - {name: a, chart: c, namespace: ns, dependsOn: [gone], maxHistory: 2, values: {shared: {own: 1}}}
  - {name: b, chart: c, namespace: ns, dependsOn: [a]}
`, "platform.yaml": `bootstrap: [a]
removeFirst: [b]
ignoreDependencies: [{dependsOn: gone}, {bundle: full, step: b, dependsOn: a}]
releaseDefaults: |
  maxHistory: 9
  values: {shared: {bundle: {{ .Platform.Bundle }} }}
`}
	bundle := render(t, files, platform.Input{})
	a, b := step(t, bundle, "a"), step(t, bundle, "b")
	assert.Equal(t, map[string]string{"a": "", "b": ""}, edges(bundle))
	assert.Equal(t, []bool{true, false, false, true}, []bool{a.Bootstrap, a.RemoveFirst, b.Bootstrap, b.RemoveFirst})
	assert.Equal(t, []int{2, 9}, []int{*a.Release.Spec.MaxHistory, *b.Release.Spec.MaxHistory})
	assert.JSONEq(t, `{"shared":{"bundle":"full","own":1}}`, valuesOf(t, bundle, "a"))
	require.Len(t, bundle.Warnings, 1)
	assert.Contains(t, bundle.Warnings[0], `"a" depends on "gone"`)

	files["platform.yaml"] += "  maxHistry: 1\n"
	_, err := load(t, files).Render(t.Context(), platform.Input{})
	requireProblem(t, err, fmt.Sprintf("platform.yaml:%d: maxHistry", 3+7))
}

func TestAReleasesStepLeavesTimeForRemediation(t *testing.T) {
	for policy, want := range map[string]time.Duration{
		"":                                     time.Minute,
		"install: {timeout: 9m}":               9 * time.Minute,
		"test: {enable: true}":                 2 * time.Minute,
		"upgrade: {remediation: {retries: 1}}": 3 * time.Minute,
	} {
		bundle := render(t, fixture.Files{"bundles/full.yaml": "releases: [{name: a, chart: c, namespace: ns, timeout: 1m, " + policy + "}]"}, platform.Input{})
		assert.Equal(t, want, bundle.Steps[0].Timeout, policy)
		assert.Equal(t, time.Minute, bundle.Steps[0].Release.Spec.Timeout.Duration)
	}
}
