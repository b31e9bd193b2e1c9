package bounded

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// process is the parent's side of a subprocess. While it is idle, no goroutine serves it.
type process struct {
	command *exec.Cmd
	stdin   io.Writer
	// output carries the subprocess's responses and, if it crashes, what the Go runtime prints.
	output *bufio.Reader
	ready  bool
	// expiry stops the process while it is idle.
	expiry *time.Timer
}

func startProcess(group string) (*process, error) {
	if programErr != nil {
		return nil, programErr
	}
	// Another file at the program's path would not know the same tasks.
	now, err := os.Stat(programPath)
	if err != nil || !os.SameFile(now, programInfo) {
		return nil, fmt.Errorf("%s was replaced or removed while it ran; start it again", programPath)
	}
	command := &exec.Cmd{
		Path: programPath, Args: []string{"slipway-subprocess", group},
		// With two threads, the limits are checked even while the task is in a call that cannot be preempted.
		Env: append(os.Environ(), groupVariable+"="+group, "GOMAXPROCS=2", "GOTRACEBACK=none"),
	}
	stdin, inErr := command.StdinPipe()
	output, outErr := command.StdoutPipe()
	command.Stderr = command.Stdout
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return nil, err
	}
	return &process{command: command, stdin: stdin, output: bufio.NewReader(output)}, nil
}

// run returns the last response to a request. After an error the process cannot be used again.
func (p *process) run(ctx context.Context, r request) (response, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Limits.WallTime, fmt.Errorf("it did not end within %s", r.Limits.WallTime))
	defer cancel()
	stopWatching := context.AfterFunc(ctx, p.kill)

	var at string
	result, err := p.exchange(r, func(file string) { at = file })
	switch {
	case err != nil:
		err = p.whyExited(r.Limits, err)
	case result.Limit != nil:
		err = result.Limit
	}
	if !stopWatching() {
		return response{}, context.Cause(ctx)
	}
	limit, exceeded := errors.AsType[*LimitError](err)
	if exceeded && limit.File == "" {
		limit.File = at
	}
	return result, err
}

func (p *process) exchange(r request, progress func(file string)) (response, error) {
	for !p.ready {
		line, err := p.output.ReadString('\n')
		if err != nil {
			return response{}, err
		}
		p.ready = line == readyLine+"\n"
	}
	if err := cbor.NewEncoder(p.stdin).Encode(r); err != nil {
		return response{}, err
	}
	for {
		result, err := readResponse(p.output)
		if err != nil || result.At == "" {
			return result, err
		}
		progress(result.At)
	}
}

// whyExited waits for a process that has stopped answering. It repeats nothing that the process printed, since a panic
// may quote the input.
func (p *process) whyExited(l limits, cause error) error {
	printed, _ := io.ReadAll(io.LimitReader(p.output, 64<<10)) // What could be read is enough.
	p.stop()
	code := p.command.ProcessState.ExitCode()
	switch {
	case code == exitCPU:
		return limitError("it takes more than the limit of %.0f s of CPU time; "+
			"look for a loop or a recursion that does not end", l.CPU.Seconds())
	case code == exitMemory, bytes.Contains(printed, []byte("out of memory")),
		bytes.Contains(printed, []byte("cannot allocate memory")):
		return limitError("it needs more than the limit of %d MiB of memory; "+
			"look for a value that keeps growing, or one that refers to itself", l.Memory>>20)
	case bytes.Contains(printed, []byte("stack overflow")):
		return limitError("it nests past the limit of %d MiB of stack; "+
			"look for a template or a value that refers to itself", maxStack>>20)
	}
	return fmt.Errorf("%s: %w", p.command.ProcessState, cause)
}

func (p *process) kill() { _ = p.command.Process.Kill() } // It may have exited already.

// stop kills the process and waits for it. It may be called again.
func (p *process) stop() {
	if p.command.ProcessState == nil {
		p.kill()
		_ = p.command.Wait() // ProcessState says how it ended.
	}
}

// The running executable is found at start-up, before the working directory changes or the file is replaced.
var programPath, programInfo, programErr = findProgram()

func findProgram() (string, os.FileInfo, error) {
	// This path leads to the running program even after its file was replaced or deleted.
	path := "/proc/self/exe"
	_, err := os.Stat(path)
	if err != nil {
		path, err = os.Executable()
	}
	if err != nil {
		return "", nil, fmt.Errorf("this program's file cannot be found: %w", err)
	}
	info, err := os.Stat(path)
	return path, info, err
}
