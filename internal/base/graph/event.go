package graph

import (
	"context"
	"fmt"
	"strings"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
)

// State is the phase of a step.
type State string

// A step is Pending, then Blocked or Running, and then ends in one of the others.
const (
	Pending State = "Pending"
	Blocked State = "Blocked"
	Running State = "Running"
	Ready   State = "Ready"
	Failed  State = "Failed"
	Held    State = "Held"
	Skipped State = "Skipped"
)

// Event is a change in a step's state or message.
type Event struct {
	Step    string
	State   State
	Message string
}

type (
	observerKey struct{}
	stepKey     struct{}
)

// WithObserver returns a context under which Run, also when nested, calls observe with each event, from many goroutines.
func WithObserver(ctx context.Context, observe func(Event)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// StepOf returns the name of the running step that ctx belongs to, or "".
func StepOf(ctx context.Context) string {
	step, _ := ctx.Value(stepKey{}).(string)
	return step
}

// Report sets the message of the running step that ctx belongs to.
func Report(ctx context.Context, message string) {
	if step := StepOf(ctx); step != "" {
		emit(ctx, Event{Step: step, State: Running, Message: message})
	}
}

// Some names the first few of many things, for a step's message.
func Some(names []string) string {
	const shown = 10
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func emit(ctx context.Context, event Event) {
	if event.State != Pending {
		// The step has redacted its own message.
		log := logging.From(logging.With(ctx, "step", event.Step))
		log.Debug("step changed", "state", event.State, "message", problem.Text(event.Message))
	}
	if observe, _ := ctx.Value(observerKey{}).(func(Event)); observe != nil {
		observe(event)
	}
}

// Skip returns the error with which a step says that it could not be done and is optional. Its dependants still run.
func Skip(format string, a ...any) error {
	return &skipError{state: Skipped, message: fmt.Sprintf(format, a...)}
}

// Hold returns the error with which a step says that it is held, and changed nothing. Its dependants still run.
func Hold(format string, a ...any) error {
	return &skipError{state: Held, message: fmt.Sprintf(format, a...)}
}

type skipError struct {
	state   State
	message string
}

func (p *skipError) Error() string { return p.message }
