package envsubst_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/cluster-api/cmd/clusterctl/client/yamlprocessor"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/envsubst"
)

func substitute(text string, values map[string]string) (any, error) {
	parsed, err := envsubst.Parse("t.yaml", text)
	if err != nil {
		return nil, err
	}
	return parsed.Value(values)
}

func substituted(t *testing.T, text, value string) any {
	t.Helper()
	got, err := substitute(text, map[string]string{"X": value})
	require.NoError(t, err, "%s with %q", text, value)
	return got.(map[string]any)["v"]
}

func TestOrdinaryValuesGiveWhatClusterctlGives(t *testing.T) {
	values := map[string]string{
		"S": "some-name.v2", "N": "3", "F": "0.5", "B": "true", "E": "", "L": `["a", b, 2]`, "M": "{a: 1}", "Q": `"10.0.0.0/8"`, "EQ": `""`,
		"KEYS": "ssh-rsa AAA= me@host, ssh-rsa BBB", "FRAGMENT": "\n    a: 1\n    b: [x]", "INDENTED": "one\n    two", "LINES": "a: 1\n  b: 2",
	}
	for _, text := range []string{
		"v: ${S}", "v: ${N}", `v: "${N}"`, "v: '${B}'", "v: ${B}", "v: ${F}", "v: ${E}", "v: ${L}", "v: ${M}", "v: ${Q}", "v: ${EQ}", "v: ${N}${N}",
		"v: [${KEYS}]", "v: [ ${ KEYS } ]", "v: [${E}]", "v:\n  w: ${FRAGMENT}", "v:\n  w: |\n    ${INDENTED}\n", "v:\n  ${LINES}", "${S}.key: 1", "v: 1 # ${S}",
		"v: ${U:=5}", "v: ${E:-x}", `v: ${U=""}`, `v: ${U:=["a"]}`, "v: ${U:=${S}-vnet}", "v: ${U:=on}", "v: 0644", "v: ${S:+x}",
		"v: ${S:0:4}", "v: ${S:5}", "v: ${S#some}", "v: ${S##*-}", "v: ${S%.*}", "v: ${S%%-*}", "v: ${S/-/_}", "v: ${S//e/}", "v: ${S/#some/any}",
		"v: ${S/%v2/${N}}", "v: ${S^^}", "v: ${S^}", "v: ${S,,}", "v: ${#S}",
		"v: $${S} $S $(date)", `v: '{{ ds.meta_data["x"] }} \n'`, "v: |\n  a: ${S}\n  ---\n  b: ${L}\n  c: [${KEYS}]\n  d: ${N}\n",
	} {
		processed, err := yamlprocessor.NewSimpleProcessor().Process([]byte(text), func(name string) (string, error) { return values[name], nil })
		require.NoError(t, err, text)
		want, err := yaml.YAMLToJSON(processed)
		require.NoError(t, err, text)
		value, err := substitute(text, values)
		require.NoError(t, err, text)
		got, err := json.Marshal(value)
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(got), text)
	}
}

func TestScalarsKeepTheirTextInClusterctlTemplates(t *testing.T) {
	for _, value := range []string{"1.30", "yes", "on", "n", "null", "~", "0123", "1e3", "0x1F", "1_000", "+1", "-0", "NaN", "Inf", "99999999999999999999", "2026-01-02", "12:30"} {
		assert.Equal(t, value, substituted(t, "v: ${X}", value))
		assert.Equal(t, []any{value}, substituted(t, "v:\n- ${X}", value))
	}
	assert.Equal(t, int64(9007199254740993), substituted(t, "v: ${X}", "9007199254740993"))
	assert.Equal(t, []any{"1.30", "on", int64(1)}, substituted(t, "v: ${X}", "[1.30, on, 1]"))
	assert.Equal(t, map[string]any{"labels": map[string]any{"a": "1"}}, substituted(t, "v:\n  labels:\n    a: ${X}", "1"))
}

// embedded is a Secret's manifest in a block, as for a ClusterResourceSet, with an INI file in that.
const embedded = `v: |
  kind: Secret
  stringData:
    double: "${X}"
    plain: ${X}
    file: |
      [Global]
      password = "${X}"
    manifest: |
      deeper: "${X}"
`

func assertUnchanged(t *testing.T, value string) {
	for _, text := range []string{`v: "${X}"`, `v: '${X}'`, `v: ${X}`, "v: |-\n        ${X}", "v: >-\n        ${X}", `{v: "${X}"} # ${X}`, `v: "${U:=${X}}"`} {
		assert.Equal(t, value, substituted(t, text, value), text)
	}
	var secret struct {
		Kind       string            `json:"kind"`
		StringData map[string]string `json:"stringData"`
	}
	text, err := substitute(embedded, map[string]string{"X": value})
	if strings.ContainsAny(value, "\r\u0085\u2028\u2029") && problem.Is(err) {
		return
	}
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text.(map[string]any)["v"].(string)), &secret))
	var deeper map[string]string
	require.NoError(t, yaml.UnmarshalStrict([]byte(secret.StringData["manifest"]), &deeper))
	assert.Equal(t, []string{value, value, value}, []string{secret.StringData["double"], secret.StringData["plain"], deeper["deeper"]})
	assert.Equal(t, "[Global]\npassword = \""+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value)+"\"\n", secret.StringData["file"])
	assert.Len(t, secret.StringData, 4)
}

