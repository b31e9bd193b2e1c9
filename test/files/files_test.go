// Package files_test runs the commands on each kind of input: in other encodings and styles, with mistakes, and past limits.
package files_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli"
	"slipway.dev/slipway/internal/format/kinds"
	"slipway.dev/slipway/internal/format/yamlfile"
	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/test/fixture"
)

// workspace moves a test to a copy of testdata, away from any kubeconfig.
func workspace(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	t.Chdir(dir)
	t.Setenv("KUBECONFIG", filepath.Join(dir, "none"))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("REGISTRY", charttest.NewRepository(t, charttest.Options{OCI: true}).Source.URL)
}

// slipway runs a command line, in which $NAME is a variable of the environment. A last word such as <file is its standard input.
func slipway(t *testing.T, line string) (code int, stdout, stderr string) {
	line, input, _ := strings.Cut(line, " <")
	if input != "" {
		input = read(t, input)
	}
	var out, errs bytes.Buffer
	code = cli.Main(t.Context(), strings.Fields(os.ExpandEnv(line)), strings.NewReader(input), &out, &errs)
	return code, out.String(), errs.String()
}

func read(t *testing.T, file string) string {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(data)
}

// rewrite changes a file until the test ends.
func rewrite(t *testing.T, file string, change func(string) string) (changed bool) {
	before := read(t, file)
	after := change(before)
	fixture.Write(t, ".", fixture.Files{file: after})
	t.Cleanup(func() { fixture.Write(t, ".", fixture.Files{file: before}) })
	return after != before
}

// A result returns output that must not depend on how a file was saved.
type result func(t *testing.T) string

func output(line string) result {
	return func(t *testing.T) string {
		code, stdout, stderr := slipway(t, line)
		require.Zero(t, code, "%s: %s", line, stderr)
		require.NotEmpty(t, stdout, line)
		return stdout
	}
}

// The commands that read rollouts and show migrations need a cluster, so rollout and migration call the same functions directly.
func rollout(t *testing.T) string {
	docs, err := yamlfile.Parse("rollout.yaml", []byte(read(t, "rollout.yaml")))
	require.NoError(t, err)
	require.Len(t, docs, 1)
	found, err := kinds.Rollout(docs[0])
	require.NoError(t, err)
	return asJSON(found, "")
}

func migration(t *testing.T) string {
	p, err := platform.Load("platform")
	require.NoError(t, err)
	bundle, err := p.Sample(t.Context(), v1.PlatformSelection{})
	require.NoError(t, err)
	found := bundle.Migrations[0]
	found.Checksum = "" // It covers the text, so an edit changes it.
	return asJSON(found, "")
}

func asJSON(value any, indent string) string {
	data, _ := json.MarshalIndent(value, "", indent)
	return string(data)
}

const (
	renderRecord     = "render -f records/shop.yaml"
	renderClusterctl = renderRecord + " --template clusterctl.yaml"
	renderGo         = renderRecord + " --template go.yaml"
	renderWorkload   = renderRecord + " --platform platform --workload"
	addClusterctl    = "template add moon --from clusterctl.yaml --with settings.yaml --dry-run -o yaml"
	addGo            = "template add moon --from go.yaml --dry-run -o yaml"
	publish          = "platform publish platform --registry $REGISTRY --dry-run -o yaml"
	lint             = "platform lint platform --offline"
)

// An edit changes a file's text and not its meaning.
type edit func(string) string

// encodings must not change what is published, or a checkout on Windows could not publish the same version again.
var encodings = map[string]edit{
	"byte order mark":  func(text string) string { return "\ufeff" + text },
	"CRLF":             crlf,
	"UTF-16LE":         utf16(unicode.LittleEndian),
	"UTF-16BE":         utf16(unicode.BigEndian),
	"no last line end": func(text string) string { return strings.TrimSuffix(text, "\n") },
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func utf16(order unicode.Endianness) edit {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
		return encoded
	}
}

