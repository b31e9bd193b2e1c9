package hack_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/OpenPeeDeeP/depguard/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/analysis"
	"sigs.k8s.io/yaml"
)

// layers returns the depth of every package of the product, by the table in docs/architecture.md.
func layers(t *testing.T) map[string]int {
	page, err := os.ReadFile("../docs/architecture.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(page), "| Layer | Package |")
	table, _, _ = strings.Cut(table, "\n\n")
	listed, depth := map[string]int{}, 0
	for _, row := range strings.Split(table, "\n")[2:] {
		cells := strings.Split(row, "|")
		if strings.TrimSpace(cells[1]) != "" {
			depth++
		}
		for _, m := range regexp.MustCompile("`(.+?)`").FindAllStringSubmatch(cells[2], -1) {
			assert.DirExists(t, "../"+m[1])
			listed[m[1]] = depth
		}
	}

	all := map[string]int{}
	for _, top := range []string{"api", "charts", "internal", "pkg", "templates"} {
		require.NoError(t, fs.WalkDir(os.DirFS(".."), top, func(file string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(file, ".go") {
				for dir := path.Dir(file); dir != "." && all[path.Dir(file)] == 0; dir = path.Dir(dir) {
					all[path.Dir(file)] = listed[dir]
				}
				assert.NotZero(t, all[path.Dir(file)], "docs/architecture.md gives %s no layer", file)
			}
			return err
		}))
	}
	return all
}

// linter returns depguard as .golangci.yaml sets it up.
func linter(t *testing.T) *analysis.Analyzer {
	text, err := os.ReadFile("../.golangci.yaml")
	require.NoError(t, err)
	type rule struct {
		Files []string
		Deny  []struct{ Pkg, Desc string }
	}
	var config struct {
		Linters struct {
			Enable   []string
			Settings struct {
				Depguard struct{ Rules map[string]rule }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &config))
	require.Contains(t, config.Linters.Enable, "depguard")
	settings := depguard.LinterSettings{}
	for name, r := range config.Linters.Settings.Depguard.Rules {
		settings[name] = &depguard.List{Files: r.Files, Deny: map[string]string{}}
		for _, denied := range r.Deny {
			settings[name].Deny[denied.Pkg] = denied.Desc
		}
	}
	analyzer, err := depguard.NewAnalyzer(&settings)
	require.NoError(t, err)
	return analyzer
}

func TestTheLinterRefusesEveryImportThatRunsUp(t *testing.T) {
	analyzer := linter(t)
	refuses := func(from, imported string) (refused bool) {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, "/checkout/"+from+"/file.go", `package p; import "`+imported+`"`, 0)
		require.NoError(t, err)
		_, err = analyzer.Run(&analysis.Pass{Fset: files, Files: []*ast.File{file}, Report: func(analysis.Diagnostic) { refused = true }})
		require.NoError(t, err)
		return refused
	}
	all := layers(t)
	for from, depth := range all {
		for to, other := range all {
			assert.Equal(t, other < depth, refuses(from, "slipway.dev/slipway/"+to), "%s importing %s", from, to)
		}
		assert.Equal(t, !strings.HasPrefix(from, "internal/rancher"), refuses(from, "github.com/rancher/kontainer-engine/types"), from)
	}
}
