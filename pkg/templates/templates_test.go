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

func TestDocumentsDecodeStrictlyWithTheTemplatesLines(t *testing.T) {
	documents, err := templates.GoTemplate{
		Name: "t", Files: map[string]string{"t": "{{/* note */}}\nname: {{ include \"name\" . }}\nsize: 1", "_p": `{{ define "name" }}{{ . }}{{ end }}`},
		Data: "a: b", Untrusted: []any{"a: b"},
	}.Documents(t.Context())
	require.NoError(t, err)
	require.Len(t, documents, 1)
	value, err := documents[0].Fragment()
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"name": "a: b", "size": int64(1)}, value)
	assert.ErrorContains(t, documents[0].Decode(&struct {
		Name string `json:"name"`
	}{}), "t:3: size: unknown field")
}

func TestMissingNamesEachRequiredVariableOnce(t *testing.T) {
	_, variables, err := templates.ParseClusterctl("t", "${D} ${C} ${B:=x} ${A}")
	require.NoError(t, err)
	assert.Equal(t, []string{"A", "D"}, templates.Missing(append(variables, variables...), map[string]string{"C": ""}))
}
