package platform_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func TestCompareShowsWhatARenderChanges(t *testing.T) {
	side := func(bundle, objects string) platform.Side {
		p := load(t, fixture.Files{
			"bundles/full.yaml":         bundle,
			"charts/c/Chart.yaml":       "{apiVersion: v2, name: c, version: 1.0.0}",
			"charts/c/templates/a.yaml": objects,
			"charts/c/templates/b.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: random}, data: {key: {{ randAlpha 20 | b64enc }}}}",
		})
		samples, err := p.Samples()
		require.NoError(t, err)
		s, err := p.SideFor(samples[0].Input(), platform.PublishOptions{})
		require.NoError(t, err)
		return s
	}
	object := func(kind, name, rest string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s}, %s}\n", kind, name, rest)
	}
	const release = "releases: [{name: app, chart: c, namespace: ns}]\n"
	before := side(release, object("Secret", "login", "stringData: {password: old-password}")+object("ConfigMap", "gone", "")+
		object("ConfigMap", "file", `data: {conf: "token: {{ randAlpha 20 }}\nport: 80"}`)+object("PersistentVolumeClaim", "data", "")+object("ConfigMap", "moved", ""))
	after := side(release+"objects: [{name: other, namespace: ns, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: moved}}]}]",
		object("Secret", "login", "stringData: {password: new-password}")+object("ConfigMap", "new", "")+
			object("ConfigMap", "file", `data: {conf: "token: {{ randAlpha 20 }}\nport: 81"}`))

	found, err := platform.Compare(t.Context(), before, after)
	require.NoError(t, err)
	assert.Empty(t, found.Unchecked)
	assert.Contains(t, found.Warnings, "Secret random has values that differ in each render, and is compared without them")
	var changes []string
	for _, step := range found.Steps {
		for _, change := range step.Changes {
			changes = append(changes, fmt.Sprint(step.Step, ": ", change.Action, " ", change.Ref))
		}
	}
	assert.ElementsMatch(t, []string{
		"app: Update Secret login", "app: Create ConfigMap new", "app: Delete ConfigMap gone", "app: Keep PersistentVolumeClaim data",
		"app: Update ConfigMap file",
	}, changes)
	assert.NotContains(t, marshal(t, found), "-password")
	assert.Regexp(t, `token: differsInEachRender0\s+- +port: 80\s+\+ +port: 81`, fmt.Sprint(found.Steps), "a random line hides no other")

	found, err = platform.Compare(t.Context(), after, after)
	require.NoError(t, err)
	assert.Empty(t, found.Steps)
}

func TestASourcesLoginIsOnlyForThePublishedCharts(t *testing.T) {
	p := fixture.New()
	registry := p.Registry(t)
	pushChart(t, registry, "1.0.0")
	dir := p.Dir(t, "1.0.0", fixture.Files{
		"platform.yaml":     "sources: [{name: theirs, url: '" + registry + "', plainHTTP: true, secretRef: {name: login}}]",
		"bundles/full.yaml": "releases: [{name: app, chart: c, version: 1.x, namespace: ns}]",
	})
	published, err := publish(t, dir, platform.PublishOptions{Registry: registry + "/own"})
	require.NoError(t, err)
	opened, err := platform.Open(published)
	require.NoError(t, err)
	for name, want := range map[string]string{"c": "secret", "c-private": ""} {
		source, found, err := opened.FindSource(t.Context(), chart.Ref{Name: name, Source: chart.Source{URL: registry}},
			func(context.Context, string) (map[string][]byte, error) {
				return map[string][]byte{"password": []byte("secret")}, nil
			})
		require.NoError(t, err)
		assert.Equal(t, want != "", found)
		assert.Equal(t, want, source.Password)
	}

	unlocked, err := platform.Load(dir)
	require.NoError(t, err)
	assert.Empty(t, platform.CompareFiles(opened, unlocked), "a folder with no lock has lost no chart")
}