var edits = map[string]edit{
	"comments": func(text string) string {
		return "# Café\n" + strings.Replace(text, "\n", " # why\n", 1) + "# The end\n"
	},
	"empty documents": func(text string) string { return "---\n# Nothing\n---\n" + text + "---\n" },
	"anchors": func(text string) string {
		return strings.Replace(text, "{team: shop}", "{<<: [&team {team: shop}, *team]}", 1)
	},
	"JSON": func(text string) string {
		return eachDocument(text, "\n", func(o any) string { return asJSON(o, "\t") })
	},
	"one-line JSON": func(text string) string {
		return eachDocument(text, "\n", func(o any) string { return strings.ReplaceAll(asJSON(o, ""), "\n", "") })
	},
	"List": func(text string) string {
		return "apiVersion: v1\nkind: List\nitems: [" + eachDocument(text, ",", func(o any) string { return asJSON(o, " ") }) + "]"
	},
	"kubectl get": func(text string) string {
		return eachDocument(text, "---\n", func(o any) string {
			fields := o.(map[string]any)
			fields["status"] = map[string]any{"fromANewerSlipway": true}
			maps.Copy(fields["metadata"].(map[string]any), map[string]any{
				"uid": "1", "resourceVersion": "7", "generation": 2, "creationTimestamp": "2026-01-02T03:04:05Z",
				"finalizers": []string{"slipway.dev/cleanup"}, "managedFields": []any{map[string]any{"manager": "kubectl"}},
				"annotations": map[string]string{v1.IDAnnotation: "abc", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
			})
			data, _ := yaml.Marshal(fields)
			return string(data)
		})
	},
	"v or none": func(text string) string {
		return regexp.MustCompile(`ersion: v?[0-9]+\.[0-9]+\.[0-9]+`).ReplaceAllStringFunc(text, func(field string) string {
			if strings.Contains(field, ": v") {
				return strings.Replace(field, ": v", ": ", 1)
			}
			return strings.Replace(field, ": ", ": v", 1)
		})
	},
}

func eachDocument(text, between string, write func(any) string) string {
	var parts []string
	for document := range strings.SplitSeq(text, "\n---\n") {
		var value any
		if err := yaml.Unmarshal([]byte(document+"\n"), &value); err != nil {
			return err.Error()
		}
		parts = append(parts, write(value))
	}
	return strings.Join(parts, between)
}

func TestEverySavedFormGivesTheSameResult(t *testing.T) {
	var (
		anyYAML   = []string{"comments", "empty documents", "anchors", "JSON", "one-line JSON"}
		manifests = append(slices.Clone(anyYAML), "List")
		versioned = append(slices.Clone(anyYAML), "v or none")
		ownKind   = slices.Collect(maps.Keys(edits))
	)
	workspace(t)
	fixture.Write(t, ".", fixture.Files{
		"published/template.yaml": output(addClusterctl)(t),
		"published/platform.yaml": output(publish)(t),
		"published/shop.yaml":     strings.Replace(read(t, "records/shop.yaml"), "name: local", "name: moon", 1),
	})
	notAnchors := slices.DeleteFunc(slices.Clone(ownKind), func(name string) bool { return name == "anchors" })

	for _, c := range []struct {
		file  string
		edits []string
		// results must be the same after every edit, and published after every change of encoding.
		results   []result
		published result
	}{
		{"records/shop.yaml", ownKind, []result{output(renderWorkload), output("render -f records"), output("render -f - <records/shop.yaml")}, nil},
		{"rollout.yaml", ownKind, []result{rollout}, nil},
		{"clusterctl.yaml", manifests, []result{output(renderClusterctl), output(renderRecord + " --template - <clusterctl.yaml")}, output(addClusterctl)},
		{"go.yaml", manifests, []result{output(renderGo)}, output(addGo)},
		{"settings.yaml", notAnchors, []result{output(addClusterctl)}, nil},
		{"published/template.yaml", notAnchors, []result{output("render -f published"), output(renderRecord + " --template published/template.yaml")}, nil},
		{"published/platform.yaml", notAnchors, []result{output("render -f published --workload")}, nil},
		{"platform/platform.yaml", versioned, []result{output(renderWorkload)}, output(publish)},
		{"platform/bundles/full.yaml", anyYAML, []result{output(renderWorkload)}, output(publish)},
		{"platform/bundles/_helpers.tpl", nil, []result{output(renderWorkload)}, output(publish)},
		{"platform/migrations/0001-label.yaml", versioned, []result{migration}, output(publish)},
		{"platform/files/settings.yaml", manifests, []result{output(renderWorkload)}, nil},
		{"platform/charts/app/values.yaml", nil, nil, output(publish)},
	} {
		all := slices.Clone(c.results)
		if c.published != nil {
			all = append(all, c.published)
		}
		want := make([]string, len(all))
		for i, result := range all {
			want[i] = result(t)
		}
		try := func(name string, change edit, results []result) {
			t.Run(c.file+" "+name, func(t *testing.T) {
				require.True(t, rewrite(t, c.file, change), "the form does not change this file")
				for i, result := range results {
					assert.Equal(t, want[i], result(t))
				}
			})
		}
		for name, change := range encodings {
			if !strings.Contains(c.file, "charts/") || name != "no last line end" { // That would change what Helm renders.
				try(name, change, all)
			}
		}
		for _, name := range c.edits {
			try(name, edits[name], c.results)
		}
	}
}

func TestEveryMistakeGetsItsLineAndAFix(t *testing.T) {
	workspace(t)
	for _, c := range []struct {
		file, command string
		// line is an indented line with a known field.
		line string
		// shown is the file's name in errors. above counts the file's lines before the text that those errors refer to.
		shown string
		above int
	}{
		{"records/shop.yaml", "render -f records", "  kubernetesVersion: v1.34.3", "records/shop.yaml", 0},
		{"records/shop.yaml", "render -f - <records/shop.yaml", "  kubernetesVersion: v1.34.3", "<stdin>", 0},
		{"rollout.yaml", "rollout plan -f rollout.yaml", "  selector: {matchLabels: {team: shop}}", "rollout.yaml", 0},
		{"settings.yaml", addClusterctl, "  description: A made-up provider", "settings.yaml", 0},
		{"settings.yaml", addClusterctl, "        region: south", "template moon, spec.patches[0]", 11},
		{"clusterctl.yaml", renderClusterctl, `  region: "${REGION:=north}"`, "template clusterctl", 0},
		{"go.yaml", renderGo, "  region: north", "template go", 0},
		{"platform/platform.yaml", lint, "    kubernetesVersion: v1.33.0", "platform.yaml", 0},
		{"platform/bundles/full.yaml", lint, "    namespace: shop", "bundles/full.yaml", 0},
		{"platform/migrations/0001-label.yaml", lint, "      namespace: shop", "migrations/0001-label.yaml", 0},
		{"platform/files/settings.yaml", lint, "  region: north", "files/settings.yaml", 0},
	} {
		number := 1 + slices.Index(strings.Split(read(t, c.file), "\n"), c.line) - c.above
		key, _, _ := strings.Cut(strings.TrimSpace(c.line), ":")
		mistakes := []struct {
			name, written string
			line          int
			fix           string
		}{
			{"tab", "\t" + strings.TrimSpace(c.line), number, "indented with a tab; YAML takes only spaces"},
			{"duplicate", c.line + "\n" + c.line, number + 1, fmt.Sprintf("%q is already set on line %d; remove one", key, number)},
			{"misspelt", strings.Replace(c.line, key, key[:2]+key[3:], 1), number, fmt.Sprintf("did you mean %q?", key)},
			{"wrong case", strings.Replace(c.line, key, strings.ToUpper(key[:1])+key[1:], 1), number, fmt.Sprintf("did you mean %q?", key)},
		}
		if key == "region" { // Only the cluster knows the fields of a manifest.
			mistakes = mistakes[:2]
		}
		if c.above > 0 { // A tab ends the block, so it is the outer file's mistake.
			mistakes = mistakes[1:]
		}
		for _, m := range mistakes {
			t.Run(c.shown+" "+m.name, func(t *testing.T) {
				require.True(t, rewrite(t, c.file, func(text string) string { return strings.Replace(text, "\n"+c.line+"\n", "\n"+m.written+"\n", 1) }))
				code, stdout, stderr := slipway(t, c.command)
				assert.Equal(t, 2, code)
				assert.Empty(t, stdout)
				assert.Regexp(t, fmt.Sprintf("%s:%d: .*%s", regexp.QuoteMeta(c.shown), m.line, regexp.QuoteMeta(m.fix)), stderr)
			})
		}
	}
}

func TestAWronglyCasedKindIsNamed(t *testing.T) {
	workspace(t)
	for file, command := range map[string]string{
		"records/shop.yaml": renderRecord, "rollout.yaml": "rollout plan -f rollout.yaml", "settings.yaml": addClusterctl,
		"clusterctl.yaml": renderClusterctl, "go.yaml": renderGo, "platform/files/settings.yaml": lint,
	} {
		t.Run(file, func(t *testing.T) {
			rewrite(t, file, func(text string) string { return strings.Replace(text, "\nkind:", "\nKind:", 1) })
			code, _, stderr := slipway(t, command)
			assert.Equal(t, 2, code)
			assert.Contains(t, stderr, `:2: Kind: unknown field; did you mean "kind"?`)
		})
	}
}

func TestInvalidBytesAreRefusedWithTheFileAndTheCause(t *testing.T) {
	workspace(t)
	for file, command := range map[string]string{
		"records/shop.yaml": renderRecord, "clusterctl.yaml": renderClusterctl, "go.yaml": renderGo, "settings.yaml": addClusterctl,
		"platform/platform.yaml": lint, "platform/bundles/full.yaml": lint, "platform/files/settings.yaml": lint,
		"platform/charts/app/values.yaml": lint,
	} {
		for cause, change := range map[string]edit{
			"not valid UTF-8":                func(text string) string { return "# Caf\xe9\n" + text },
			"UTF-16 with no byte order mark": func(text string) string { return utf16(unicode.LittleEndian)(text)[2:] },
		} {
			t.Run(file+" "+cause, func(t *testing.T) {
				rewrite(t, file, change)
				code, _, stderr := slipway(t, command)
				assert.Equal(t, 2, code)
				assert.Regexp(t, filepath.Base(file)+":1: .*"+cause, stderr)
			})
		}
	}
}
