package main

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
)

// fixture matches the files that stand for what a release has stored.
var fixture = regexp.MustCompile(`(^|/)testdata/format-[^/]*$|^test/stored/testdata/`)

// checkFixtures wants each of the base's fixtures unchanged. One may move with its package, but must keep its name.
func checkFixtures(_ context.Context, base, head string) ([]string, error) {
	return compare(base, head, readFixtures, func(old, now map[string][]byte) (breaks []string) {
		for name, content := range old {
			if current, ok := now[name]; ok && !bytes.Equal(content, current) {
				breaks = append(breaks, name+" was edited; restore it, and add another beside it")
			} else if !ok && !moved(name, content, now) {
				breaks = append(breaks, name+" was removed")
			}
		}
		return breaks
	})
}

func moved(name string, content []byte, now map[string][]byte) bool {
	for other, current := range now {
		if path.Base(other) == path.Base(name) && bytes.Equal(content, current) {
			return true
		}
	}
	return false
}

func readFixtures(dir string) (map[string][]byte, error) {
	found := map[string][]byte{}
	for _, top := range []string{"api", "internal", "pkg", "test"} {
		err := fs.WalkDir(os.DirFS(dir), top, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && fixture.MatchString(name) {
				found[name], err = os.ReadFile(filepath.Join(dir, name))
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return found, nil
}
