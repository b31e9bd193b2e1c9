package real

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/test/harness"
)

func rollout(r record, version string) string {
	return fmt.Sprintf(`apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: to-%[2]s, namespace: default}
spec:
  selector: {matchLabels: {fleet: %[1]s}}
  to: {platform: {name: %[1]s, version: %[2]s}}
  stages: [{name: all, soak: 5s}]
`, r.name, version)
}

// killOperators sends SIGKILL to each replica of the operator, from a pod that sees the node's processes.
func killOperators(a admin) {
	a.t.Helper()
	// The operator's own subprocesses have the same name and environment.
	script := `kill -KILL $(for p in $(pidof slipway); do grep -q HOSTNAME=slipway-operator /proc/$p/environ && echo $p; done)`
	a.kubectl("run", "killer", "--image="+busybox, "--restart=Never", "--privileged", `--overrides={"spec": {"hostPID": true}}`,
		"--command", "--", "sh", "-c", script)
	a.await("default", "pod/killer", "{.status.phase}", "Succeeded")
}

func TestTheOperatorRunsAsAPod(t *testing.T) {
	require.Equal(t, "slipway:dev", sandbox(t, "image", "load", built(t, "slipway-image.tar")))
	for name, install := range map[string]func(admin){
		"helm": func(a admin) {
			a.must("", "helm", "install", "slipway", filepath.Join(harness.Root(t), "charts", "slipway"),
				"-n", "slipway-system", "--create-namespace", "--set", "replicas=2", "--wait")
			a.slipway("init")
		},
		"init": func(a admin) { a.slipway("init", "--operator", "--image", "slipway:dev") },
	} {
		t.Run(name, func(t *testing.T) {
			a, r := newAdmin(t, harness.Name("admin")), newRecord("operated")
			install(a)
			a.kubectl("rollout", "status", "-n", "slipway-system", "deployment/slipway-operator")
			a.publish(r.name, "1.0.0", storefront("greeting: One"), nil)
			a.publish(r.name, "1.1.0", storefront("greeting: Two"), nil)
			a.publish(r.name, "1.2.0", strings.Replace(storefront(`greeting: Three, command: "exit 1"`), "test:", "timeout: 45s\n    test:", 1), nil)

			a.must(r.String(), "kubectl", "apply", "-f", "-")
			ready := `{.status.conditions[?(@.type=="Ready")].status}`
			a.await("default", "workloadcluster/"+r.name, ready, "True")
			inside := a.inside(r)
			page := func() string {
				return inside.kubectl("get", "--raw", "/api/v1/namespaces/shop/services/storefront:http/proxy/")
			}
			assert.Contains(t, page(), "One")

			a.must(rollout(r, "1.1.0"), "kubectl", "apply", "-f", "-")
			a.await("default", "rollout/to-1.1.0", "{.status.phase}", "Succeeded")
			assert.Contains(t, inside.kubectl("logs", "-n", "shop", "storefront-test"), "Two")

			t.Log("a version whose process crashes is taken back, although the operator dies while Helm waits for it")
			a.must(rollout(r, "1.2.0"), "kubectl", "apply", "-f", "-")
			eventually(t, func(c *assert.CollectT) {
				pods, _ := inside.try("", "kubectl", "get", "-n", "shop", "pods")
				require.Regexp(c, "Error|CrashLoopBackOff", pods)
			})
			killOperators(a)
			require.Equal(t, "Progressing", a.kubectl("get", "rollout/to-1.2.0", "-o", "jsonpath={.status.phase}"))
			a.await("default", "rollout/to-1.2.0", "{.status.phase}", "RolledBack")
			a.await("default", "workloadcluster/"+r.name, ready, "True")
			assert.Equal(t, "Two", inside.kubectl("get", "-n", "shop", "deployment/storefront", "-o", "jsonpath={.spec.template.spec.containers[0].env[0].value}"))
			assert.Contains(t, page(), "Two")

			for _, pod := range a.pods("slipway-system") {
				assert.Equal(t, int32(1), pod.Status.ContainerStatuses[0].RestartCount, "restarts of %s", pod.Name)
				assert.NotContains(t, a.kubectl("logs", "-n", "slipway-system", pod.Name), "forbidden")
			}
			a.kubectl("patch", "workloadcluster", r.name, "--type=merge", "-p", `{"spec": {"deletionPolicy": "Delete"}}`)
			a.kubectl("delete", "workloadcluster", r.name, "--timeout", waitTimeout.String())
			assert.NotContains(t, sandbox(t, "status"), r.name)
		})
	}
}
