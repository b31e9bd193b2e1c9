package real

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheProviderSaysWhyAMachineDoesNotBoot(t *testing.T) {
	a := mainAdmin(t)
	for want, edit := range map[string][]string{
		"use the template local-real":    {"local-real", "local"},
		"is not a release of Kubernetes": {"v1.34.3", "v1.34.3-rc.1"},
	} {
		r := newRecord("unbootable")
		spec, _, _ := strings.Cut(r.String(), "  platform:")
		a.must(strings.Replace(spec, edit[0], edit[1], 1), "slipway", "apply", "-f", "-", "--no-wait")
		a.deleteAtEnd(r)
		eventually(t, func(c *assert.CollectT) {
			messages, _ := a.try("", "kubectl", "get", "localclusters,localmachines", "-o", "jsonpath={..message}")
			require.Contains(c, messages, want)
		})
	}
}

func TestAnEndpointIsStoppedHungAndStarted(t *testing.T) {
	const name = "standalone"
	c := connect(t, sandbox(t, "cluster", "create", name, "--needs-network"))
	t.Cleanup(func() { sandbox(t, "cluster", "delete", name) })
	assert.Contains(t, readyCondition(c.nodes()[0]).Message, "NetworkPluginNotReady")
	for _, step := range []struct{ action, want string }{{"stop", "refused"}, {"hang", "Client.Timeout exceeded|deadline exceeded"}, {"start", "^ok$"}} {
		sandbox(t, "cluster", step.action, name)
		out, err := c.try("", "kubectl", "get", "--raw", "/readyz", "--request-timeout=3s")
		if err != nil {
			out = err.Error()
		}
		assert.Regexp(t, step.want, out, step.action)
	}
}
