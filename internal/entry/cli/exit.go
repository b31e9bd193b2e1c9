package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/driver"
)

// exitCode is an error that only sets the exit code, for a command that has already printed why.
type exitCode int

const (
	exitFailed   exitCode = 1
	exitBadInput exitCode = 2
	exitChanges  exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// report prints a command's error and returns its exit code.
func (o *rootOptions) report(ctx context.Context, cmd *cobra.Command, err error) exitCode {
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return code
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		o.streams.Notef("Interrupted.")
		return exitFailed
	}
	text := err.Error()
	if o.streams.ShowSensitive {
		text = driver.Details(err)
	}
	o.streams.Message("error: ", text)
	if !o.parsed {
		o.streams.Notef("See %q.", cmd.CommandPath()+" --help")
	}
	if !o.parsed || problem.Is(err) {
		return exitBadInput
	}
	return exitFailed
}

// withRerunHint tells the user what to run to continue, if Ctrl-C or --timeout caused err.
func withRerunHint(ctx context.Context, streams *ui.Streams, err error, rerun string) error {
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		streams.Notef("Interrupted. Nothing is lost: run %s, and it continues from here.", rerun)
		return exitFailed
	}
	return fmt.Errorf("%w\n--timeout has passed; run %s, and it continues from here", err, rerun)
}
