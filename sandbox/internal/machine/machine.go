// Package machine runs a Kubernetes node in namespaces of its own: a Debian system with containerd, the kubelet, kubeadm
// and cloud-init. This file is the host's side, boot_linux.go enters the namespaces, and files/ is what runs in them.
package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"

	"slipway.dev/slipway/sandbox/internal/cgroup"
	"slipway.dev/slipway/sandbox/internal/network"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// Command is the hidden subcommand that must call Boot.
const Command = "boot"

// Spec describes a machine.
type Spec struct {
	// Dir must not exist. It will hold the machine's disk and logs.
	Dir      string
	Hostname string
	// ProviderID may be empty.
	ProviderID string
	// UserData is for cloud-init.
	UserData []byte
	// RegistryCA signed the certificate of the sandbox's registry.
	RegistryCA []byte
	Root       programs.Root
	// Kubernetes is a folder with kubeadm, kubectl and kubelet.
	Kubernetes string
	// Cgroup must not exist.
	Cgroup cgroup.Group
}

// bootSpec is what Boot reads from its argument.
type bootSpec struct {
	Hostname, Kubernetes string
	Cgroup               cgroup.Group
}

// Machine is a machine that was started. It ends with this process, however that ends.
type Machine struct {
	Address netip.Addr

	spec Spec
	init *os.Process
	// stdin is the pipe whose closing ends the machine's first process.
	stdin io.Closer
	ended context.Context
}

// Start powers a machine on, and returns before it has booted. If it fails, nothing is left.
func Start(spec Spec, net *network.Network) (m *Machine, err error) {
	namespace, address, err := net.Attach()
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	defer func() {
		if err != nil {
			err = errors.Join(err, spec.Cgroup.Remove(), os.RemoveAll(spec.Dir))
		}
	}()
	if err := errors.Join(writeDisk(spec, address, net.Resolver), spec.Cgroup.Create()); err != nil {
		return nil, err
	}
	cmd, err := bootCommand(spec)
	if err != nil {
		return nil, err
	}
	console, err := os.Create(consolePath(spec.Dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = console.Close() }()
	cmd.Stdout, cmd.Stderr = console, console
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := namespace.Do(cmd.Start); err != nil {
		return nil, fmt.Errorf("starting a machine: %w", err)
	}
	ended, markEnded := context.WithCancelCause(context.Background())
	go func() { markEnded(cmd.Wait()) }()
	return &Machine{Address: address, spec: spec, init: cmd.Process, stdin: stdin, ended: ended}, nil
}

func bootCommand(spec Spec) (*exec.Cmd, error) {
	argument, err := json.Marshal(bootSpec{Hostname: spec.Hostname, Kubernetes: spec.Kubernetes, Cgroup: spec.Cgroup})
	if err != nil {
		return nil, err
	}
	// This path works even if the program's file has since been replaced.
	cmd := exec.Command("/proc/self/exe", Command, string(argument))
	cmd.Dir, cmd.SysProcAttr = spec.Dir, inNewNamespaces()
	return cmd, nil
}

func consolePath(dir string) string { return filepath.Join(dir, "console.log") }

// Running returns a context that ends when the machine does.
func (m *Machine) Running() context.Context { return m.ended }

// Bootstrapped reports whether the bootstrap data has run to its end. It returns an error if that failed, or if the machine has ended.
func (m *Machine) Bootstrapped() (bool, error) {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(m.spec.Dir, "var", "lib", name))
		return err == nil
	}
	console := consolePath(m.spec.Dir)
	switch {
	case m.ended.Err() != nil:
		return false, fmt.Errorf("the machine stopped (%w); %s ends:\n%s", context.Cause(m.ended), console, process.Tail(console))
	case has("bootstrap-failed"):
		return false, fmt.Errorf("the bootstrap data failed; %s ends:\n%s", console, process.Tail(console))
	}
	return has("bootstrap-succeeded"), nil
}

// Delete powers the machine off, with no warning to its processes, and erases it.
func (m *Machine) Delete() error {
	_ = m.init.Kill() // It may have ended already.
	_ = m.stdin.Close()
	if err := m.spec.Cgroup.Remove(); err != nil {
		return err
	}
	<-m.ended.Done()
	return os.RemoveAll(m.spec.Dir)
}
