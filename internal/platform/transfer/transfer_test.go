package transfer_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/oci"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/platform/transfer"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

func quiet(string, int64, int64) {}

// publish returns a platform with the given rest of platform.yaml, and a bundle.
func publish(t *testing.T, version, config, bundle string) (*v1.Platform, error) {
	dir := t.TempDir()
	fixture.Write(t, dir, fixture.Files{"platform.yaml": "name: p\nversion: " + version + "\n" + config, "bundles/full.yaml": bundle})
	p, err := platform.Load(dir)
	require.NoError(t, err)
	return p.Publish(t.Context(), platform.PublishOptions{Charts: chart.NewFetcher()})
}

func withImages(t *testing.T, version string, images ...string) *v1.Platform {
	published, err := publish(t, version, fmt.Sprintf("images: ['%s']", strings.Join(images, "', '")), "{}")
	require.NoError(t, err)
	return published
}

func export(t *testing.T, published *v1.Platform, o transfer.Options) (string, transfer.Summary) {
	file := filepath.Join(t.TempDir(), "platform.tar")
	o.Charts, o.WithoutFlux, o.Progress = chart.NewFetcher(), true, quiet
	summary, err := transfer.Export(t.Context(), published, file, o)
	require.NoError(t, err)
	return file, summary
}

func open(t *testing.T, file string) (*transfer.Import, error) {
	in, err := os.Open(file)
	require.NoError(t, err)
	t.Cleanup(func() { _ = in.Close() })
	return transfer.Open(t.Context(), in, quiet)
}

func push(t *testing.T, file, mirror string, moveTags bool) error {
	checked, err := open(t, file)
	require.NoError(t, err)
	return checked.Push(t.Context(), chart.Source{URL: "oci://" + mirror, PlainHTTP: true}, moveTags)
}

// atSite returns the digest of a tag in a mirror, and the index that it has.
func atSite(t *testing.T, mirror, repository, tag string) (digest, index string) {
	found, text, err := oras.FetchBytes(t.Context(), harness.Repository(t, site.Repository(mirror, repository)), tag, oras.DefaultFetchBytesOptions)
	require.NoError(t, err)
	return found.Digest.String(), string(text)
}

func TestImagesArriveWithTheirTagsAndDigests(t *testing.T) {
	source, _ := harness.Distribution(t)
	registry, _ := harness.Distribution(t)
	base := strings.Repeat("base", 100_000)
	first, second := harness.PushImage(t, source+"/app", "1", base, "one"), harness.PushImage(t, source+"/app", "2", base, "two")
	pinned := harness.PushImage(t, source+"/tool", "1", "tool")
	old, next := withImages(t, "1.0.0", source+"/app:1", source+"/tool@"+pinned), withImages(t, "1.1.0", source+"/app:2")

	whole, _ := export(t, old, transfer.Options{})
	require.NoError(t, push(t, whole, registry+"/all", false))
	digest, _ := atSite(t, registry+"/all", source+"/app", "1")
	assert.Equal(t, first, digest)
	checked, _ := open(t, whole)
	assert.Equal(t, old.Spec, checked.Platform.Spec)
	layout, err := oci.NewFromTar(t.Context(), whole)
	require.NoError(t, err, "other tools must read the archive")
	listed, err := layout.Resolve(t.Context(), source+"/app:1")
	require.NoError(t, err)
	assert.Equal(t, first, listed.Digest.String())

	t.Log("a later version leaves out what the site has, and needs that")
	since, err := platform.Open(old)
	require.NoError(t, err)
	delta, summary := export(t, next, transfer.Options{Since: since})
	assert.Less(t, summary.Size, int64(len(base)))
	assert.ErrorContains(t, push(t, delta, registry+"/empty", false), "import that version first")
	require.NoError(t, push(t, delta, registry+"/all", false))
	digest, _ = atSite(t, registry+"/all", source+"/app", "2")
	assert.Equal(t, second, digest)

	t.Log("one architecture, except where a digest is named")
	narrow, summary := export(t, old, transfer.Options{Architectures: []string{"arm64"}})
	assert.Equal(t, []string{source + "/tool@" + pinned + " keeps all of its architectures, because it is named by its digest."}, summary.Notes)
	require.NoError(t, push(t, narrow, registry+"/arm", false))
	_, index := atSite(t, registry+"/arm", source+"/app", "1")
	assert.Contains(t, index, "arm64")
	assert.NotContains(t, index, "amd64")
	atSite(t, registry+"/arm", source+"/tool", pinned)
	_, err = transfer.Export(t.Context(), old, narrow, transfer.Options{Architectures: []string{"s390x"}, WithoutFlux: true})
	assert.ErrorContains(t, err, "it is not built for s390x")

	t.Log("a tag that clusters may pull moves only when asked")
	assert.ErrorContains(t, push(t, narrow, registry+"/all", false), "pass --move-tags")
	digest, _ = atSite(t, registry+"/all", source+"/app", "1")
	assert.Equal(t, first, digest)
	require.NoError(t, push(t, narrow, registry+"/all", true))
	digest, _ = atSite(t, registry+"/all", source+"/app", "1")
	assert.NotEqual(t, first, digest)
}

