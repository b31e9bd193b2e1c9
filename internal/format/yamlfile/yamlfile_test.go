package yamlfile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/yamlfile"
)

type pool struct {
	Name     string `json:"name"`
	Replicas int32  `json:"replicas"`
}

type sample struct {
	metav1.TypeMeta `json:",inline"`
	NodePools       []pool                      `json:"nodePools"`
	Variables       map[string]string           `json:"variables"`
	Values          map[string]any              `json:"values"`
	Timeout         *metav1.Duration            `json:"timeout"`
	Objects         []unstructured.Unstructured `json:"objects"`
	Suspend         bool                        `json:"suspend"`
}

const clean = "kind: Sample\nnodePools:\n  - name: a/é😀\n    replicas: 2\n  - name: b\n    replicas: 2\n"

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) string {
	text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	return text
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := sample{TypeMeta: metav1.TypeMeta{Kind: "Sample"}, NodePools: []pool{{"a/é😀", 2}, {"b", 2}}}
	for name, text := range map[string]string{
		"clean":           clean,
		"byte order mark": "\ufeff" + clean,
		"joined marks":    "\ufeff# one\n\ufeff" + clean,
		"points":          strings.ReplaceAll(clean, "2", "2.0"),
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE":        utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":        utf16(unicode.BigEndian, unicode.UseBOM),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n...\n",
		"merge key":       "kind: Sample\nnodePools:\n- &a {name: a/é😀, replicas: 2}\n- {name: b, <<: *a}\n",
		"JSON with tabs":  "{\n\t\"kind\":\"Sample\",\n\t\"nodePools\":[{\"name\":\"a\\/\\u00e9\\ud83d\\ude00\",\"replicas\":2},{\"name\":\"b\",\"replicas\":2}]\n}",
		"List":            "kind: List\nitems:\n- " + strings.ReplaceAll(clean, "\n", "\n  "),
	} {
		var got sample
		require.NoError(t, yamlfile.Unmarshal("f", []byte(text), &got), name)
		assert.Equal(t, want, got, name)
	}
}

func TestInvalidBytesAreRefused(t *testing.T) {
	const invalid, unmarked = "this line is not valid UTF-8 or UTF-16", "f:1: this is not a text file, or is UTF-16 with no byte order mark"
	marked := utf16(unicode.LittleEndian, unicode.UseBOM)
	for name, c := range map[string][2]string{
		"Latin-1":                    {"kind: a\n# caf\xe9\n", "f:2: " + invalid},
		"Latin-1 after a mark":       {"\ufeffkind: a\r\n# caf\xe9\r\n", "f:2: " + invalid},
		"UTF-16LE with no mark":      {utf16(unicode.LittleEndian, unicode.IgnoreBOM), unmarked},
		"UTF-16BE with no mark":      {utf16(unicode.BigEndian, unicode.IgnoreBOM), unmarked},
		"truncated UTF-16":           {marked + "a", "f:7: " + invalid},
		"UTF-16 with half of a pair": {marked + "\x3d\xd8a\x00", "f:7: " + invalid},
	} {
		_, err := yamlfile.Parse("f", []byte(c[0]))
		assert.ErrorContains(t, err, c[1], name)
		assert.True(t, problem.Is(err), name)
	}
	text, err := yamlfile.Text("f", []byte("a: \ufffd"))
	require.NoError(t, err, "valid UTF-8 may contain U+FFFD")
	assert.Equal(t, "a: \ufffd", text)
}

func TestJSONAndYAMLGiveTheSameValues(t *testing.T) {
	const text = `{"a": [1, -2.5, 1e3, 9007199254740993, true, null, "1", "yes", "", {}, []], "<<": {"b": "\u00e9\n"}}`
	var values [2]any
	for i, text := range []string{text, "# A comment makes it YAML.\n" + text} {
		docs, err := yamlfile.Parse("f", []byte(text))
		require.NoError(t, err)
		values[i], err = docs[0].Fragment()
		require.NoError(t, err)
	}
	assert.Equal(t, values[1], values[0])
}

func aliasBomb() string {
	text := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		text += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	return text
}

