// Compat says which promises of an earlier commit the working tree breaks: the Go API, the CRDs, the command line,
// Rancher's options, and the fixtures of stored state. Run it from the repository's root, with "make check-compat".
package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
)

// A check compares two checkouts, and returns a line for each break.
type check struct {
	name string
	run  func(ctx context.Context, base, head string) (breaks []string, err error)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	code := run(ctx, ".", os.Args[1:], os.Stdout, []check{
		{"Stored formats' fixtures", checkFixtures},
		{"CRDs", checkCRDs},
		{"Commands and Rancher's options", checkEntryPoints},
		{"Go API", checkGoAPI},
	})
	stop()
	os.Exit(code)
}

// run returns 0 if nothing broke, 1 if something did, and 2 if it could not tell.
func run(ctx context.Context, head string, args []string, out io.Writer, checks []check) (code int) {
	say := func(format string, a ...any) { _, _ = fmt.Fprintf(out, format+"\n", a...) }
	if len(args) != 1 {
		say("usage: compat COMMIT")
		return 2
	}
	base, err := os.MkdirTemp("", "slipway-compat-")
	if err == nil {
		defer func() { _ = os.RemoveAll(base) }()
		err = export(ctx, head, args[0], base)
	}
	if err != nil {
		say("error: %v", err)
		return 2
	}
	// With no changelog, no break is announced.
	changelog, _ := os.ReadFile(filepath.Join(head, "CHANGELOG.md"))
	for _, c := range checks {
		breaks, err := c.run(ctx, base, head)
		breaks = slices.DeleteFunc(breaks, func(line string) bool { return bytes.Contains(changelog, []byte("`"+line+"`")) })
		switch {
		case err != nil:
			say("%s: not checked: %v", c.name, err)
			code = 2
		case len(breaks) > 0:
			slices.Sort(breaks)
			say("%s: broken since %s\n  %s", c.name, args[0], strings.Join(breaks, "\n  "))
			code = max(code, 1)
		default:
			say("%s: ok", c.name)
		}
	}
	return code
}

// export writes a commit's files into a folder, and leaves the repository as it is.
func export(ctx context.Context, repository, commit, into string) error {
	id, err := command(ctx, repository, "git", "rev-parse", "--verify", "--end-of-options", commit+"^{commit}")
	if err != nil {
		return fmt.Errorf("%q is not a commit of this repository; a shallow clone needs \"git fetch --unshallow\": %w", commit, err)
	}
	archive := filepath.Join(into, "commit.tar")
	if _, err := command(ctx, repository, "git", "archive", "--output", archive, string(bytes.TrimSpace(id))); err != nil {
		return err
	}
	_, err = command(ctx, into, "tar", "-xf", archive)
	return err
}

func command(ctx context.Context, dir, name string, args ...string) (stdout []byte, err error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err = cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w: %s", name, args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}

// compare reads the same thing from both checkouts, and compares the two.
func compare[T any](base, head string, read func(dir string) (T, error), breaks func(old, now T) []string) ([]string, error) {
	old, err := read(base)
	if err != nil {
		return nil, fmt.Errorf("in the base: %w", err)
	}
	now, err := read(head)
	if err != nil {
		return nil, err
	}
	return breaks(old, now), nil
}
