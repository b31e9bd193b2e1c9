package platform_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func TestALockFileFixesWhatIsPublished(t *testing.T) {
	p := fixture.New()
	registry := p.Registry(t)
	first := pushChart(t, registry, "1.0.0")
	dir := p.Dir(t, "1.0.0", fixture.Files{
		"platform.yaml":     "sources: [{name: theirs, url: '" + registry + "', plainHTTP: true}]",
		"bundles/full.yaml": "releases: [{name: app, chart: c, version: 1.x, namespace: ns}]",
	})
	lock := func(update bool) string {
		loaded, err := platform.Load(dir)
		require.NoError(t, err)
		text, _, err := loaded.NewLockFile(t.Context(), platform.PublishOptions{Charts: chart.NewFetcher()}, update)
		require.NoError(t, err)
		// As a checkout on Windows has it.
		fixture.Write(t, dir, fixture.Files{platform.LockFile: "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")})
		return string(text)
	}
	assert.Contains(t, lock(false), "charts:\n  theirs/c 1.x:\n    digest: "+first.Digest+"\n    version: 1.0.0\n")

	pushChart(t, registry, "1.1.0")
	assert.Contains(t, lock(false), "version: 1.0.0")
	published, err := publish(t, dir, platform.PublishOptions{Registry: registry})
	require.NoError(t, err)
	bundle, err := renderPublished(t, published, platform.Input{})
	require.NoError(t, err)
	assert.Equal(t, first.Digest, bundle.Steps[0].Release.Chart.Digest)

	assert.Contains(t, lock(true), "version: 1.1.0")
	_, err = publish(t, dir, platform.PublishOptions{Registry: registry, Published: published})
	requireProblem(t, err, "cannot change (platform.lock)")

	fixture.Write(t, dir, fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: c, version: 1.0.x, namespace: ns}]"})
	_, err = publish(t, dir, platform.PublishOptions{Registry: registry})
	requireProblem(t, err, `platform.lock: lacks theirs/c 1.0.x; run "slipway platform lock"`)
}

func TestAnObjectsStepTakesAKustomization(t *testing.T) {
	files := fixture.Files{
		"bundles/full.yaml":             "objects: [{name: a, namespace: ns, kustomization: 'files/{{ .Cluster.Name }}'}]",
		"files/base/kustomization.yaml": "configMapGenerator: [{name: site, literals: [zone=a]}]",
		"files/prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-",
		"files/up/kustomization.yaml":   "resources: [../../bundles/full.yaml]",
	}
	bundle := render(t, files, platform.Input{Cluster: platform.Cluster{Name: "prod"}})
	assert.Regexp(t, `^prod-site-\w+$`, step(t, bundle, "a").Objects.Manifests[0].GetName())

	for name, want := range map[string]string{"../bundles": "must be a folder under", "none": "files/none", "up": "full.yaml"} {
		_, err := load(t, files).Render(t.Context(), platform.Input{Cluster: platform.Cluster{Name: name}})
		requireProblem(t, err, "bundles/full.yaml:1: objects[0].kustomization: ")
		assert.ErrorContains(t, err, want)
	}
}

func TestAPlatformMayHoldNoCiphertext(t *testing.T) {
	for _, file := range []string{"files/secret.yaml", "charts/app/secret.env"} {
		_, err := platform.Load(fixture.New().Dir(t, "1.0.0", fixture.Files{
			"bundles/full.yaml": oneApp, file: "key: ENC[AES256_GCM,data:Tr7oFQ==,iv:AAAA,tag:AAAA,type:str]",
		}))
		requireProblem(t, err, "is encrypted with SOPS, but everyone can read a platform")
	}
}

func TestAPlatformFollowsNoLinkOutOfItsFolder(t *testing.T) {
	outside := t.TempDir()
	fixture.Write(t, outside, fixture.Files{"token": "private", "Chart.yaml": "{apiVersion: v2, name: other, version: 1.0.0}"})
	withLink := func(name, target string) error {
		dir := fixture.New().Dir(t, "1.0.0", fixture.Files{"bundles/full.yaml": oneApp, "files/a": "a"})
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
		_, err := platform.Load(dir)
		return err
	}
	require.NoError(t, withLink("files/b", "a"))
	for name, target := range map[string]string{"files/b": filepath.Join(outside, "token"), "charts/other": outside, "migrations": outside} {
		requireProblem(t, withLink(name, target), name+" is a link to "+target)
	}
}