func TestAnEarlierArchiveKnowsWhatATagWas(t *testing.T) {
	source, _ := harness.Distribution(t)
	registry, _ := harness.Distribution(t)
	base := strings.Repeat("base", 100_000)
	harness.PushImage(t, source+"/app", "1", base, "one")
	file, _ := export(t, withImages(t, "1.0.0", source+"/app:1"), transfer.Options{})
	require.NoError(t, push(t, file, registry+"/m", false))
	for _, version := range []string{"1.1.0", "1.2.0"} {
		rebuilt := harness.PushImage(t, source+"/app", "1", base, version)
		earlier, err := open(t, file)
		require.NoError(t, err)
		var summary transfer.Summary
		file, summary = export(t, withImages(t, version, source+"/app:1"), transfer.Options{SinceArchive: earlier})
		assert.Less(t, summary.Size, int64(len(base)))
		require.NoError(t, push(t, file, registry+"/m", true))
		digest, _ := atSite(t, registry+"/m", source+"/app", "1")
		assert.Equal(t, rebuilt, digest)
	}
}

func TestAnImportKeepsTheSitesOwnSignatures(t *testing.T) {
	source, _ := harness.Distribution(t)
	registry, _ := harness.Distribution(t)
	image := harness.PushImage(t, source+"/app", "1", "one")
	tag := strings.Replace(image, ":", "-", 1) + ".sig"
	sign := func(repository string) {
		keys := t.TempDir()
		cosign(t, keys, "generate-key-pair")
		cosign(t, keys, "sign", "--key=cosign.key", "--yes", "--tlog-upload=false", "--use-signing-config=false", "--new-bundle-format=false", repository+"@"+image)
	}
	carry := func() error {
		file, _ := export(t, withImages(t, "1.0.0", source+"/app:1"), transfer.Options{})
		return push(t, file, registry+"/m", false)
	}
	signatures := func() int {
		_, manifest := atSite(t, registry+"/m", source+"/app", tag)
		return strings.Count(manifest, "dev.cosignproject.cosign/signature")
	}
	for want := 1; want <= 2; want++ {
		sign(source + "/app")
		require.NoError(t, carry())
		require.Equal(t, want, signatures())
	}
	sign(site.Repository(registry+"/m", source+"/app"))
	require.NoError(t, carry())
	sign(source + "/app")
	assert.ErrorContains(t, carry(), "pass --move-tags")
	assert.Equal(t, 3, signatures())
}

func TestAStoredArchiveIsImported(t *testing.T) {
	registry, _ := harness.Distribution(t)
	require.NoError(t, push(t, "testdata/format-1.tar", registry+"/m", false))
	checked, _ := open(t, "testdata/format-1.tar")
	p, err := platform.Open(checked.Platform)
	require.NoError(t, err)
	images, err := p.Images(t.Context(), platform.PublishOptions{}, false)
	require.NoError(t, err)
	require.Len(t, images.UsedBy, 1)
	for image := range images.UsedBy {
		_, index := atSite(t, registry+"/m", strings.TrimSuffix(image, ":1"), "1")
		assert.Contains(t, index, "amd64")
	}
}

