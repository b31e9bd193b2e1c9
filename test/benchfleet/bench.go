package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"slipway.dev/slipway/pkg/object"
)

// bench is what the phases share.
type bench struct {
	options
	dir, kubeconfig, registry string
	admin                     *object.Client

	simulator *simulator
	operators []*operator
	// namespace holds the records that are being worked on.
	namespace string
	// published counts the platform's versions.
	published int
	// installed is the size of the simulated fleet, and installedAt is when it reached that.
	installed   int
	installedAt time.Time

	results map[string]float64
	// readErr is the first failure to read a metric, so that callers need not check each read. save reports it.
	readErr error
}

func newBench(ctx context.Context, o options) (*bench, error) {
	sandbox := os.Getenv("SLIPWAY_SANDBOX_DIR")
	if sandbox == "" {
		return nil, errors.New(`SLIPWAY_SANDBOX_DIR is not set; run "make bench-fleet"`)
	}
	b := &bench{options: o, kubeconfig: filepath.Join(sandbox, "kubeconfig"), results: map[string]float64{}}
	config, err := clientcmd.BuildConfigFromFlags("", b.kubeconfig)
	if err != nil {
		return nil, err
	}
	b.registry, err = b.output(ctx, "slipway-sandbox", "status", "-o", "registry")
	if err != nil {
		return nil, err
	}
	b.admin, err = object.NewClient(config, object.WatchNarrowly())
	if err != nil {
		return nil, err
	}
	b.dir, err = os.MkdirTemp("", "bench-fleet")
	if err != nil {
		return nil, err
	}
	return b, os.MkdirAll(cmp.Or(b.profiles, b.dir), 0o750)
}

func (b *bench) close() {
	b.stopOperators()
	if b.simulator != nil {
		stop(b.simulator.cmd)
	}
	b.admin.Close()
	_ = os.RemoveAll(b.dir)
}

func (b *bench) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+b.kubeconfig), os.Stderr
	return cmd
}

func (b *bench) output(ctx context.Context, program string, args ...string) (string, error) {
	cmd := b.command(ctx, program, args...)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}

func stop(cmd *exec.Cmd) {
	_ = cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	_ = cmd.Wait()
}

func (b *bench) record(key string, value float64) {
	if b.readErr == nil {
		b.results[key] = math.Round(value*1000) / 1000
		fmt.Printf("%-40s %v\n", key, b.results[key])
	}
}

func (b *bench) save() error {
	data, err := json.MarshalIndent(b.results, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(b.readErr, os.WriteFile(b.out, append(data, '\n'), 0o600))
}

// noteReadErr keeps the first failure to read a metric. Nothing more is recorded in that phase.
func (b *bench) noteReadErr(err error) {
	if err != nil && b.readErr == nil {
		b.readErr = err
		log.Print(err)
	}
}
