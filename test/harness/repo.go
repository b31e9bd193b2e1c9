package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Root returns the repository's top folder.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	require.NoError(t, err)
	return dir
}

func root() (string, error) {
	// The source's path holds when a test changes folder; the working folder holds under -trimpath.
	_, source, _, _ := runtime.Caller(0)
	cwd, _ := os.Getwd()
	for _, dir := range []string{source, cwd} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "test", "harness")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("the repository was not found; run the tests from inside it")
}

// Corpus returns the folder of third-party templates, bundles and charts that $SLIPWAY_CORPUS names. It skips
// the test when that is unset, and fails it when that is not the corpus.
func Corpus(t testing.TB) string {
	t.Helper()
	dir := os.Getenv("SLIPWAY_CORPUS")
	if dir == "" {
		t.Skip("SLIPWAY_CORPUS is not set")
	}
	require.FileExists(t, filepath.Join(dir, "SOURCES.tsv"), "SLIPWAY_CORPUS does not name the corpus; correct it or unset it")
	return dir
}

// Slipway returns the path of the slipway binary: $SLIPWAY_BIN, or else bin/slipway, which it builds once in
// each test process.
func Slipway(t testing.TB) string {
	t.Helper()
	if bin := os.Getenv("SLIPWAY_BIN"); bin != "" {
		require.FileExists(t, bin, "SLIPWAY_BIN names no file")
		return bin
	}
	bin, err := buildOnce()
	require.NoError(t, err)
	return bin
}

var buildOnce = sync.OnceValues(func() (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(dir, "bin", "slipway")
	if err := os.MkdirAll(filepath.Dir(bin), 0o755); err != nil {
		return "", err
	}
	// Packages are tested in parallel, and all but the first should find the binary up to date.
	lock, err := os.Open(filepath.Dir(bin))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-o", bin, ".")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building slipway: %w\n%s", err, out)
	}
	return bin, nil
})
