// Package docs_test checks the README and the manual.
package docs_test

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fenced     = regexp.MustCompile("(?ms)^[ \t]*```.*?^[ \t]*```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`(?m)\]\(([^)\s]+)|^\[[^\]]+\]:\s+(\S+)|(?:src|href)="([^"]+)"`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.+?) *$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		name := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name += "-" + strconv.Itoa(seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// brokenLinks returns a page's relative links that lead to no file, or to no heading in it.
func brokenLinks(t *testing.T, repo fs.FS, page string) (broken []string) {
	text, err := fs.ReadFile(repo, page)
	require.NoError(t, err)
	for _, m := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(fenced.ReplaceAllString(string(text), ""), ""), -1) {
		written := m[1] + m[2] + m[3]
		to, err := url.Parse(written)
		require.NoError(t, err, page)
		if to.IsAbs() {
			continue
		}
		target := page
		if to.Path != "" {
			target = path.Join(path.Dir(page), to.Path)
		}
		_, err = fs.Stat(repo, target)
		if content, _ := fs.ReadFile(repo, target); err != nil || to.Fragment != "" && path.Ext(target) == ".md" && !slices.Contains(anchors(string(content)), to.Fragment) {
			broken = append(broken, written)
		}
	}
	return broken
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	repo := os.DirFS("../..")
	pages, err := fs.Glob(repo, "*.md")
	require.NoError(t, err)
	require.NoError(t, fs.WalkDir(repo, "docs", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".md" {
			pages = append(pages, name)
		}
		return err
	}))
	require.NotEmpty(t, pages)
	for _, page := range pages {
		assert.Empty(t, brokenLinks(t, repo, page), page)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	repo := fstest.MapFS{
		"docs/a.md": {Data: []byte("[ok](../b.md#the-x-flag) [no](b.md) [no](../b.md#gone) [web](https://example.com) `[code](c.md)`\n<img src=\"d.png\">")},
		"b.md":      {Data: []byte("## The `x` flag\n```\n# gone\n```\n")},
	}
	assert.Equal(t, []string{"b.md", "../b.md#gone", "d.png"}, brokenLinks(t, repo, "docs/a.md"))
}
