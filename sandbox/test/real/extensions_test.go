package real

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/sandbox/internal/pki"
)

// extensions is a bundle whose webhooks and aggregated API answer only some time after their Deployments are ready, and
// whose other steps need them at once. Each new version restarts both, and changes every object.
const extensions = `
  {{- $n := (semver .Platform.Version).Minor | add1 }}
  {{- $broken := eq .Platform.Version "1.1.1" }}
  - name: webhook
    chart: webhook
    namespace: extensions
    dependsOn: [network]
    values: {revision: {{ $n }}, delay: {{ if $broken }}9999{{ else }}40{{ end }}, ca: {{ quote .Values.ca }}, cert: {{ quote .Values.cert }}, key: {{ quote .Values.key }}}
  - name: wardle
    chart: wardle
    namespace: extensions
    privileged: true
    dependsOn: [network]
    values: {revision: {{ $n }}, delay: {{ if $broken }}9999{{ else }}10{{ end }}}
  - name: needs-admission
    chart: objects
    namespace: shop
    dependsOn: [webhook]
    values: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: of-release, labels: {admit: please}}, data: {version: "{{ $n }}"}}]}
  - name: needs-conversion
    chart: objects
    namespace: shop
    dependsOn: [webhook]
    values: {objects: [{apiVersion: example.com/v2, kind: Widget, metadata: {name: of-release}, spec: {count: {{ $n }}}}]}
  - name: needs-api
    chart: objects
    namespace: shop
    dependsOn: [wardle]
    values:
      needs: wardle.example.com/v1alpha1/Flunder
      objects: [{apiVersion: wardle.example.com/v1alpha1, kind: Flunder, metadata: {name: of-release, labels: {version: "{{ $n }}"}}}]
objects:
  - name: admitted
    namespace: shop
    dependsOn: [webhook]
    manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: of-step, labels: {admit: please}}, data: {version: "{{ $n }}"}}]
  - name: converted
    namespace: shop
    dependsOn: [webhook]
    manifests: [{apiVersion: example.com/v2, kind: Widget, metadata: {name: of-step}, spec: {count: {{ $n }}}}]
  - name: aggregated
    namespace: shop
    dependsOn: [wardle]
    manifests: [{apiVersion: wardle.example.com/v1alpha1, kind: Flunder, metadata: {name: of-step, labels: {version: "{{ $n }}"}}}]
waits:
  - name: flunder
    namespace: shop
    dependsOn: [wardle]
    object: {apiVersion: wardle.example.com/v1alpha1, kind: Flunder, name: of-step}
    ready: self.metadata.labels.version == '{{ $n }}'
jobs:
  - name: seed
    namespace: shop
    dependsOn: [webhook]
    spec:
      template:
        metadata: {labels: {admit: please}}
        spec: {containers: [{name: seed, image: "` + busybox + `", command: [echo, "seeded {{ $n }}"]}]}
`

func migration(version, command string) string {
	return fmt.Sprintf(`version: %s
down: []
up:
  - job:
      name: migrate
      namespace: shop
      spec: {backoffLimit: 0, template: {spec: {containers: [{name: migrate, image: %q, command: [sh, -c, %q]}]}}}
`, version, busybox, command)
}

