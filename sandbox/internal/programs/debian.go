package programs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"slipway.dev/slipway/sandbox/internal/process"
)

// Root is a folder with the files of a Debian system.
type Root string

// Command returns a command that runs a program with the folder as its root.
func (r Root) Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/sbin:/usr/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: string(r)}
	return cmd
}

// OnHost returns the command line that runs a program among the host's files, with the folder's libraries.
func (r Root) OnHost(path string, args ...string) (loader string, loaderArgs []string, err error) {
	matches, _ := fs.Glob(os.DirFS(string(r)), "usr/lib/*-linux-gnu/ld-linux-*") // Only a bad pattern is an error.
	if len(matches) == 0 {
		return "", nil, fmt.Errorf("%s has no dynamic loader; delete %s", r, filepath.Dir(string(r)))
	}
	loader = filepath.Join(string(r), matches[0])
	return loader, append([]string{"--library-path", filepath.Dir(loader), filepath.Join(string(r), path)}, args...), nil
}

// unpackDebian returns a folder in the cache with the files of some packages and of all that they depend on. The packages come
// from the host's sources, and none of their scripts runs. The shell script finish runs once, in the new root.
func unpackDebian(ctx context.Context, name string, packages []string, finish string, progress io.Writer) (Root, error) {
	sum := sha256.Sum256(fmt.Append(nil, packages, finish))
	dir, err := cached(fmt.Sprintf("debian-%s-%x", name, sum[:4]), func(dir string) error {
		_, _ = fmt.Fprintf(progress, "Unpacking Debian's packages into %s, this once\n", dir)
		apt, root := filepath.Join(dir, "apt"), filepath.Join(dir, "root")
		if err := downloadPackages(ctx, apt, packages); err != nil {
			return err
		}
		if err := extractPackages(ctx, apt, root); err != nil {
			return err
		}
		return errors.Join(process.Run(Root(root).Command(ctx, "/bin/busybox", "sh", "-ec", finish)), os.RemoveAll(apt))
	})
	if err != nil {
		return "", fmt.Errorf("getting Debian's packages: %w", err)
	}
	return Root(filepath.Join(dir, "root")), nil
}

// downloadPackages runs apt with a state of its own, in which nothing is installed.
func downloadPackages(ctx context.Context, dir string, packages []string) error {
	for _, sub := range []string{"lists/partial", "archives/partial"} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o755); err != nil {
			return err
		}
	}
	// The host's hooks would update its own caches, so they are cleared. A file given with -c is read after the host's.
	config := filepath.Join(dir, "apt.conf")
	hooks := "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
	if err := os.WriteFile(config, []byte(hooks), 0o600); err != nil {
		return err
	}
	options := []string{"-qq", "-c", config, "-o", "Dir::State=" + dir, "-o", "Dir::Cache=" + dir, "-o", "Dir::Log=" + dir,
		"-o", "Dir::State::status=/dev/null", "-o", "Debug::NoLocking=true"}
	for _, action := range [][]string{{"update"}, append([]string{"install", "--download-only", "--no-install-recommends"}, packages...)} {
		if err := process.Run(exec.CommandContext(ctx, "apt-get", slices.Concat(options, action)...)); err != nil {
			return err
		}
	}
	return nil
}

func extractPackages(ctx context.Context, apt, root string) error {
	// Packages use both /bin and /usr/bin, and expect them to be one folder.
	for _, name := range []string{"bin", "sbin", "lib", "lib64"} {
		if err := errors.Join(os.MkdirAll(filepath.Join(root, "usr", name), 0o755), os.Symlink("usr/"+name, filepath.Join(root, name))); err != nil {
			return err
		}
	}
	const script = `for package in "$0"/archives/*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$1" \
		--exclude ./usr/share/doc --exclude ./usr/share/man --exclude ./usr/share/locale --exclude gconv
done`
	return process.Run(exec.CommandContext(ctx, "bash", "-eo", "pipefail", "-c", script, apt, root))
}
