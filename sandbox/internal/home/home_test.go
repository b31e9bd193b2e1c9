package home

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFolderThatKubeconfigCannotNameIsRefused(t *testing.T) {
	t.Setenv("SLIPWAY_SANDBOX_DIR", "/tmp/my sandbox, real")
	dir, err := Find()
	require.NoError(t, err)
	require.Equal(t, "/tmp/my sandbox, real/kubeconfig", dir.Kubeconfig())

	t.Setenv("SLIPWAY_SANDBOX_DIR", "/tmp/real:1")
	_, err = Find()
	require.ErrorContains(t, err, "':' separates its paths; set SLIPWAY_SANDBOX_DIR")
}
