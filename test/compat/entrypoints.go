package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"slipway.dev/slipway/test/compat/entrypoints"
)

func checkEntryPoints(ctx context.Context, base, head string) ([]string, error) {
	// Both sides must list their promises in the same words. The base keeps its own probe, which fits its packages.
	if err := os.RemoveAll(filepath.Join(base, "test", "compat", "entrypoints")); err != nil {
		return nil, err
	}
	for _, part := range []string{"test/compat/entrypoints", "test/compat/probe"} {
		if _, err := os.Stat(filepath.Join(base, part)); errors.Is(err, fs.ErrNotExist) {
			if err := os.CopyFS(filepath.Join(base, part), os.DirFS(filepath.Join(head, part))); err != nil {
				return nil, err
			}
		}
	}
	return compare(base, head, func(dir string) (promises entrypoints.Promises, err error) {
		out, err := command(ctx, dir, "go", "run", "./test/compat/probe")
		if err == nil {
			err = json.Unmarshal(out, &promises)
		}
		return promises, err
	}, entrypoints.Promises.Breaks)
}
