package rancher

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/rancher/kontainer-engine/types"

	"slipway.dev/slipway/pkg/driver"
)

// If an update of a provisioned cluster fails, Rancher 2.15.0 drops the error, continues with an empty token and panics,
// again after each restart. So once Rancher has a token, Update and PostCheck never fail: they run in a worker process,
// and if that fails in any way, they reply with what Rancher has stored.

// provisioned reports whether a PostCheck has ever succeeded for the cluster.
func provisioned(info *types.ClusterInfo) bool { return info.GetServiceAccountToken() != "" }

// WorkerArgument is the only argument of a process that must call RunWorker.
const WorkerArgument = "rancher-worker"

type method string

const (
	methodUpdate        method = "Update"
	methodPostCheck     method = "PostCheck"
	methodReportFailure method = "ReportFailure"
)

// workerCall is what a worker process reads from its standard input.
type workerCall struct {
	Method  method
	Info    *types.ClusterInfo
	Options *types.DriverOptions
	// Failure is the error that methodReportFailure writes to the record.
	Failure *failure
}

// workerResult is what a worker process writes to its standard output.
type workerResult struct {
	Info    *types.ClusterInfo
	Failure *failure
}

// failure is an error in a form that can pass between processes.
type failure struct {
	Message string
	Invalid bool
}

func (f *failure) Error() string { return f.Message }

func asFailure(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok || err == nil {
		return f
	}
	return &failure{Message: err.Error(), Invalid: driver.IsInvalid(err)}
}

// callWorker makes a call in a child process. A panic in any goroutine, a fatal runtime error or code that ignores its
// deadline then becomes an error, and the process that Rancher talks to can still answer.
func (a *adapter) callWorker(ctx context.Context, timeout time.Duration, call workerCall) (*types.ClusterInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var output bytes.Buffer
	// Rancher's jail has no /proc, which os.Executable needs. Rancher starts the driver by its path.
	worker := exec.CommandContext(ctx, os.Args[0], WorkerArgument)
	worker.Stdout, worker.Stderr, worker.WaitDelay = &output, os.Stderr, requestTimeout
	input, err := worker.StdinPipe()
	if err == nil {
		err = worker.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the driver's worker process: %w", err)
	}
	a.log.Info("started a worker process", "method", call.Method, "pid", worker.Process.Pid)

	sendErr := json.NewEncoder(input).Encode(call)
	if err := errors.Join(worker.Wait(), sendErr, ctx.Err()); err != nil {
		return nil, fmt.Errorf("the driver's worker process ended early, and Rancher's log may say why: %w", err)
	}
	var result workerResult
	if err := json.Unmarshal(output.Bytes(), &result); err != nil {
		return nil, fmt.Errorf("reading the result of the driver's worker process: %w", err)
	}
	if result.Failure != nil {
		return nil, result.Failure
	}
	return result.Info, nil
}

// RunWorker makes one call for the process that runs Serve. It returns at once when input is closed, which happens when
// Rancher kills that process, and the caller must then exit.
func RunWorker(ctx context.Context, input io.Reader, output io.Writer) error {
	var call workerCall
	if err := json.NewDecoder(input).Decode(&call); err != nil {
		return fmt.Errorf("reading the driver's call: %w", err)
	}
	ended := make(chan error, 2)
	go func() {
		_, _ = io.Copy(io.Discard, input) // A read error also means that the parent is gone.
		ended <- errors.New("the driver's process has ended")
	}()
	go func() {
		info, err := newAdapter().dispatch(ctx, call)
		ended <- json.NewEncoder(output).Encode(workerResult{Info: info, Failure: asFailure(err)})
	}()
	return <-ended
}

func (a *adapter) dispatch(ctx context.Context, call workerCall) (*types.ClusterInfo, error) {
	switch call.Method {
	case methodUpdate:
		return a.update(ctx, call.Info, call.Options)
	case methodPostCheck:
		return a.postCheck(ctx, call.Info)
	case methodReportFailure:
		return nil, a.reportFailure(ctx, call.Info, call.Options, call.Failure)
	}
	return nil, fmt.Errorf("this driver has no method %q", call.Method)
}