func TestAnyChangedByteIsRefused(t *testing.T) {
	source, _ := harness.Distribution(t)
	harness.PushImage(t, source+"/app", "1", "one")
	file, _ := export(t, withImages(t, "1.0.0", source+"/app:1"), transfer.Options{Architectures: []string{"amd64"}})
	whole := []byte(fixture.Read(t, file))
	damaged, err := os.Create(filepath.Join(t.TempDir(), "damaged.tar"))
	require.NoError(t, err)
	defer damaged.Close()
	refused := func() bool {
		_, err := transfer.Open(t.Context(), damaged, quiet)
		return problem.Is(err)
	}
	require.True(t, refused(), "an empty file")
	_, err = damaged.Write(whole[:len(whole)-1])
	require.NoError(t, err)
	require.True(t, refused(), "one that is cut short")
	// A step that is prime reaches every position within a block.
	for i := 0; i < len(whole); i += 31 {
		_, _ = damaged.WriteAt(whole, 0)
		require.False(t, i == 0 && refused())
		_, _ = damaged.WriteAt([]byte{whole[i] ^ 1}, int64(i))
		require.True(t, refused(), "byte %d", i)
	}
}

func TestAnInterruptedExportGoesOn(t *testing.T) {
	source, _ := harness.Distribution(t)
	harness.PushImage(t, source+"/app", "1", strings.Repeat("layer", 1<<20))
	counted, fetched := countingProxy(t, source)
	published := withImages(t, "1.0.0", counted+"/app:1")
	want, _ := export(t, published, transfer.Options{})

	file := filepath.Join(t.TempDir(), "platform.tar")
	ctx, interrupt := context.WithCancel(t.Context())
	o := transfer.Options{WithoutFlux: true, Progress: func(_ string, done, total int64) {
		if done > total*3/4 {
			interrupt()
		}
	}}
	_, err := transfer.Export(ctx, published, file, o)
	require.ErrorContains(t, err, "goes on from "+file+".partial")
	require.NoFileExists(t, file)
	partial := fixture.Read(t, file+".partial")
	o.Progress = quiet
	for name, left := range map[string]string{"as it was left": partial, "damaged": strings.Replace(partial, "layerlayer", "laxerlayer", 1)} {
		require.NoError(t, os.WriteFile(file+".partial", []byte(left), 0o600))
		fetched.Store(0)
		_, err = transfer.Export(t.Context(), published, file, o)
		require.NoError(t, err, name)
		assert.True(t, fixture.Read(t, want) == fixture.Read(t, file), name)
		assert.Equal(t, name == "damaged", fetched.Load() > 2<<20, "%s: %d bytes were fetched", name, fetched.Load())
	}
}

