package rancher

import (
	"testing"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/assert"
)

func TestRemoveSucceedsWhenNoCreateEverReplied(t *testing.T) {
	a := &adapter{}
	assert.NoError(t, a.Remove(t.Context(), nil))
	assert.NoError(t, a.Remove(t.Context(), &types.ClusterInfo{Status: "Error"}))
}

func TestServeRefusesAnInvalidPort(t *testing.T) {
	for _, port := range []string{"0", "65536", "-1", "http"} {
		assert.ErrorContains(t, Serve(t.Context(), port), "is not a port")
	}
}
