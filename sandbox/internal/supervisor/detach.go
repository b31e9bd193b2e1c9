package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"slipway.dev/slipway/sandbox/internal/control"
	"slipway.dev/slipway/sandbox/internal/home"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

// Command is the hidden subcommand that must call Main.
const Command = "supervise"

// The supervisor inherits the folder's lock, and a pipe on which it reports the progress of its start.
const (
	lockFD   = 3
	reportFD = 4
)

// startOptions is what the supervisor reads from its standard input. If that closes before the sandbox is ready,
// Up has been killed, and the supervisor exits.
type startOptions struct {
	Dir      home.Dir
	Options  control.Options
	Programs programs.All
}

type report struct {
	Progress, Error string
	Ready           bool
}

// spawn starts a supervisor and prints its progress until it is ready. If it fails, the supervisor has ended.
func spawn(ctx context.Context, lock *os.File, given startOptions, progress io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(given.Dir.Log(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	reports, reporter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = reports.Close() }()

	cmd := exec.Command(self, Command)
	cmd.Dir = given.Dir.State()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{lock, reporter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	_ = reporter.Close()
	if err != nil {
		return err
	}
	terminate := func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
	stopWatching := context.AfterFunc(ctx, terminate)
	err = json.NewEncoder(stdin).Encode(given)
	if err == nil {
		err = relayReports(reports, given.Dir, progress)
	}
	if interrupted := !stopWatching(); interrupted {
		err = errors.New("interrupted; nothing is left running")
	}
	if err != nil {
		terminate()
		_ = cmd.Wait()
	}
	return err
}

func relayReports(reports io.Reader, dir home.Dir, progress io.Writer) error {
	for decoder := json.NewDecoder(reports); ; {
		var r report
		switch err := decoder.Decode(&r); {
		case err != nil:
			return fmt.Errorf("the supervisor ended; its log ends:\n%s", process.Tail(dir.Log()))
		case r.Error != "":
			return errors.New(r.Error)
		case r.Ready:
			return nil
		}
		_, _ = fmt.Fprintln(progress, r.Progress)
	}
}

// Main is the supervisor's side of Up. It runs the sandbox until the context ends.
func Main(ctx context.Context) error {
	var given startOptions
	if err := json.NewDecoder(os.Stdin).Decode(&given); err != nil || given.Dir == "" {
		return errors.New("this command is only for `slipway sandbox up` to run")
	}
	// The lock is not wrapped in an os.File, whose finalizer could close it before this process ends.
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(reportFD)
	if _, err := syscall.Pwrite(lockFD, fmt.Append(nil, os.Getpid()), 0); err != nil {
		return err
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	reports := json.NewEncoder(os.NewFile(reportFD, "reports"))
	send := func(r report) {
		slog.Info("starting", "report", r)
		_ = reports.Encode(r) // If Up is gone, the end of the standard input cancels ctx.
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ready atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		if !ready.Load() {
			cancel()
		}
	}()
	err := run(ctx, given, func(line string) { send(report{Progress: line}) }, func() {
		ready.Store(true)
		send(report{Ready: true})
	})
	if ready.Load() && ctx.Err() != nil {
		return nil
	}
	send(report{Error: err.Error()})
	return err
}
