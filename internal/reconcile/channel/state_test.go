package channel

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func TestAStoredStateOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/format-1.json")
	require.NoError(t, err)
	var state State
	require.NoError(t, json.Unmarshal(stored, &state))
	written, err := json.Marshal(state)
	require.NoError(t, err)
	assert.JSONEq(t, string(stored), string(written))
	assert.Equal(t, state.Current.Name, v1.NewRevision(state.Current.Versions, nil).Name, "another digest would start a rollout in every channel")
}
