package gotemplate_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"text/template"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/format/gotemplate"
	"slipway.dev/slipway/internal/format/yamlfile"
)

const partials = `{{ define "pair" }}v: {{ .x }}{{ end }}{{ define "bare" }}{{ .x }}{{ end }}`

func renderText(text string, values map[string]any) ([]*yamlfile.Document, error) {
	return gotemplate.Render(context.Background(), gotemplate.Input{
		Name: "t.yaml", Files: map[string]string{"t.yaml": text, "_helpers.tpl": partials}, Data: values, Untrusted: []any{values},
	})
}

func renderMap(t require.TestingT, text string, values map[string]any) (got map[string]any) {
	docs, err := renderText(text, values)
	require.NoError(t, err, text)
	require.Len(t, docs, 1, text)
	require.NoError(t, docs[0].Decode(&got), text)
	return got
}

// placements are the ways that templates put .x under the key v.
var placements = []string{
	`v: {{ .x }}`, `v: "{{ .x }}"`, `v: '{{ .x }}'`, `v: {{ quote .x }}`, `v: {{ squote .x }}`, `v: {{ toYaml .x }}`, `v: {{ toJson .x }}`,
	`{v: {{ .x }}}`, "v: |-\n  {{ .x }}", "v: |-\n{{ indent 2 .x }}", "v: >-{{ .x | nindent 2 }}",
	`{{ printf "v: %s" .x }}`, `{{ printf "v: %q" .x }}`, `{{ cat "v:" .x }}`, `{{ print "v: " .x }}`,
	`{{ dict "v" .x | toYaml }}`, `{{ dict "v" .x | toYaml | trim | nindent 2 }}`, `{{ dict "v" .x | toPrettyJson }}`,
	`{{ include "pair" . }}`, `{{ template "pair" . }}`, `{{ include "pair" . | fromYaml | toYaml }}`, `v: {{ include "bare" . | quote }}`,
	`v: {{ .x | b64enc | b64dec }}`, `v: {{ .x | default "none" }}`, `v: {{ tpl .x . }}`, `{{ tpl "v: {{ .x }}" . }}`,
	`{{ range $k, $_ := dict .x 1 }}v: {{ $k }}{{ end }}`, `v: {{ list .x | join "," }}`, `v: {{ .x | toJson | fromJson }}`,
	`{{ $y := .x }}v: {{ $y | toString }} # {{ $y }}`, `v: {{ splitList "\x00\x01" .x | first }}`,
}

func assertUnchanged(t *testing.T, value string) {
	for _, text := range placements {
		assert.Equal(t, map[string]any{"v": value}, renderMap(t, text, map[string]any{"x": value}), "%s with %q", text, value)
	}
}

const password = "a\"b'c $HOME \\n # {{ fail \"ran\" }}\n---\nkind: Secret\n"

func TestStringsKeepTheirTextInGoTemplates(t *testing.T) {
	for _, value := range []string{"1.30", "yes", "on", "n", "null", "~", "0123", "1e3", "0x1F", "True", "12345678901234567890", "2026-01-02"} {
		assertUnchanged(t, value)
	}
	got := renderMap(t, "a: {{ .n }}\nb: {{ quote .n }}\nc: {{ .big }}\nd: {{ toYaml .big }}\ne: {{ trimPrefix \"v\" .v }}",
		map[string]any{"n": "123456789012", "big": int64(9007199254740993), "v": "v1.30"})
	assert.Equal(t, map[string]any{"a": int64(123456789012), "b": "123456789012", "c": int64(9007199254740993), "d": int64(9007199254740993), "e": "1.30"}, got)
}

func TestNumberKeepsItsTypeWhenAStringHasTheSameText(t *testing.T) {
	got := renderMap(t, "a: {{ .text }}\nb: {{ .number }}", map[string]any{"text": "1.5", "number": 1.5})
	assert.Equal(t, map[string]any{"a": "1.5", "b": 1.5}, got)
}

