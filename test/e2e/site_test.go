package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

const workloadTemplate = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: {{ .Release.Name }}}, spec: {selector: {matchLabels: {app: {{ .Release.Name }}}},
  template: {metadata: {labels: {app: {{ .Release.Name }}}}, spec: {containers: [{name: a, image: {{ quote .Values.image }}}]}}}}`

func TestAnImportedPlatformRunsWithItsSourcesGone(t *testing.T) {
	f, dir := newFleetWithNodes(t), t.TempDir()
	images, stopImages := harness.Distribution(t)
	index, registry := charttest.NewRepository(t, charttest.Options{}), charttest.NewRepository(t, charttest.Options{OCI: true})
	digest := harness.PushImage(t, images+"/app", "1", "one")
	harness.PushImage(t, images+"/flux/helm-controller", "v1.6.5", "helm")
	harness.PushImage(t, images+"/flux/source-controller", "v1.9.6", "source")
	index.Add(t, "indexed", "1.0.0", map[string]string{"templates/a.yaml": workloadTemplate})
	registry.Add(t, "stored", "1.0.0", map[string]string{"templates/a.yaml": workloadTemplate})
	folder := writeFiles(t, fixture.Files{
		"platform.yaml": fmt.Sprintf("{name: %s, version: 1.0.0, flux: {registry: %s/flux}, sources: [{name: index, url: %q}, {name: registry, url: %q, plainHTTP: true}]}",
			f.platform.Name, images, index.Source.URL, registry.Source.URL),
		"bundles/full.yaml": strings.ReplaceAll(`
releases:
  - {name: indexed, chart: indexed, source: index, version: 1.x, namespace: shop, bootstrap: true, values: {image: "APP:1"}}
  - {name: stored, chart: stored, source: registry, version: 1.x, namespace: shop, values: {image: "APP:1@`+digest+`"}}
objects:
  - name: plain
    namespace: shop
    manifests: [{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: a, image: "APP:1"}]}}]`, "APP", images+"/app"),
	})
	f.slipway("platform", "publish", folder)
	version, archive, mirror := f.platform.Name+"@1.0.0", filepath.Join(dir, "platform.tar"), harness.Registry(t)+"/"+f.namespace
	assert.Equal(t, strings.Repeat(images+"/app:1@"+digest+"\n", 2), f.slipway("platform", "images", version, "--no-flux").stdout)
	assert.Contains(t, f.slipway("platform", "export", version, archive).stdout, "2 charts and 4 images")

	stopImages()
	index.Server.Close()
	registry.Server.Close()
	deleteAndWait(t, f.admin, object.NewRef(gvr.Platform, "", f.platform.Ref("1.0.0").ObjectName()))
	assert.Contains(t, f.slipway("platform", "import", archive, "--registry", "oci://"+mirror).stdout, "is published")
	f.slipway("platform", "import", archive, "--registry", "oci://"+mirror)

	record := func(delivery string) string {
		return strings.Replace(f.memberYAML(0, "", ""), "Direct", delivery, 1) +
			fmt.Sprintf("  site: {mirror: %q, plainHTTP: true, proxy: 'http://proxy.invalid:3128', noProxy: [10.0.0.0/8]}\n", mirror)
	}
	out := f.try(record("Direct"), "apply", "-f", "-")
	assert.Regexp(t, `(?s)spec.site.mirror: namespace \S+ may not reach.*spec.site.proxy`, out.stderr)
	f.allowAddresses("http://"+mirror, "http://proxy.invalid:3128")
	mirrored := site.Repository(mirror, images)
	container := func(namespace, name string) corev1.Container {
		var deployment appsv1.Deployment
		require.NoError(t, f.clients[0].GetInto(t.Context(), object.NewRef(gvr.Deployment, namespace, name), &deployment))
		if namespace == "shop" {
			assert.EqualValues(t, 1, deployment.Generation, "%s must never have had another image", name)
		}
		return deployment.Spec.Template.Spec.Containers[0]
	}
	for _, delivery := range []string{"Direct", "Flux", "Direct"} {
		f.apply(record(delivery))
		assert.Equal(t, mirrored+"/app:1", container("shop", "indexed").Image, delivery)
		assert.Equal(t, mirrored+"/app:1@"+digest, container("shop", "stored").Image, delivery)
		await(t, f.clients[0], object.NewRef(gvr.Pod, "shop", "plain"), fmt.Sprintf("self.spec.containers[0].image == '%s/app:1'", mirrored))
		out := f.try(record(delivery), "plan", "-f", "-", "--exit-code")
		assert.Zero(t, out.code, "%s: %s%s", delivery, out.stdout, out.stderr)
		if delivery == "Flux" {
			controller := container("flux-system", "source-controller")
			assert.Equal(t, mirrored+"/flux/source-controller:v1.9.6", controller.Image)
			assert.Contains(t, controller.Env, corev1.EnvVar{Name: "HTTPS_PROXY", Value: "http://proxy.invalid:3128"})
		}
	}
}

func TestAChannelsSiteIsRolledOutAndIsNotFollowed(t *testing.T) {
	f := newFleet(t, 4)
	f.publishVersion("1.0.0", `objects: [{name: app, namespace: default, manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: app-1.0.0},
  data: {greeting: "{{ .Cluster.Site.Mirror }}{{ keys .Values | join "," }}"}}]}]`)
	f.allowAddresses("https://old.invalid", "https://new.invalid")
	main := func(mirror string) string {
		return f.channelYAML("main", "platform: {name: %s, version: 1.0.0, values: {a: b}}, site: {mirror: %s}, strategy: {stages: [{name: canary, upTo: 1}, {name: rest, approval: true}]}",
			f.platform.Name, mirror)
	}
	f.startOperator()
	f.push(main("old.invalid"))
	f.push(f.channelYAML("later", "follows: {channel: main, after: 0s}"))
	for i, channel := range []string{"main", "main", "later"} {
		f.push(f.followerYAML(i, channel, "", ""))
		f.awaitRunning(i, "1.0.0")
	}
	assert.Equal(t, "old.invalid/a old.invalid/a a", f.greetingsAt("1.0.0", 0, 1, 2))

	t.Log("a running cluster that pins its platform gets the site, and no values")
	f.push(f.memberYAML(3, "", ""))
	f.awaitRunning(3, "1.0.0")
	f.push(f.followerYAML(3, "main", "", fmt.Sprintf("platform: {name: %s, version: 1.0.0}", f.platform.Name)))
	await(t, f.clients[3], appRef("1.0.0"), "self.data.greeting == 'old.invalid/'")
	f.slipway("rollout", "approve", f.awaitChannel("main", "it.phase == 'AwaitingApproval'").Status.Rollout)
	f.awaitCurrent("main", "1.0.0", 3)

	assert.Contains(t, f.try(main("new.invalid"), "plan", "-f", "-").stdout, "values for a, site new.invalid")
	f.push(main("new.invalid"))
	waiting := f.awaitChannel("main", "it.phase == 'AwaitingApproval'")
	assert.Equal(t, "new.invalid/a old.invalid/a a", f.greetingsAt("1.0.0", 0, 1, 2))
	f.slipway("rollout", "approve", waiting.Status.Rollout)
	f.awaitChannel("main", "it.phase == 'Succeeded'")
	assert.Equal(t, "new.invalid/a new.invalid/a a new.invalid/", f.greetingsAt("1.0.0", 0, 1, 2, 3))
}
