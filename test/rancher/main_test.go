//go:build linux

// Package rancher runs Slipway in Rancher's own server, agent and dashboard. "make test-rancher" runs it.
package rancher

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// waitTimeout bounds every command and wait. It is far more than any needs, so that a busy machine fails no test.
const waitTimeout = 10 * time.Minute

func TestMain(m *testing.M) {
	if os.Getenv("SLIPWAY_TEST_RANCHER") == "" {
		fmt.Println(`These tests need Rancher's own programs; "make test-rancher" runs them.`)
		return
	}
	links, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		fmt.Println("Rancher listens on every interface, and downloads from the internet; run the tests under hack/on-loopback.sh.")
		os.Exit(1)
	}
	m.Run()
}

// world is a Rancher whose local cluster is the sandbox's admin cluster.
type world struct {
	t     *testing.T
	local *object.Client
	// dir holds each program's log and root folder.
	dir string
	// token is an administrator's, for Rancher's API.
	token string
}

// start runs a program until the test ends or stop is called. If the test fails, it shows the end of the program's log.
func (w *world) start(name string, cmd *exec.Cmd) (stop func()) {
	path := filepath.Join(w.dir, name+".log")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(w.t, err)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(w.t, cmd.Start())
	require.NoError(w.t, log.Close())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	w.t.Cleanup(func() {
		stop()
		if text := w.log(name); w.t.Failed() {
			w.t.Logf("the end of the log of %s:\n%s", name, text[max(0, len(text)-4000):])
		}
	})
	return stop
}

func (w *world) log(name string) string {
	text, _ := os.ReadFile(filepath.Join(w.dir, name+".log"))
	return string(text)
}

// run runs a command that must succeed, and returns its output.
func (w *world) run(program string, args ...string) string {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), waitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+harness.AdminKubeconfig(w.t)), &stdout, &stderr
	require.NoError(w.t, cmd.Run(), "%s %v:\n%s%s", program, args, &stdout, &stderr)
	return stdout.String()
}

func (w *world) slipway(args ...string) string {
	w.t.Helper()
	return w.run(harness.Slipway(w.t), args...)
}

// await waits until a CEL expression holds for an object.
func (w *world) await(client *object.Client, ref object.Ref, expression string) {
	w.t.Helper()
	check, err := object.Expression(expression)
	require.NoError(w.t, err)
	ctx, cancel := context.WithTimeout(w.t.Context(), waitTimeout)
	defer cancel()
	require.NoError(w.t, client.Wait(ctx, ref, check))
}

// write makes files under a folder. A name that ends in a slash is a folder.
func (w *world) write(dir string, files map[string]string) {
	for name, text := range files {
		folder, file := filepath.Split(name)
		require.NoError(w.t, os.MkdirAll(filepath.Join(dir, folder), 0o755))
		if file != "" {
			require.NoError(w.t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
		}
	}
}

func (w *world) read(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(w.t, err)
	return string(text)
}
