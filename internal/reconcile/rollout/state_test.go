package rollout

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/kube/statestore"
)

// The fixture is a state as released versions store it. If this fails, keep reading the old form, or raise the
// inventory's format; do not edit the fixture.
func TestAStoredStateIsReadAndWrittenBackWhole(t *testing.T) {
	for _, file := range []string{"testdata/format-1.yaml", "testdata/format-1-written.yaml", "testdata/format-1-rolled-back.yaml"} {
		requireOpensWhole(t, file)
	}
}

func requireOpensWhole(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var stored corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict(text, &stored))
	state, err := statestore.Decode[header](&stored)
	require.NoError(t, err)
	require.Equal(t, stored.Name, storedName(Key{Namespace: state.Namespace, Name: state.Name}))
	require.NoError(t, state.validate())
	written, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, stored.Data["state.json"], string(written))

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
