package templates_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/templates"
)

func TestEachSyntaxGivesTheSameObjects(t *testing.T) {
	const head, value = "\ufeffapiVersion: v1\r\nkind: ConfigMap\r\ndata:\r\n  a: ", "x\n---\nkind: Secret"
	want, err := templates.Objects("t", head+`"x\n---\nkind: Secret"`)
	require.NoError(t, err)
	require.Len(t, want, 1)
	assert.Equal(t, map[string]any{"a": value}, want[0].Object["data"])

	got, err := templates.Render(t.Context(), "t", head+"{{ .A }}", map[string]any{"A": value})
	require.NoError(t, err)
	assert.Equal(t, want, got)
	got, err = templates.Substitute("t", head+"${A}", map[string]string{"A": value})
	require.NoError(t, err)
	assert.Equal(t, want, got)

	_, err = templates.Render(t.Context(), "t", head+"{{ .A }}", map[string]any{})
	assert.ErrorContains(t, err, `t:4: .A: map has no entry for key "A"`)
	_, err = templates.Substitute("t", head+"${A}", nil)
	assert.ErrorContains(t, err, "t: A is not set")
}
