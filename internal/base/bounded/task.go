// Package bounded runs pure functions of untrusted input in a subprocess, under limits of CPU time and memory. Go can
// neither stop a goroutine nor recover from running out of memory or stack, but it can kill a process.
//
// The subprocess is the running program, started again. It never reaches main, because Group.Serve takes it over while
// packages are initialized. So a test binary, or a program that embeds Slipway, needs no code for it.
//
// task.go and process.go are the parent's side, and serve.go is the subprocess's.
package bounded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/semaphore"

	"slipway.dev/slipway/internal/base/problem"
)

// Group is the tasks of one package, which share subprocesses. The package must call Serve from an init function.
type Group struct {
	// Name must be unique in the program.
	Name string

	tasks []func(*Call, cbor.RawMessage) (any, error)
	idle  idleProcesses
}

// Task is a function that runs in a subprocess. Its input and output are copied as CBOR, which follows json tags and,
// unlike JSON, tells an integer from a float. A run may be started again, so the function must have no side effect.
type Task[In, Out any] struct {
	group *Group
	index int
}

// Define adds a task to a group. It must initialize a package-level variable, so that every process has the same tasks.
func Define[In, Out any](group *Group, run func(*Call, In) (Out, error)) Task[In, Out] {
	group.tasks = append(group.tasks, func(call *Call, input cbor.RawMessage) (any, error) {
		var in In
		if err := decoding.Unmarshal(input, &in); err != nil {
			return nil, err
		}
		return run(call, in)
	})
	return Task[In, Out]{group: group, index: len(group.tasks) - 1}
}

// Run runs the task, and returns at once when ctx ends. Past a limit it returns a *LimitError that names the task's last
// Call.At, or else name. Of the task's own error only the text is kept.
func (t Task[In, Out]) Run(ctx context.Context, name string, in In) (out Out, err error) {
	input, err := cbor.Marshal(in)
	if err != nil {
		return out, problem.At(name, 0, "%v", err)
	}
	result, err := t.group.run(ctx, request{Task: t.index, Input: input})
	limit, exceeded := errors.AsType[*LimitError](err)
	switch {
	case ctx.Err() != nil:
		return out, fmt.Errorf("%s: %w", name, context.Cause(ctx))
	case exceeded:
		return out, &LimitError{File: cmp.Or(limit.File, name), Reason: limit.Reason}
	case err != nil:
		return out, fmt.Errorf("%s: %w: %w", name, ErrSubprocess, err)
	case result.Failure != "":
		return out, errors.New(result.Failure)
	}
	err = decoding.Unmarshal(result.Output, &out)
	return out, err
}

// Call is one run of a task, as the task sees it.
type Call struct {
	limits limits
	send   func(response)
}

// Final reports whether this run has the full limits, so that exceeding one is an error. Nearly all runs are not final,
// and those may skip work that only serves At.
func (c *Call) Final() bool { return c.limits.Final }

// At names the file that the task is about to work on, for the error if it exceeds a limit.
func (c *Call) At(file string) {
	if c.Final() {
		c.send(response{At: file})
	}
}

const idleTimeout = 30 * time.Second

// These are global because the memory that they guard is the whole program's. A quick run takes one slot, and a full
// run takes all but one.
var (
	slotCount = int64(min(max(runtime.GOMAXPROCS(0), 2), 4))
	slots     = semaphore.NewWeighted(slotCount)
	fullRuns  = semaphore.NewWeighted(1)
)

func (g *Group) run(ctx context.Context, r request) (response, error) {
	result, err := g.runWithin(ctx, r, quickLimits, 1)
	if err == nil || ctx.Err() != nil {
		return result, err
	}
	// This also retries a run whose process was killed from outside.
	if err := fullRuns.Acquire(ctx, 1); err != nil {
		return response{}, err
	}
	defer fullRuns.Release(1)
	return g.runWithin(ctx, r, fullLimits, slotCount-1)
}

func (g *Group) runWithin(ctx context.Context, r request, l limits, weight int64) (result response, err error) {
	if err := slots.Acquire(ctx, weight); err != nil {
		return response{}, err
	}
	defer slots.Release(weight)

	// A full run has a process of its own, which then gives its memory back.
	var p *process
	if !l.Final {
		p = g.idle.take()
	}
	if p == nil {
		p, err = startProcess(g.Name)
		if err != nil {
			return response{}, err
		}
	}
	r.Limits = l
	result, err = p.run(ctx, r)
	if err != nil || l.Final {
		p.stop()
	} else {
		g.idle.keep(p)
	}
	return result, err
}

// idleProcesses keeps subprocesses between runs, each for idleTimeout.
type idleProcesses struct {
	mu        sync.Mutex
	processes []*process
}

// take returns the process that was used last, so that those which are not needed expire. It returns nil if there is none.
func (i *idleProcesses) take() *process {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.processes) == 0 {
		return nil
	}
	last := i.processes[len(i.processes)-1]
	i.processes = i.processes[:len(i.processes)-1]
	last.expiry.Stop()
	return last
}

func (i *idleProcesses) keep(p *process) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.processes = append(i.processes, p)
	p.expiry = time.AfterFunc(idleTimeout, func() { i.expire(p) })
}

func (i *idleProcesses) expire(p *process) {
	i.mu.Lock()
	defer i.mu.Unlock()
	at := slices.Index(i.processes, p)
	if at >= 0 {
		i.processes = slices.Delete(i.processes, at, at+1)
		p.stop()
	}
}
