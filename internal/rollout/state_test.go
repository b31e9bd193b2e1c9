package rollout

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The fixture is a state as released versions store it. If this fails, keep reading the old form, or raise the
// inventory's format; do not edit the fixture.
func TestAStoredStateIsReadAndWrittenBackWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/state.json")
	require.NoError(t, err)
	var state State
	require.NoError(t, json.Unmarshal(stored, &state))
	require.NoError(t, state.validate())
	written, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, string(stored), string(written))

	state.Clusters[1].Stage = 2
	require.ErrorContains(t, state.validate(), "is damaged")
}

func TestStoredNamesAreValidAndDistinct(t *testing.T) {
	long := strings.Repeat("a", 62)
	names := map[string]bool{}
	for _, key := range []Key{{Namespace: "a-b", Name: "c"}, {Namespace: "a", Name: "b-c"}, {Namespace: long + "x", Name: long + "x"}, {Namespace: long + "x", Name: long + "y"}} {
		require.Empty(t, validation.IsDNS1123Subdomain(storedName(key)), fmt.Sprint(key))
		names[storedName(key)] = true
	}
	require.Len(t, names, 4)
}