func TestStepsWaitForWebhooksAndAggregatedAPIs(t *testing.T) {
	a, r := mainAdmin(t), newRecord("extensions")
	loadProgram(t, "example.com/webhook:1", built(t, "real/webhook"))
	loadProgram(t, "example.com/sample-apiserver:1", built(t, "real/sample-apiserver"))
	ca, err := pki.NewCA("webhook")
	require.NoError(t, err)
	serving, err := ca.Server("webhook.extensions.svc")
	require.NoError(t, err)
	files := map[string]string{"platform.yaml": fmt.Sprintf("values: {ca: %q, cert: %q, key: %q}\n", ca.Cert, serving.Cert, serving.Key)}
	a.publish(r.name, "1.0.0", extensions, files)
	files["migrations/0001-rows.yaml"] = migration("1.1.0", "echo moved 3 rows")
	a.publish(r.name, "1.1.0", extensions, files)
	a.publish(r.name, "1.1.1", extensions, files)
	a.publish(r.name, "1.2.0", extensions, files)
	a.publish(r.name, "1.3.0", "\n", files)
	a.deleteAtEnd(r)

	for i, version := range []string{"1.0.0", "1.1.0", "1.2.0"} {
		if version == "1.2.0" {
			t.Log("servers that never answer do not stop the plan or the run that repairs them")
			r.platform = "1.1.1"
			a.apply(r, "--only", "webhook,wardle")
			r.platform = version
			assert.Contains(t, a.must(r.String(), "slipway", "plan", "-f", "-"), "unchecked")
		}
		t.Log("one apply brings the cluster to", version)
		r.platform = version
		a.apply(r)
		inside, n := a.inside(r), fmt.Sprint(i+1)
		for _, name := range []string{"of-release", "of-step"} {
			get := func(kind, path string) string {
				return inside.kubectl("get", "-n", "shop", kind, name, "-o", "jsonpath="+path)
			}
			assert.Equal(t, "yes "+n, get("configmap", "{.metadata.labels.admitted} {.data.version}"))
			assert.Equal(t, n, get("widgets.v1.example.com", "{.spec.size}"))
			assert.Equal(t, n, get("flunder", "{.metadata.labels.version}"))
		}
		assert.Equal(t, "true", inside.kubectl("get", "-n", "shop", "configmap/needs-api-capabilities", "-o", "jsonpath={.data.served}"))
		assert.Equal(t, "seeded "+n, inside.kubectl("logs", "-n", "shop", "job/seed"))
		a.requireNoChange(r)
	}
	inside := a.inside(r)
	assert.Equal(t, "moved 3 rows", inside.kubectl("logs", "-n", "shop", "job/migrate"))

	t.Log("a version without them removes the objects while their servers still answer")
	r.platform = "1.3.0"
	a.apply(r)
	assert.Empty(t, inside.kubectl("get", "-n", "extensions", "deployments", "-o", "name"))
	assert.NotContains(t, inside.kubectl("get", "apiservices", "-o", "name"), "wardle")
}

func TestAFailedPodShowsItsLastLines(t *testing.T) {
	a, r := mainAdmin(t), newRecord("failures")
	a.publish(r.name, "1.0.0", "\n", nil)
	a.deleteAtEnd(r)
	a.apply(r)

	// The shell joins the last line's words, so that the manifest does not hold that line.
	fails := func(who string) string { return "seq 1000; printf '%s gave up\\n' " + who + "; exit 3" }
	pod := func(who string) string {
		return fmt.Sprintf(`{restartPolicy: Never, containers: [{name: main, image: %q, command: [sh, -c, %q]}]}`, busybox, fails(who))
	}
	release := func(name, object string) string {
		return fmt.Sprintf("\n  - {name: %s, chart: objects, namespace: shop, test: {enable: true}, values: {objects: [%s]}}", name, object)
	}
	a.publish(r.name, "1.1.0", "\n", map[string]string{"migrations/0001-rows.yaml": migration("1.1.0", fails("migration"))})
	a.publish(r.name, "1.0.1",
		release("tested", `{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}, spec: `+pod("test")+`}`)+
			release("hooked", `{apiVersion: batch/v1, kind: Job, spec: {backoffLimit: 0, template: {spec: `+pod("hook")+`}},`+
				` metadata: {name: hook, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}}}`)+
			strings.Replace(storefront(fmt.Sprintf("command: %q", fails("server"))), "test: {enable: true}", "timeout: 30s", 1)+
			"jobs:\n  - {name: seed, namespace: shop, spec: {backoffLimit: 1, template: {spec: "+pod("job")+"}}}\n", nil)

	for _, attempt := range []struct {
		version string
		failed  []string
	}{{"1.0.1", []string{"test", "hook", "server", "job"}}, {"1.1.0", []string{"migration"}}} {
		r.platform = attempt.version
		_, err := a.try(r.String(), "slipway", "apply", "-f", "-")
		for _, who := range attempt.failed {
			assert.ErrorContains(t, err, who+" gave up")
		}
		assert.ErrorContains(t, err, " 1000\n")
		assert.NotContains(t, err.Error(), " 900\n")
		status, err := a.try("", "sh", "-c", "slipway status --live "+r.name+" 2>&1")
		require.NoError(t, err)
		assert.Contains(t, status, attempt.failed[0]+" gave up")
		assert.NotContains(t, a.kubectl("get", "workloadclusters,events,configmaps", "-A", "-o", "yaml"), "gave up", "a pod's output may hold a secret")
	}
}
