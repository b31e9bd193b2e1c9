package standin

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A stand-in that shared Slipway's release code would share its faults, and so could not reveal them.
func TestTheStandInDoesNotDependOnSlipwaysReleaseCode(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	dependencies := strings.Fields(string(out))
	require.Contains(t, dependencies, "helm.sh/helm/v4/pkg/action")
	assert.NotContains(t, dependencies, "slipway.dev/slipway/internal/helm/release")
	assert.NotContains(t, dependencies, "slipway.dev/slipway/internal/helm/flux")
}
