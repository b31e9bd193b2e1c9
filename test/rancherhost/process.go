package rancherhost

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rancher/kontainer-engine/types"
	"github.com/stretchr/testify/require"
)

const nobody = 65534

// makeJail makes a root with less in it than Rancher's: no libraries, no devices, no /proc and nothing writable.
func makeJail(t testing.TB) string {
	jail := t.TempDir()
	for _, dir := range []string{"", "usr", "usr/bin", "etc", "tmp"} {
		require.NoError(t, os.MkdirAll(filepath.Join(jail, dir), 0o755))
		require.NoError(t, os.Chmod(filepath.Join(jail, dir), 0o755))
	}
	require.NoError(t, os.WriteFile(filepath.Join(jail, "etc", "hosts"), []byte("127.0.0.1 localhost\n"), 0o644))
	return jail
}

// process is one run of the driver.
type process struct {
	command *exec.Cmd
	exited  chan struct{}
	client  types.CloseableDriver
}

func (h *Host) start() (*process, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(address)
	p := &process{command: h.command(port), exited: make(chan struct{})}
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // It ends by SIGKILL.
	}()
	if err := p.connect(h.t.Context(), address); err != nil {
		p.stop()
		return nil, fmt.Errorf("the driver did not start: %w\n%s", err, h.Log())
	}
	return p, nil
}

// tryJail reports why the driver cannot be jailed: that takes root, with rights that some containers withhold.
func (h *Host) tryJail() error {
	command := h.command("version")
	command.Stdout, command.Stderr = io.Discard, io.Discard
	if err := command.Start(); err != nil {
		return err
	}
	_ = command.Wait() // Only the start matters here; the tests check that the driver works in the jail.
	return nil
}

func (h *Host) command(argument string) *exec.Cmd {
	command := exec.Command(filepath.Join(h.jail, h.program()), argument)
	command.SysProcAttr = &syscall.SysProcAttr{}
	if !h.unjailed {
		command = exec.Command(h.program(), argument)
		command.SysProcAttr = &syscall.SysProcAttr{Chroot: h.jail, Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	endWithTest(command.SysProcAttr)
	command.Dir, command.Stdout, command.Stderr = "/", h, h
	command.Env = []string{"PATH=/usr/bin", "PWD=/"}
	for name := range strings.SplitSeq(cmp.Or(h.Env["CATTLE_WHITELIST_ENVVARS"], "HTTP_PROXY,HTTPS_PROXY,NO_PROXY"), ",") {
		if value := h.Env[name]; value != "" {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	return command
}

// connect polls the port, where Rancher would sleep for a fixed time, and then makes Rancher's first call.
func (p *process) connect(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 90*time.Second)
	defer cancel()
	for {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			_ = connection.Close()
			break
		}
		select {
		case <-p.exited:
			return fmt.Errorf("it ended with %s", p.command.ProcessState)
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
	var err error
	p.client, err = types.NewClient("", address)
	if err != nil {
		return err
	}
	_, err = p.client.GetCapabilities(ctx)
	return err
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // It may have ended already.
	<-p.exited
}

func (p *process) stop() {
	p.kill()
	if p.client != nil {
		_ = p.client.Close()
	}
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
