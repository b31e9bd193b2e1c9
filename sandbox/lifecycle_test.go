package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
)

// privateDir returns a folder whose path has a space and is too long for a Unix socket.
func privateDir(t *testing.T) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("leftover processes are found through /proc")
	}
	dir := filepath.Join(t.TempDir(), "my sandbox"+strings.Repeat("-", 100))
	t.Cleanup(func() { sandbox(t, dir, "down") })
	return dir
}

// processes lists the programs that run for the sandbox in dir, all of which inherit its setting.
func processes(dir string) (names []string) {
	environments, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range environments {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte("SLIPWAY_SANDBOX_DIR="+dir+"\x00")) {
			name, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "comm"))
			names = append(names, strings.TrimSpace(string(name)))
		}
	}
	return names
}

func status(t *testing.T, dir string) (s control.Status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(sandbox(t, dir, "status", "-o", "json")), &s))
	return s
}

func fails(t *testing.T, cmd *exec.Cmd, code int, message string) {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	assert.Equal(t, code, cmd.ProcessState.ExitCode(), "%s", out)
	assert.Contains(t, string(out), message)
}

func TestUpIsIdempotentAndNothingOutlivesTheSandbox(t *testing.T) {
	dir := privateDir(t)
	require.NoError(t, os.Mkdir(dir, 0o700))
	notes := filepath.Join(dir, "notes.txt")
	require.NoError(t, os.WriteFile(notes, nil, 0o600))

	sandbox(t, dir, "up")
	first := status(t, dir)
	sandbox(t, dir, "up")
	require.Equal(t, first, status(t, dir))
	assert.Equal(t, first.Registry+"\n", sandbox(t, dir, "status", "-o", "registry"))
	assert.Contains(t, sandbox(t, dir, "kubeconfig"), "server: https://127.0.0.1:")

	t.Log("a killed supervisor takes everything with it, even a hung API server")
	sandbox(t, dir, "cluster", "create", "hung", "--api-only")
	sandbox(t, dir, "cluster", "hang", "hung")
	require.Subset(t, processes(dir), []string{"kube-apiserver", "capi-core"})
	require.NoError(t, syscall.Kill(first.PID, syscall.SIGKILL))
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, processes(dir)) })
	fails(t, command(dir, "status"), 1, "slipway sandbox up")

	t.Log("the next up starts afresh, and down deletes only what is the sandbox's")
	sandbox(t, dir, "up")
	assert.Empty(t, status(t, dir).Clusters)
	sandbox(t, dir, "down")
	assert.Empty(t, processes(dir))
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	assert.Equal(t, []string{notes}, left)
}

func TestAnInterruptedStartLeavesNoProcess(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			dir := privateDir(t)
			up := command(dir, "up")
			require.NoError(t, up.Start())
			eventually(t, func(c *assert.CollectT) { assert.Contains(c, processes(dir), "kube-apiserver") })
			require.NoError(t, up.Process.Signal(signal))
			require.Error(t, up.Wait())
			if signal == syscall.SIGINT {
				assert.Empty(t, processes(dir))
				assert.NoDirExists(t, dir)
			}
			eventually(t, func(c *assert.CollectT) { assert.Empty(c, processes(dir)) })
		})
	}
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	dir, bin := privateDir(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(bin, "capi-bootstrap"), []byte("#!/bin/sh\necho out of luck; exit 3\n"), 0o700))
	up := command(dir, "up")
	up.Env = append(up.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	fails(t, up, 1, "capi-bootstrap exited (exit status 3); its log ends:\nout of luck")
	assert.Empty(t, processes(dir))
	assert.NoDirExists(t, dir)
}

func TestSomeoneElsesKubeconfigIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	theirs := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.WriteFile(theirs, []byte("production"), 0o600))
	fails(t, command(dir, "up"), 1, theirs+" exists and is not a sandbox's")
	sandbox(t, dir, "down")
	data, err := os.ReadFile(theirs)
	require.NoError(t, err)
	assert.Equal(t, "production", string(data))
}

func TestBadInputIsNamed(t *testing.T) {
	dir := os.Getenv("SLIPWAY_SANDBOX_DIR")
	fails(t, command(dir, "status", "-o", "xml"), 2, "use json, yaml or registry")
	fails(t, command(dir, "cluster", "stop"), 2, "accepts 1 arg")
	fails(t, command(dir, "cluster", "stop", "nobody"), 1, `there is no cluster "nobody"`)
	fails(t, command(dir, "cluster", "create", "../up"), 1, `cluster name "../up"`)
	fails(t, command(dir, "cluster", "create", "big", "--nodes", "100000"), 1, "ask for 1 to 500")
	fails(t, command(dir, "cluster", "create", "second", "--admin"), 1, "that needs real machines")
	fails(t, command(dir, "image", "load", "app.tar"), 1, "that needs real machines")
	fails(t, command(dir, "up", "--outbound"), 2, "add --real")

	up := command(t.TempDir(), "up")
	up.Env = append(up.Env, "SLIPWAY_SANDBOX_KUBERNETES="+t.TempDir())
	fails(t, up, 1, "does not hold kube-apiserver")
}

func TestWhatRealMachinesLackIsNamedBeforeAnythingStarts(t *testing.T) {
	dir := privateDir(t)
	up := command(dir, "up", "--real")
	up.Env = append(up.Env, "PATH="+t.TempDir())
	fails(t, up, 1, "apt-get is not on PATH")
	assert.NoDirExists(t, dir)

	up = command(dir, "up", "--real")
	if os.Geteuid() == 0 {
		// The folders above the test's binary may be root's alone.
		up.Path, up.Dir = "/proc/self/exe", "/"
		up.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	fails(t, up, 1, "they need root")
}

func TestRootUsesNoFolderThatOthersCanWriteTo(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this is about root")
	}
	open, theirs := t.TempDir(), t.TempDir()
	require.NoError(t, errors.Join(os.Chmod(open, 0o777), os.Chown(theirs, 65534, 65534)))
	for _, dir := range []string{open, theirs} {
		fails(t, command(dir, "up"), 1, "a folder that is root's alone")
		assert.NoFileExists(t, filepath.Join(dir, "sandbox.lock"))
	}
}

func TestTheControlPortNeedsItsToken(t *testing.T) {
	endpoint, err := control.Connect(home.Dir(os.Getenv("SLIPWAY_SANDBOX_DIR")))
	require.NoError(t, err)
	resp, err := http.Get(endpoint.URL + "/status")
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, http.StatusUnauthorized, resp.StatusCode)
}
