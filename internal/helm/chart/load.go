package chart

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	helmarchive "helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway.dev/slipway/internal/base/bounded"
	"slipway.dev/slipway/internal/base/problem"
)

// maxText bounds a chart's output, and any of its YAML files once aliases are expanded.
const maxText = 16 << 20

var (
	tasks     = &bounded.Group{Name: "chart"}
	loadTask  = bounded.Define(tasks, tryLoading)
	aliasTask = bounded.Define(tasks, func(_ *bounded.Call, text []byte) (bool, error) { return true, checkExpansion("", text) })
)

func init() { tasks.Serve() }

// Parse loads a chart's archive.
func Parse(ctx context.Context, archive []byte) (*helmchart.Chart, error) {
	files, err := helmarchive.LoadArchiveFiles(bytes.NewReader(archive))
	if err != nil {
		return nil, problem.New("not a valid chart: %v", err)
	}
	return load(ctx, files)
}

// load parses a chart's files. If subcharts or YAML aliases could make that take far more memory than the files do, a
// subprocess tries it first.
func load(ctx context.Context, files []*helmarchive.BufferedFile) (*helmchart.Chart, error) {
	mayExpand := func(file *helmarchive.BufferedFile) bool {
		return path.Ext(file.Name) == ".tgz" || !isTemplate(file.Name) && mayHaveAliases(file.Data)
	}
	if slices.ContainsFunc(files, mayExpand) {
		if _, err := loadTask.Run(ctx, "the chart", files); err != nil {
			return nil, err
		}
	}
	c, err := loader.LoadFiles(cloneFiles(files))
	if err != nil {
		return nil, problem.New("not a valid chart: %v", err)
	}
	return c, nil
}

func isTemplate(name string) bool { return strings.HasPrefix(name, "templates/") }

// tryLoading runs in a subprocess, and fails only if the chart exceeds a limit. The caller's own load reports other errors.
func tryLoading(call *bounded.Call, files []*helmarchive.BufferedFile) (bool, error) {
	for _, file := range files {
		if isTemplate(file.Name) {
			continue
		}
		call.At(file.Name)
		if err := checkExpansion(file.Name, file.Data); err != nil {
			return false, err
		}
		if path.Ext(file.Name) != ".tgz" {
			continue
		}
		inner, _ := helmarchive.LoadArchiveFiles(bytes.NewReader(file.Data))
		if _, err := tryLoading(call, inner); err != nil {
			return false, err
		}
	}
	call.At("the chart")
	_, err := loader.LoadFiles(files)
	return err == nil, nil
}

// cloneFiles returns shallow copies, because Helm's loader shortens the names of subcharts' files in place.
func cloneFiles(files []*helmarchive.BufferedFile) []*helmarchive.BufferedFile {
	copies := make([]*helmarchive.BufferedFile, len(files))
	for i, file := range files {
		copies[i] = new(*file)
	}
	return copies
}

// CheckAliases refuses YAML whose aliases would expand past the limit. Call it before Helm's parser sees the text.
func CheckAliases(ctx context.Context, name string, text []byte) error {
	if !mayHaveAliases(text) {
		return nil
	}
	_, err := aliasTask.Run(ctx, name, text)
	return err
}

// These match every anchor and alias, and some text that is neither.
var (
	yamlAnchor = regexp.MustCompile(`&[-\w]`)
	yamlAlias  = regexp.MustCompile(`\*[-\w]`)
)

// mayHaveAliases is also true for UTF-16 text with an ampersand, which the parser can read and the patterns cannot.
func mayHaveAliases(text []byte) bool {
	return yamlAnchor.Match(text) && yamlAlias.Match(text) || bytes.Contains(text, []byte("&\x00"))
}

// checkExpansion runs in a subprocess. It stops at the first mistake in the YAML, as the caller's own parse will.
func checkExpansion(name string, text []byte) error {
	if !mayHaveAliases(text) {
		return nil
	}
	total := 0
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); total <= maxText; {
		var document json.RawMessage
		if decoder.Decode(&document) != nil {
			return nil
		}
		total += len(document)
	}
	return &bounded.LimitError{File: name, Reason: fmt.Sprintf("its YAML aliases expand past the limit of %d MiB", maxText>>20)}
}

// MergeValuesFiles merges the named values files of a chart. Later ones take precedence.
func MergeValuesFiles(c *helmchart.Chart, names []string) (map[string]any, error) {
	merged := map[string]any{}
	for _, name := range names {
		at := slices.IndexFunc(c.Raw, func(file *common.File) bool { return file.Name == path.Clean(name) })
		if at < 0 {
			var known []string
			for _, file := range c.Raw {
				known = append(known, file.Name)
			}
			return nil, problem.New("valuesFiles: the chart has no file %q%s", name, problem.Suggest(name, known))
		}
		values, err := loader.LoadValues(bytes.NewReader(c.Raw[at].Data))
		if err != nil {
			return nil, problem.At(name, 0, "%v", err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	return merged, nil
}

// clone copies the parts of a chart that Helm changes while it renders.
func clone(c *helmchart.Chart) *helmchart.Chart {
	out := *c
	out.Metadata = new(*c.Metadata)
	out.Metadata.Dependencies = slices.Clone(c.Metadata.Dependencies)
	for i, dependency := range out.Metadata.Dependencies {
		out.Metadata.Dependencies[i] = new(*dependency)
	}
	out.Values = CopyValues(c.Values)
	out.Templates, out.Files, out.Raw = slices.Clone(c.Templates), slices.Clone(c.Files), slices.Clone(c.Raw)
	out.SetDependencies()
	for _, sub := range c.Dependencies() {
		out.AddDependency(clone(sub))
	}
	return &out
}

// CopyValues copies values deeply. It never returns nil.
func CopyValues(values map[string]any) map[string]any {
	out := make(map[string]any, len(values))
	for key, value := range values {
		out[key] = copyValue(value)
	}
	return out
}

func copyValue(value any) any {
	switch v := value.(type) {
	case map[string]any:
		return CopyValues(v)
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = copyValue(item)
		}
		return out
	default:
		return v
	}
}