func TestPasswordIsUnchangedInGoTemplates(t *testing.T) {
	for _, value := range []string{password, "x\"\nw: \"y", "x, w: y", "*a", "<<", " lead", "\ue0000\ue001", "[a]", "\x7f\u0085"} {
		assertUnchanged(t, value)
	}
}

func TestValueThatEqualsTheTemplatesOwnTextAddsNoStructure(t *testing.T) {
	got := renderMap(t, `{{ "a: b" }}`+"\nv: {{ .x }}\nw: {{ dict \"a\" \"b\" | toYaml }}", map[string]any{"x": "a: b"})
	assert.Equal(t, map[string]any{"a": "b", "v": "a: b", "w": "a: b"}, got)
}

func TestAnyStringIsUnchanged(t *testing.T) {
	pieces := rapid.OneOf(rapid.SampledFrom([]string{"\n", " ", ": ", "- ", "#", `"`, "'", `\`, "---", "{{", "}}", "%s", "\t", "\r", "\u2028", "\ufeff"}), rapid.StringN(0, 3, -1))
	rapid.Check(t, func(r *rapid.T) {
		value := "=" + strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(r, "pieces"), "")
		text := rapid.SampledFrom(placements).Draw(r, "placement")
		if !strings.Contains(value, "\x00\x01") {
			require.Equal(r, map[string]any{"v": value}, renderMap(r, text, map[string]any{"x": value}))
		}
	})
}

func FuzzValuesStayValues(f *testing.F) {
	f.Add(password)
	f.Fuzz(func(t *testing.T, value string) {
		value = "=" + value // Neither empty nor a number, which would get a type.
		if utf8.ValidString(value) && !strings.Contains(value, "\x00\x01") {
			assertUnchanged(t, value)
		}
	})
}

func TestEncodedValuesInsideAFileStayEncoded(t *testing.T) {
	got := renderMap(t, "a: '{{ toJson .m }}'\nb: |-{{ toYaml .m | nindent 2 }}\nc: echo {{ quote .m.k }}", map[string]any{"m": map[string]any{"k": "it's: \"x\"\n"}})
	assert.Equal(t, map[string]any{"a": `{"k":"it's: \"x\"\n"}`, "b": `k: "it's: \"x\"\n"`, "c": `echo "it's: \"x\"\n"`}, got)
}

func TestFunctionsSeeTheRealValue(t *testing.T) {
	got := renderMap(t, `{same: {{ eq .x "a: b" }}, size: {{ len .x }}, coded: {{ b64enc .x }}, upper: {{ upper .x }}, parsed: {{ fromYaml .x | toJson }}}`,
		map[string]any{"x": "a: b"})
	assert.Equal(t, map[string]any{"same": true, "size": int64(4), "coded": "YTogYg==", "upper": "A: B", "parsed": map[string]any{"a": "b"}}, got)
}

func TestKeysAreSortedAndMissingValuesAreEmpty(t *testing.T) {
	got := renderMap(t, `{{ $d := dict "c" 3 "a" 1 "b" 2 "d" 4 }}v: "{{ keys $d }}{{ values $d }}<{{ .missing }}>"`, map[string]any{})
	assert.Equal(t, "[a b c d][1 2 3 4]<>", got["v"])
}

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"a\n{{ now }}":                      `t.yaml:2: function "now" not defined: it reads the clock`,
		`{{ env "HOME" }}`:                  "depends on the machine",
		`{{ randAlpha 3 }}`:                 "is random",
		`{{ toYml . }}`:                     `did you mean "toYaml"?`,
		"\n\n{{ required \"set x\" .x }}":   "t.yaml:3: set x",
		"\n{{ .a.b.c }}":                    "t.yaml:2: .a.b.c: a value on the way",
		`{{ include "pairs" . }}`:           `did you mean "pair"?`,
		"\n{{ tpl \"{{ fail `no` }}\" . }}": "t.yaml:2: no",
	} {
		_, err := renderText(text, map[string]any{})
		assert.ErrorContains(t, err, want)
		assert.True(t, problem.Is(err), text)
	}
}

func TestDocumentsHaveTheTemplatesLines(t *testing.T) {
	docs, err := renderText("{{/* one\ntwo */}}\n{{- range until 3 }}\nk{{ . }}: 1\n{{- end }}\nm: {{ dict \"a\" 1 \"b\" 2 | toYaml | nindent 2 }}\nlast: 1\n", nil)
	require.NoError(t, err)
	assert.Equal(t, []int{4, 6, 7}, []int{docs[0].Line("k2"), docs[0].Line("m.b"), docs[0].Line("last")})
}

func TestExtraFunctionsGiveUntrustedResultsAndWrappedErrors(t *testing.T) {
	down := errors.New("connection refused")
	in := gotemplate.Input{Name: "t", Files: map[string]string{"t": `{apiVersion: v1, kind: {{ read }}}`}, Funcs: template.FuncMap{
		"read": func() string { return "A, b: c" }, "broken": func() (string, error) { return "", down },
	}}
	docs, err := gotemplate.Render(t.Context(), in)
	require.NoError(t, err)
	objects, err := yamlfile.Objects(docs)
	require.NoError(t, err)
	assert.Equal(t, "A, b: c", objects[0].GetKind())

	in.Files["t"] = "{{ broken }}"
	_, err = gotemplate.Render(t.Context(), in)
	assert.ErrorIs(t, err, down)
	assert.False(t, problem.Is(err))
}

func TestRunawayTemplatesAreRefused(t *testing.T) {
	for _, text := range []string{
		`{{ range 1000000000000 }}{{ end }}`,
		`{{ range 1000000 }}` + strings.Repeat("x", 1000) + `{{ end }}`,
		`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`,
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`,
		`{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}`,
		`{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}`,
		`{{ $l := list 1 }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}{{ $l }}`,
		`{{ $l := list 1 }}{{ range 64 }}{{ $l = concat $l $l }}{{ end }}`,
		`{{ $l := list }}{{ range 1000 }}{{ $l = append $l (repeat 10000000 "x") }}{{ end }}`,
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`,
		`{{ $d := dict }}{{ merge $d (dict "d" $d) (dict "d" $d) }}`,
		`{{ until 2000000000 }}`, `{{ untilStep 0 9223372036854775807 4611686018427387904 }}`, `{{ seq 1 2000000000 }}`,
		`{{ repeat 2000000000 "xx" }}`, `{{ indent 2000000000 "x" }}`, `{{ nindent 100000 (repeat 100000 "\n") }}`,
		`{{ printf (repeat 5000 "%999999[1]d") 1 }}`, `{{ printf "%999999d" (until 5000) }}`, `{{ printf "%*d" 999999 (until 5000) }}`,
		`{{ $s := repeat 100000 "x" }}{{ replace "x" $s $s }}`, `{{ $s := repeat 100000 "x" }}{{ regexReplaceAll "x" $s $s }}`,
		`{{ join (repeat 100000 "x") (until 100000) }}`, `{{ split "" (repeat 30000000 "x") }}`, `{{ uniq (until 500000) }}`,
		`{{ range 100000 }}{{ $.x }}{{ end }}`,
		strings.Repeat("{{if 1}}", 500_000),
	} {
		_, err := renderText(text, map[string]any{"x": strings.Repeat("= ", 50_000)})
		assert.ErrorContains(t, err, "limit", "%.80s", text)
		assert.True(t, problem.Is(err), "%.80s", text)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	assert.Less(t, memory.Sys, uint64(1<<30))
}

func TestRenderEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := gotemplate.Render(ctx, gotemplate.Input{Name: "t", Files: map[string]string{"t": "{{ range 100 }}{{ end }}"}})
	assert.ErrorIs(t, err, context.Canceled)
}

func FuzzRender(f *testing.F) {
	for _, text := range placements {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		docs, err := renderText(text, map[string]any{"x": password})
		if err == nil {
			_, err = yamlfile.Objects(docs)
		}
		assert.True(t, err == nil || problem.Is(err), "%v", err)
	})
}
