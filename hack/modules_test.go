package hack_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
)

// A package at two versions is compiled twice, with all that imports it.
func TestTheModulesShareTheirVersions(t *testing.T) {
	chosen := map[string]string{}
	for _, name := range []string{"go.mod", "examples/go/go.mod", "sandbox/go.mod"} {
		text, err := os.ReadFile("../" + name)
		require.NoError(t, err)
		module, err := modfile.Parse(name, text, nil)
		require.NoError(t, err)
		for _, required := range module.Require {
			if first, ok := chosen[required.Mod.Path]; ok && required.Mod.Path != "slipway.dev/slipway" {
				assert.Equal(t, first, required.Mod.Version, "%s in %s", required.Mod.Path, name)
			}
			chosen[required.Mod.Path] = required.Mod.Version
		}
	}
}