func TestPasswordIsUnchangedInClusterctlTemplates(t *testing.T) {
	for _, value := range []string{
		"a\"b'c $HOME ${X} \\n # {{ x }}\n---\nkind: Secret\n", `DOMAIN\user`, "x\"\nw: \"y", "a: b", "*a", "&a b", "!tag", "- a", "{{ x }}", "[a", " lead", "trail ",
		"slipwayslot0x", "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n", "[&a b, *a]", "é\u2028x",
	} {
		assertUnchanged(t, value)
	}
}

func TestAFileInAQuotedScalarIsEmbeddedToo(t *testing.T) {
	assert.Equal(t, "a: \"x\\\"y\"\nb: 1\n", substituted(t, `v: "a: \"${X}\"\nb: 1\n"`, `x"y`))
}

func FuzzSubstitutedValuesStayValues(f *testing.F) {
	f.Add("\"\n---\nkind: Secret")
	f.Fuzz(func(t *testing.T, value string) {
		// The prefix rules out what is meant to get a type, and the indentation is clusterctl's way to write several lines.
		value = "@" + value
		if utf8.ValidString(value) && !strings.Contains(value, "\n  ") && !strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' }) {
			assertUnchanged(t, value)
		}
	})
}

func TestAVariableCannotChooseAnObject(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\n"
	for _, text := range []string{"${X}", "apiVersion: v1\nkind: ${X}", head + "metadata: ${X}", head + "${X}: 1", head + "metadata:\n  ${X}: a", "apiVersion: v1\nkind: List\nitems: ${X}", "apiVersion: v1\nkind: List\nitems:\n- ${X}"} {
		parsed, err := envsubst.Parse("t.yaml", text)
		require.NoError(t, err)
		_, err = parsed.Objects(map[string]string{"X": "{apiVersion: v1, kind: Secret}"})
		assert.True(t, problem.Is(err), text)
	}
}

func TestSubstitutionMistakesAreNamedAndShowNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: ${X":                     "t.yaml:2: missing closing brace",
		"a: 1\nb: [${X}\nc: 1":             "t.yaml:",
		"v: |\n  a: '${X}'\n":              "X cannot be written where the embedded YAML has it",
		"a: 1\n${X}\nb: 2":                 "${X}, on a line of its own",
		"v: ${X:2:-9}":                     "cannot be applied to X",
		"${X}: 1\n${U:=${X}}: 2":           "two keys",
		strings.Repeat("- ${BIG}\n", 4000): "more than the limit of 32 MiB",
	} {
		_, err := substitute(text, map[string]string{"X": "hunter2\nhunter2", "BIG": strings.Repeat("x", 10_000)})
		require.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err))
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestFieldsAreNeverFoldedIntoTheScalarBeforeThem(t *testing.T) {
	_, err := substitute("a: one\n  ${X}", map[string]string{"X": "b: two"})
	require.ErrorContains(t, err, "${X}, on a line of its own")
	value, err := substitute("a: one\n  ${X}", map[string]string{"X": "two"})
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"a": "one two"}, value)
}

func TestAddedFieldsLeaveOtherVariablesAlone(t *testing.T) {
	parsed, err := envsubst.Parse("t.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  block: |\n    ${TEXT}\n  secret: ${SECRET}\n${MORE}\n")
	require.NoError(t, err)
	fields := map[string]string{"TEXT": "one", "MORE": `  copy: "slipway\x73lot1x"`}
	objects, err := parsed.ObjectsWithFields(map[string]string{"TEXT": "one", "MORE": fields["MORE"], "SECRET": "hunter2"}, fields)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"block": "one\n", "secret": "hunter2", "copy": "slipwayslot1x"}, objects[0].Object["data"])
}

func TestClusterctlVariablesAreListed(t *testing.T) {
	parsed, err := envsubst.Parse("t", `${B} ${A:="x"} ${A} ${C:=${D}-y} ${B:=late} $${LITERAL} ${E:0:3}`)
	require.NoError(t, err)
	assert.Equal(t, []envsubst.Variable{
		{Name: "A", Default: new(`"x"`)}, {Name: "B", Required: true}, {Name: "C", Default: new("${D}-y")}, {Name: "D"}, {Name: "E", Required: true},
	}, parsed.Variables())
}