func TestMistakesGetALineAndAFix(t *testing.T) {
	for _, c := range [][2]string{
		{"kind: a\nvariables:\n\tA: b\n", "f:3: not valid YAML: this line is indented with a tab"},
		{"variables:\n  A: b\n\tB: c\n", "f:3: not valid YAML: this line is indented with a tab"},
		{"kind: a\nvariables:\n    A: b\n    B: c\n  C: d\nsuspend: true\n", "f:5: not valid YAML: did not find expected key"},
		{"kind: a\nvariables:\n  A: *b\n", "f:3: not valid YAML: unknown anchor"},
		{"kind: a\nsuspend: true\nkind: b\n", `f:3: the key "kind" is already set on line 1`},
		{"kind: a\nnodepools: []\n", `f:2: nodepools: unknown field; did you mean "nodePools"?`},
		{"nodePools:\n- name: a\n  replica: 1\n", `f:3: nodePools[0].replica: unknown field; did you mean "replicas"?`},
		{"nodePools:\n- replicas: 010\n", "f:2: nodePools[0].replicas: must be a whole number"},
		{"nodePools:\n- replicas: 3000000000\n", "out of range"},
		{"nodePools: {name: a}", "nodePools: must be a list"},
		{"objects: [null]", "f:1: objects[0]: must be a Kubernetes object"},
		{"kind:\u00a0a\nsuspend: true\n", "f:2: not valid YAML: mapping values are not allowed in this context"},
		{"```yaml\nkind: a\n```\n", "f:1: not valid YAML: found character that cannot start any token"},
		{"// note\n{\n\"kind\": \"a\"}\n", "f:3: not valid YAML: "},
		{"{\n// note\n\"kind\": \"a\"}\n", "f:2: not valid YAML: "},
		{"kind: a\nvariables: \"b\nsuspend: true\n", "while scanning a quoted scalar that starts on line 2"},
		{"kind: a\nvariables: \x1b\n", "f:2: not valid YAML: control characters"},
		{"kind: a\nvariables: &a.b {}\n", "f:2: not valid YAML: did not find expected alphabetic or numeric character"},
		{"{\n\t\"kind\": \"a\\/\",\n\t\"nodepools\": []\n}", "f:3: nodepools: unknown field"},
		{"{\n\t\"kind\": \"a\",\n\t\"kind\": \"b\"\n}", `f:3: the key "kind" is already set on line 2`},
		{"{\n\t\"kind\": \"a\\/\"\n\t\"suspend\": true\n}", "f:3: not valid YAML: did not find expected ',' or '}'"},
		{"{\"kind\": \"a\"}\n{\"kind\": \"b\"}", "f:2: a second document"},
		{"{\n\"kind\": \"\\ud83d\"}", "f:2: not valid YAML: found invalid Unicode character escape"},
		{"timeout: 5", "f:1: timeout: must be a duration"},
		{"suspend: maybe", "must be true or false"},
		{"variables:\n  A: !abc\n", "f:2: variables.A: starts with !"},
		{"kind: a\n---\nkind: b\n", "f:3: a second document"},
		{"a: &a [*a]", "inside its own anchor"},
		{aliasBomb(), "limit of 32 MiB"},
		{strings.Repeat("[", 200) + strings.Repeat("]", 200), "limit of 100 levels"},
		{strings.Repeat("[", 100_000), "limit of 100 levels"},
		{"[" + strings.Repeat("a,", 4_000_000) + "]", "limit of 400000 keys and items"},
		{strings.Repeat("---\n", 500_000), "limit of 400000 keys and items"},
		{strings.Repeat("#", yamlfile.MaxSize+1), "limit of 8 MiB"},
	} {
		err := yamlfile.Unmarshal("f", []byte(c[0]), new(sample))
		assert.ErrorContains(t, err, c[1])
		assert.True(t, problem.Is(err), c[1])
	}
}

func TestScalarsArriveAsTypedOrAreRefusedByName(t *testing.T) {
	refused := errors.New("refused")
	for typed, freeForm := range map[string]any{
		"1.30": refused, "0123": refused, "1e3": refused, "99999999999999999999": refused, ".inf": refused, "0x10": refused,
		"yes": "yes", "on": "on", "n": "n", "null": nil, "true": true, "1.5": 1.5, "2026-01-02": "2026-01-02",
		"123456789012": int64(123456789012), "9007199254740993": int64(9007199254740993),
	} {
		var got sample
		require.NoError(t, yamlfile.Unmarshal("f", []byte("variables: {A: "+typed+"}"), &got))
		assert.Equal(t, typed, got.Variables["A"])

		err := yamlfile.Unmarshal("f", []byte("values: {a: "+typed+"}"), &got)
		if freeForm == refused {
			assert.ErrorContains(t, err, "f:1: values.a: "+typed)
		} else if assert.NoError(t, err) {
			assert.Equal(t, freeForm, got.Values["a"])
		}
	}
}

func TestObjectsAreReadAsKubectlReadsThem(t *testing.T) {
	docs, err := yamlfile.Parse("f", []byte("{apiVersion: v1, kind: A, mode: 0644, a: yes, b: 'yes', c: 1.50, 80: x}\n---\nkind: B\n"))
	require.NoError(t, err)
	o, err := docs[0].Object()
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"apiVersion": "v1", "kind": "A", "mode": int64(420), "a": true, "b": "yes", "c": 1.5, "80": "x"}, o.Object)
	_, err = docs[1].Object()
	assert.ErrorContains(t, err, "f:3: apiVersion: is required")
}

func TestFieldsAreFoundByPath(t *testing.T) {
	docs, err := yamlfile.Parse("f", []byte(clean+"variables:\n  a.b/c: x\n"))
	require.NoError(t, err)
	d := docs[0]
	for field, line := range map[string]int{"": 1, "nodePools[1]": 5, "nodePools[1].replicas": 6, "nodePools[1].absent": 5, "variables.a.b/c": 8, "variables[a.b/c]": 8} {
		assert.Equal(t, line, d.Line(field), field)
	}
	located := d.Locate(errors.Join(fmt.Errorf("step: %w", problem.Field("nodePools[0].replicas", "too few")), errors.New("other")))
	assert.EqualError(t, located, "step: f:4: nodePools[0].replicas: too few\nother")
	assert.True(t, problem.Is(d.Locate(fmt.Errorf("step: %w", problem.Field("kind", "wrong")))))

	d.Remove("variables.a.b/c")
	assert.False(t, d.Has("variables.a.b/c"))
	assert.True(t, d.Has("variables"))
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, aliasBomb(), utf16(unicode.BigEndian, unicode.UseBOM), `{"values": {"a": [1.5]}}`, "a: &a {b: 1}\nvalues: {<<: [*a]}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, err := yamlfile.Parse("f", data)
		errs := []error{err}
		for _, d := range docs {
			_, err := d.Object()
			errs = append(errs, err, d.Decode(new(sample)), d.Decode(new(any)))
		}
		for _, err := range errs {
			assert.True(t, err == nil || problem.Is(err), "%v", err)
		}
	})
}
