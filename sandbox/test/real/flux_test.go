package real

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFluxRunsAsPods(t *testing.T) {
	for name, tag := range map[string]string{"helm-controller": "v1.6.5", "source-controller": "v1.9.6"} {
		program, err := exec.LookPath(name)
		if err != nil {
			t.Skip(name, "is not on PATH; docs/reference/sandbox.md says how to build it")
		}
		loadProgram(t, "registry.sandbox.invalid/fluxcd/"+name+":"+tag, program)
	}
	a, r := mainAdmin(t), newRecord("flux")
	r.delivery = "Flux"
	files := map[string]string{
		"platform.yaml": "flux: {registry: registry.sandbox.invalid/fluxcd, imagePullSecrets: [sandbox-registry], " +
			"helmControllerVersion: v1.6.5, sourceControllerVersion: v1.9.6}\n",
	}
	a.publish(r.name, "1.0.0", storefront("greeting: One"), files)
	a.publish(r.name, "1.1.0", storefront("greeting: Two"), files)
	a.publish(r.name, "1.2.0", storefront("greeting: Two")+fmt.Sprintf(
		`  - {name: tested, chart: objects, namespace: shop, test: {enable: true}, values: {objects: [{apiVersion: v1, kind: Pod,`+
			` metadata: {name: test, annotations: {helm.sh/hook: test}},`+
			` spec: {restartPolicy: Never, containers: [{name: main, image: %q, command: [sh, -c, "echo gave $0; exit 1", up]}]}}]}}`, busybox), files)
	a.deleteAtEnd(r)

	a.apply(r)
	inside := a.inside(r)
	r.platform = "1.1.0"
	a.apply(r)
	a.requireNoChange(r)
	assert.Contains(t, inside.kubectl("logs", "-n", "shop", "storefront-test"), "Two")
	assert.Contains(t, inside.kubectl("get", "-n", "shop", "deployment/storefront", "-o", "jsonpath={.metadata.managedFields[*].manager}"), "helm-controller")

	t.Log("Flux repairs drift with no run of Slipway's")
	inside.kubectl("delete", "-n", "shop", "poddisruptionbudget/storefront")
	inside.kubectl("annotate", "-n", "shop", "helmrelease/storefront", "reconcile.fluxcd.io/requestedAt=now", "--overwrite")
	inside.await("shop", "poddisruptionbudget/storefront", "{.spec.maxUnavailable}", "1")

	r.platform = "1.2.0"
	_, err := a.try(r.String(), "slipway", "apply", "-f", "-")
	assert.ErrorContains(t, err, "gave up")

	controllers := inside.pods("flux-system")
	assert.Len(t, controllers, 2)
	for _, pod := range controllers {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount, pod.Name)
		for line := range strings.Lines(inside.kubectl("logs", "-n", "flux-system", pod.Name)) {
			assert.NotRegexp(t, "forbidden|permission denied|read-only file system", line)
		}
	}
}
