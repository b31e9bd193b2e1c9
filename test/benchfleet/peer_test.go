package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePeersRolloutChangesOneOfTheBundlesReleases(t *testing.T) {
	t.Chdir("../..")
	installed, err := peerReleases(firstVersion, nil)
	require.NoError(t, err)
	changed, err := peerReleases("1.1.0", installed)
	require.NoError(t, err)
	revisions := map[string]int{}
	for _, r := range changed {
		revisions[r.Namespace+"/"+r.Name] = r.revision
	}
	assert.Equal(t, map[string]int{
		"peer-platform/base": 1, "peer-platform/monitor": 1, "peer-shop/database": 1, "peer-shop/api": 1, "peer-shop/storefront": 2,
	}, revisions)
}

func TestAFolderWithoutThePeersCRDsIsRefused(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SVELTOS_CRDS", dir)
	_, err := readPeerCRDs(peerProgram)
	assert.ErrorContains(t, err, "set SVELTOS_CRDS")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "other.yaml"), []byte("{apiVersion: v1, kind: Secret}"), 0o600))
	_, err = readPeerCRDs(peerProgram)
	assert.ErrorContains(t, err, "other.yaml is not a CRD")
}
