package process

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	restartDelay = 2 * time.Second
	startTimeout = 3 * time.Minute
)

// Spec describes a program to run.
type Spec struct {
	Path string
	Args []string
	// Env is added to this process's environment.
	Env []string
	// Log is the file that the program's output is appended to.
	Log string
}

// Process is a program that is started again whenever it exits, until Stop.
type Process struct {
	spec    Spec
	current atomic.Pointer[os.Process]
	stop    context.CancelFunc
	stopped chan struct{}
	// exited is done once the program has exited for the first time.
	exited context.Context
}

// Start runs a program in the group.
func (g *Group) Start(spec Spec) (*Process, error) {
	ctx, stop := context.WithCancel(context.Background())
	cmd, err := g.launch(ctx, spec)
	if err != nil {
		stop()
		return nil, err
	}
	exited, markExited := context.WithCancelCause(context.Background())
	p := &Process{spec: spec, stop: stop, stopped: make(chan struct{}), exited: exited}
	p.current.Store(cmd.Process)
	go func() {
		defer close(p.stopped)
		for {
			if err == nil {
				err = cmd.Wait()
			}
			markExited(err)
			select {
			case <-ctx.Done():
				return
			case <-time.After(restartDelay):
			}
			slog.Warn("starting a program again", "log", spec.Log, "error", err)
			cmd, err = g.launch(ctx, spec)
			if err == nil {
				p.current.Store(cmd.Process)
			}
		}
	}()
	return p, nil
}

func (g *Group) launch(ctx context.Context, spec Spec) (*exec.Cmd, error) {
	log, err := os.OpenFile(spec.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.CommandContext(ctx, spec.Path, spec.Args...)
	cmd.Env = append(os.Environ(), spec.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", filepath.Base(spec.Path), err)
	}
	return cmd, nil
}

// Stop kills the programs and waits for them. They keep no state, so none needs to exit gracefully.
func Stop(processes ...*Process) {
	var wg sync.WaitGroup
	for _, p := range processes {
		if p != nil {
			p.stop()
			wg.Go(func() { <-p.stopped })
		}
	}
	wg.Wait()
}

// Signal sends a signal to the program.
func (p *Process) Signal(signal os.Signal) error {
	return p.current.Load().Signal(signal)
}

// Await calls ready until it succeeds. It fails, quoting the program's log, if the program exits or takes too long.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	name := filepath.Base(p.spec.Path)
	deadline := time.After(startTimeout)
	for {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := ready(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited.Done():
			return fmt.Errorf("%s exited (%w); its log ends:\n%s", name, context.Cause(p.exited), Tail(p.spec.Log))
		case <-deadline:
			return fmt.Errorf("%s is not ready after %s (%w); its log ends:\n%s", name, startTimeout, err, Tail(p.spec.Log))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Tail returns the last lines of a log file.
func Tail(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return lastLines(data)
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
