package bounded

import (
	"errors"
	"fmt"
	"time"

	"slipway.dev/slipway/internal/base/problem"
)

// ErrSubprocess marks a failure that is not known to be the input's fault, such as a subprocess that cannot start.
var ErrSubprocess = errors.New("the subprocess that works on it failed")

// limits are what one run may use.
type limits struct {
	CPU    time.Duration
	Memory int
	// WallTime ends a run that waits for something and uses no CPU.
	WallTime time.Duration
	Final    bool
}

// A task runs under quickLimits first, in parallel with others. If it exceeds one of them, it is started again under
// fullLimits, which only one task may use at a time. So bad input for many clusters neither adds up in memory nor keeps
// the other tasks waiting.
var (
	quickLimits = limits{CPU: 2 * time.Second, Memory: quickMemory, WallTime: 30 * time.Second}
	fullLimits  = limits{CPU: 30 * time.Second, Memory: fullMemory, WallTime: 5 * time.Minute, Final: true}
)

const (
	quickMemory, fullMemory = 128 << 20, 512 << 20
	// MaxMemory is the most that the running tasks may use together: one full run, and one quick one beside it.
	MaxMemory = fullMemory + quickMemory

	maxStack  = 64 << 20
	maxOutput = 64 << 20
)

// A subprocess that exceeds a limit exits with one of these codes.
const (
	exitCPU = 80 + iota
	exitMemory
)

// LimitError is bad input that takes more time, memory or space than it may. A task may return one for a limit of its own.
type LimitError struct {
	File, Reason string
}

func (e *LimitError) Error() string { return e.Unwrap().Error() }

// Unwrap marks the error as bad input.
func (e *LimitError) Unwrap() error { return problem.At(e.File, 0, "%s", e.Reason) }

func limitError(format string, a ...any) error { return &LimitError{Reason: fmt.Sprintf(format, a...)} }
