package real

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChecksAskAServiceAndRunATest(t *testing.T) {
	a, r := mainAdmin(t), newRecord("gates")
	a.publish(r.name, "1.0.0", storefront("greeting: {{ .Values.greeting }}")+`
tests:
  - name: smoke
    namespace: shop
    spec:
      template:
        spec:
          imagePullSecrets: [{name: sandbox-registry}]
          containers:
            - name: smoke
              image: registry.sandbox.invalid/busybox:1
              command: [sh, -c, 'for try in $(seq 30); do timeout 5 wget -qO /tmp/page http://storefront && break; sleep 1; done; cat /tmp/page; ! grep -q Rude /tmp/page']
`, map[string]string{"platform.yaml": "values: {greeting: Ahoy}\n"})
	a.apply(r)
	a.deleteAtEnd(r)
	rollOut := func(name, greeting string) (string, error) {
		return a.try(fmt.Sprintf(`
apiVersion: slipway.dev/v1alpha1
kind: Rollout
metadata: {name: %[1]s-%[2]s, namespace: default}
spec:
  selector: {matchLabels: {fleet: %[1]s}}
  to: {values: {greeting: %[3]s}}
  stages: [{name: all}]
  timeout: 90s
  checks:
    - {name: greets, http: {service: {namespace: shop, name: storefront}}, expression: "self.body.startsWith('%[3]s') && !self.body.contains('Wrong')"}
    - {name: smoke, job: {name: smoke}}
`, r.name, name, greeting), "slipway", "rollout", "start", "-f", "-")
	}

	_, err := rollOut("good", "Hello")
	require.NoError(t, err)
	inside := a.inside(r)
	require.Contains(t, inside.kubectl("logs", "-n", "shop", "job/test-smoke"), "Hello, on ")

	_, err = rollOut("rude", "Rude")
	require.ErrorContains(t, err, "kubectl logs -n shop job/test-smoke")
	require.Contains(t, inside.kubectl("logs", "-n", "shop", "job/test-smoke"), "Rude, on ")

	_, err = rollOut("wrong", "Wrong")
	require.ErrorContains(t, err, `the answer was 200 "Wrong, on `)
	require.Contains(t, inside.kubectl("get", "-n", "shop", "deployment", "storefront", "-o", "yaml"), "value: Hello")
}
