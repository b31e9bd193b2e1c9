package faults

import (
	"bytes"
	"context"
	"os/exec"

	"github.com/stretchr/testify/require"

	"slipway.dev/slipway/test/harness"
)

// process is the binary, running in the background.
type process struct {
	// exited is closed once err and output may be read.
	exited chan struct{}
	err    error
	output bytes.Buffer
}

// spawn starts the binary. Ending alive kills it with SIGKILL.
func (sc *scenario) spawn(alive context.Context, args ...string) *process {
	p := &process{exited: make(chan struct{})}
	cmd := exec.Command(harness.Slipway(sc), args...)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	require.NoError(sc, cmd.Start())
	// Unlike exec.CommandContext, this lets alive end before the start.
	context.AfterFunc(alive, func() { _ = cmd.Process.Kill() })
	go func() { defer close(p.exited); p.err = cmd.Wait() }()
	return p
}

// wait returns what the process has printed. A nil process has printed nothing.
func (p *process) wait() string {
	if p == nil {
		return ""
	}
	<-p.exited
	return p.output.String()
}