// cosign runs the real one, which is given no way out to Sigstore's services.
func cosign(t *testing.T, dir string, args ...string) {
	if _, err := exec.LookPath("cosign"); err != nil {
		t.Skip("cosign is not on PATH")
	}
	cmd := exec.Command("cosign", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "COSIGN_PASSWORD=", "HTTPS_PROXY=http://"+harness.FreeAddress(t))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestOnlySignedChartsArePublishedAndImported(t *testing.T) {
	source, stop := harness.Distribution(t)
	registry, _ := harness.Distribution(t)
	ours, theirs := t.TempDir(), t.TempDir()
	cosign(t, ours, "generate-key-pair")
	cosign(t, theirs, "generate-key-pair")
	offline := []string{"--key=cosign.key", "--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry", "--yes"}
	pushChart := func(name string) string {
		ref, err := chart.Push(t.Context(), chart.Source{URL: "oci://" + source, PlainHTTP: true}, charttest.Pack(t, name, "1.0.0", nil))
		require.NoError(t, err)
		return source + "/" + name + "@" + ref.Digest
	}
	cosign(t, ours, append([]string{"sign", pushChart("bundled")}, offline...)...)
	cosign(t, ours, append([]string{"sign", pushChart("tagged"), "--new-bundle-format=false"}, offline...)...)
	cosign(t, theirs, append([]string{"sign", pushChart("foreign")}, offline...)...)
	fixture.Write(t, ours, fixture.Files{"scan.json": "{}"})
	cosign(t, ours, append([]string{"attest", pushChart("scanned"), "--predicate=scan.json"}, offline...)...)
	pushChart("unsigned")
	image := source + "/app@" + harness.PushImage(t, source+"/app", "1", "one")
	cosign(t, ours, append([]string{"sign", image}, offline...)...)

	config := func(key string) string {
		return fmt.Sprintf("images: [%s/app:1]\nallowOverrides: true\nsources: [{name: s, url: 'oci://%[1]s', plainHTTP: true, verify: {key: %q}}]",
			source, fixture.Read(t, filepath.Join(key, "cosign.pub")))
	}
	const release = "{name: %s, chart: %[1]s, version: 1.x, namespace: ns}"
	for name, want := range map[string]string{"foreign": "is not signed as", "scanned": "which is no signature", "unsigned": "it has no signature"} {
		_, err := publish(t, "1.0.0", config(ours), "releases: ["+fmt.Sprintf(release, name)+"]")
		assert.ErrorContains(t, err, want, name)
		assert.True(t, problem.Is(err), name)
	}
	published, err := publish(t, "1.0.0", config(ours), "releases: ["+fmt.Sprintf(release, "bundled")+", "+fmt.Sprintf(release, "tagged")+"]")
	require.NoError(t, err)
	opened, err := platform.Open(published)
	require.NoError(t, err)
	_, err = opened.Render(t.Context(), platform.Input{Selection: v1.PlatformSelection{Overrides: map[string]v1.Override{"tagged": {Version: "1.0.1"}}}})
	assert.ErrorContains(t, err, "its signature is unchecked")

	file, summary := export(t, published, transfer.Options{Architectures: []string{"amd64"}})
	assert.Contains(t, summary.Notes[0], "its signature is of them all")
	require.NoError(t, push(t, file, registry+"/m", false))
	for _, name := range []string{"bundled:1.0.0", "tagged:1.0.0", "app:1"} {
		repository, tag, _ := strings.Cut(name, ":")
		cosign(t, ours, "verify", "--key=cosign.pub", "--insecure-ignore-tlog", "--allow-http-registry",
			fmt.Sprint("--new-bundle-format=", repository != "tagged"), site.Repository(registry+"/m", source+"/"+repository)+":"+tag)
	}

	t.Log("an archive from a registry that has lost a signature is refused, with no registry to ask")
	tagged := harness.Repository(t, source+"/tagged")
	signed, err := tagged.Resolve(t.Context(), "1.0.0")
	require.NoError(t, err)
	require.NoError(t, tagged.Tag(t.Context(), signed, strings.Replace(signed.Digest.String(), ":", "-", 1)+".sig"))
	stripped, _ := export(t, published, transfer.Options{})
	stop()
	_, err = open(t, stripped)
	assert.ErrorContains(t, err, "/tagged 1.0.0: "+signed.Digest.String()+" is not signed")
	_, err = open(t, file)
	assert.NoError(t, err)
}

// countingProxy stands before a registry, and counts the bytes that a client fetches, of an image with one layer of 5 MiB.
func countingProxy(t *testing.T, registry string) (address string, fetched *atomic.Int64) {
	fetched = &atomic.Int64{}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ModifyResponse = func(response *http.Response) error {
		// A client that seeks has first opened the blob, and drops that response unread.
		if response.StatusCode == http.StatusPartialContent {
			fetched.Add(response.ContentLength - 5<<20)
		} else if response.Request.Method == http.MethodGet {
			fetched.Add(response.ContentLength)
		}
		return nil
	}
	server := httptest.NewServer(proxy)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), fetched
}
