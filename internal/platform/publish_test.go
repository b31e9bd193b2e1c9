package platform_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

func publish(t *testing.T, dir string, o platform.PublishOptions) (*v1.Platform, error) {
	t.Helper()
	p, err := platform.Load(dir)
	require.NoError(t, err)
	o.Charts = chart.NewFetcher()
	return p.Publish(t.Context(), o)
}

func renderPublished(t *testing.T, object *v1.Platform, in platform.Input) (*platform.Bundle, error) {
	t.Helper()
	p, err := platform.Open(object)
	require.NoError(t, err)
	return p.Render(t.Context(), in)
}

func pushChart(t *testing.T, registry, version string) chart.Ref {
	t.Helper()
	archive, _, _, err := chart.Pack(fstest.MapFS{"Chart.yaml": {Data: []byte("apiVersion: v2\nname: c\nversion: " + version)}})
	require.NoError(t, err)
	ref, err := chart.Push(t.Context(), chart.Source{URL: registry, PlainHTTP: true}, archive)
	require.NoError(t, err)
	return ref
}

func compress(t *testing.T, level int, plain []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, level)
	require.NoError(t, err)
	_, err = writer.Write(plain)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

const oneApp = "releases: [{name: app, chart: demo-app, namespace: ns}]\n"

func TestPublishingIsReproducibleAndADryRunPushesNothing(t *testing.T) {
	f := fixture.New()
	dry, err := publish(t, f.Dir(t, "1.0.0", fixture.Files{"bundles/full.yaml": oneApp}), platform.PublishOptions{Registry: f.Registry(t), DryRun: true})
	require.NoError(t, err)
	bundle, err := renderPublished(t, dry, platform.Input{})
	require.NoError(t, err)
	ref := step(t, bundle, "app").Release.Chart
	assert.NotEmpty(t, ref.Digest)
	_, err = chart.NewFetcher().Load(t.Context(), ref)
	require.Error(t, err)

	onWindows := fixture.Files{"bundles/full.yaml": strings.ReplaceAll(oneApp, "\n", "\r\n"), "README.md": "notes", "bundles/.swp": "\x00"}
	assert.Equal(t, dry, f.Publish(t, "1.0.0", onWindows))
	loaded, err := chart.NewFetcher().Load(t.Context(), ref)
	require.NoError(t, err)
	assert.Equal(t, "demo-app", loaded.Name())

	opened, err := platform.Open(dry)
	require.NoError(t, err)
	flux, err := opened.FluxManifests()
	require.NoError(t, err)
	assert.Contains(t, marshal(t, flux), "helmreleases.helm.toolkit.fluxcd.io")
}

func TestAPublishedVersionCannotChange(t *testing.T) {
	f, files := fixture.New(), fixture.Files{"bundles/full.yaml": oneApp}
	published := f.Publish(t, "1.0.0", files)

	reader, err := gzip.NewReader(bytes.NewReader(published.Spec.Archive))
	require.NoError(t, err)
	plain, err := io.ReadAll(reader)
	require.NoError(t, err)
	recompressed := published.DeepCopy()
	recompressed.Spec.Archive = compress(t, gzip.BestSpeed, plain)
	require.NotEqual(t, published.Spec.Archive, recompressed.Spec.Archive)
	assert.True(t, platform.SameContent(published, recompressed))
	assert.False(t, platform.SameContent(published, f.Publish(t, "1.0.0", fixture.Files{"bundles/full.yaml": oneApp + "#"})))

	options := platform.PublishOptions{Registry: f.Registry(t), Published: recompressed}
	_, err = publish(t, f.Dir(t, "1.0.0", files), options)
	require.NoError(t, err)

	files["charts/app/values.yaml"], files["bundles/new.yaml"] = "replicas: 2", ""
	_, err = publish(t, f.Dir(t, "1.0.0", files), options)
	requireProblem(t, err, "cannot change (bundles/new.yaml, chart demo-app); raise the version")

	_, err = publish(t, f.Dir(t, "1.1.0", files), platform.PublishOptions{Registry: f.Registry(t)})
	requireProblem(t, err, "demo-app")
	_, err = publish(t, f.Dir(t, "1.1.0", files), platform.PublishOptions{})
	requireProblem(t, err, "pass --registry")
}

