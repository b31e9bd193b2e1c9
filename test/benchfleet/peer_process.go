package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// peerProgram is the command of github.com/projectsveltos/addon-controller.
const peerProgram = "addon-controller"

// start runs the controller so that it listens on nothing, and dials only the sandbox's API servers and registry.
func (p *peer) start(ctx context.Context, program string) error {
	logs, err := os.CreateTemp(cmp.Or(p.profiles, p.dir), "sveltos-*.log")
	if err != nil {
		return err
	}
	defer func() { _ = logs.Close() }()
	home, err := os.MkdirTemp(p.dir, "sveltos")
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program,
		"--disable-telemetry", "--helm-chart-update-check-interval=0", "--diagnostics-address=0", "--health-addr=0",
		"--kube-api-qps=-1", // Slipway does not limit its own requests either.
	)
	// It inherits no variable, so it finds none of the user's Helm repositories, logins or proxies.
	cmd.Env = []string{"KUBECONFIG=" + p.kubeconfig, "NAMESPACE=" + peerNamespace, "HOME=" + home, "TMPDIR=" + home}
	cmd.Stdout, cmd.Stderr = logs, logs
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, make(chan struct{})
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // whileAlive reports how it ended.
	}()
	return nil
}

func (p *peer) stop() {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
		<-p.exited
	}
}

// whileAlive calls wait with a context that ends after waitTimeout, or when the controller exits.
func (p *peer) whileAlive(ctx context.Context, wait func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	done := make(chan error)
	go func() { done <- wait(ctx) }()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("%w; -profiles keeps Sveltos's log", err)
		}
		return nil
	case <-p.exited:
		cancel()
		<-done
		return fmt.Errorf("%s ended with %s; -profiles keeps its log", peerProgram, p.cmd.ProcessState)
	}
}