func TestRangesAreResolvedOnceAtPublish(t *testing.T) {
	mirror := fixture.New().Registry(t)
	pushChart(t, mirror, "1.0.0")
	newest := pushChart(t, mirror, "1.2.0")
	pushChart(t, mirror, "2.0.0")
	dir := folder(t, fixture.Files{"platform.yaml": "allowOverrides: true", "bundles/full.yaml": `
releases:
  - {name: app, chart: c, namespace: ns, version: "{{ .Values.range | default "1.x" }}", optional: true}
`})
	options := platform.PublishOptions{Mirrors: map[string]string{"main": mirror}}
	published, err := publish(t, dir, options)
	require.NoError(t, err)

	pushChart(t, mirror, "1.3.0")
	options.Published = published
	again, err := publish(t, dir, options)
	require.NoError(t, err)
	selection := v1.PlatformSelection{Enable: []string{"app"}}
	bundle, err := renderPublished(t, again, platform.Input{Selection: selection})
	require.NoError(t, err)
	got := step(t, bundle, "app").Release.Chart
	assert.Equal(t, []string{mirror, "1.2.0", newest.Digest}, []string{got.Source.URL, got.Version, got.Digest})

	selection.Values = raw(`{"range":"2.x"}`)
	_, err = renderPublished(t, published, platform.Input{Selection: selection})
	requireProblem(t, err, `bundles/full.yaml:3: releases[0].version: the range "2.x" of chart c was not met at publish`)

	selection.Overrides = map[string]v1.Override{"app": {Version: "1.3.0"}}
	bundle, err = renderPublished(t, published, platform.Input{Selection: selection})
	require.NoError(t, err)
	got = step(t, bundle, "app").Release.Chart
	assert.Equal(t, []string{"1.3.0", ""}, []string{got.Version, got.Digest})
}

func TestARepositoryThatFailsIsNamed(t *testing.T) {
	logins := make(chan string, 100)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		logins <- user
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	dir := folder(t, fixture.Files{"bundles/full.yaml": "releases: [{name: app, chart: c, namespace: ns}]"})
	options := platform.PublishOptions{Mirrors: map[string]string{"main": server.URL}, Login: func(s *chart.Source) error {
		s.Username, s.Password = "me", "MARKER"
		return nil
	}}

	_, err := publish(t, dir, options)
	require.ErrorContains(t, err, server.URL)
	assert.NotContains(t, err.Error(), "MARKER")
	assert.Equal(t, "me", <-logins)

	options.Mirrors = map[string]string{"mian": server.URL}
	_, err = publish(t, dir, options)
	requireProblem(t, err, `did you mean "main"?`)
}

func TestALoginComesFromTheRecordsNamespace(t *testing.T) {
	f := fixture.New()
	object := f.Publish(t, "1.0.0", fixture.Files{
		"platform.yaml": "sources: [{name: local, url: '" + f.Registry(t) + "', secretRef: {name: login}}]", "bundles/full.yaml": oneApp,
	})
	login := func(data map[string][]byte) (*platform.Bundle, error) {
		return renderPublished(t, object, platform.Input{SourceSecret: func(_ context.Context, name string) (map[string][]byte, error) {
			assert.Equal(t, "login", name)
			return data, nil
		}})
	}
	_, badCA := login(map[string][]byte{"ca.crt": []byte("not a certificate")})
	assert.ErrorContains(t, badCA, `Secret "login", the login for chart source "local": its ca.crt holds no PEM certificate`)
	host := strings.Split(f.Registry(t), "/")[2]
	for _, data := range []map[string][]byte{
		{"username": []byte("me"), "password": []byte("a:b")},
		{".dockerconfigjson": []byte(`{"auths":{"0.example":{"password":"no"},"` + host + `":{"auth":"` + base64.StdEncoding.EncodeToString([]byte("me:a:b")) + `"}}}`)},
	} {
		bundle, err := login(data)
		require.NoError(t, err)
		source := step(t, bundle, "app").Release.Chart.Source
		assert.Equal(t, []string{"me", "a:b"}, []string{source.Username, source.Password})
	}
	_, err := login(map[string][]byte{"token": []byte("x")})
	requireProblem(t, err, "give it the keys username and password")
}

func TestArchivesHaveLimits(t *testing.T) {
	good, err := load(t, nil).Publish(t.Context(), platform.PublishOptions{})
	require.NoError(t, err)
	for want, archive := range map[string][]byte{
		"unpacks to more than the limit of 32 MiB":      compress(t, gzip.BestSpeed, make([]byte, 33<<20)),
		"has format 2, and this Slipway reads format 1": compress(t, gzip.BestSpeed, []byte(`{"files":[],"format":2}`)),
		"has no format number":                          compress(t, gzip.BestSpeed, []byte(`{}`)),
		"is damaged":                                    good.Spec.Archive[:100],
	} {
		bad := good.DeepCopy()
		bad.Spec.Archive = archive
		_, err := platform.Open(bad)
		requireProblem(t, err, want)
	}

	good.Spec.Version = "2.0.1"
	_, err = platform.Open(good)
	requireProblem(t, err, "holds the files of test 2.0.0")

	noise := make([]byte, 1<<20)
	_, _ = rand.Read(noise)
	_, err = load(t, fixture.Files{"files/noise": base64.StdEncoding.EncodeToString(noise)}).Publish(t.Context(), platform.PublishOptions{})
	requireProblem(t, err, "the limits are 32 MiB and 1 MiB")
}
