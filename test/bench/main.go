// Bench times Slipway, the helm CLI and Flux from an empty cluster to a ready platform.
//
// It needs a running sandbox and the corpus; `make bench` starts the sandbox. docs/reference/performance.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

type options struct {
	contenders, slipway, work, out, chart string
	runs                                  int
	timeout                               time.Duration
	resume                                bool
}

func main() {
	var o options
	flag.StringVar(&o.contenders, "contenders", "", "whom to time, as NAME or NAME:RUNS, with commas between; by default all that can run here")
	flag.IntVar(&o.runs, "runs", 3, "runs of each contender")
	flag.DurationVar(&o.timeout, "timeout", 15*time.Minute, "the longest that one run may take")
	flag.StringVar(&o.slipway, "slipway", cmp.Or(os.Getenv("SLIPWAY_BIN"), "bin/slipway"), "the binary to time")
	flag.StringVar(&o.work, "work", "", "a folder in which to keep the platforms and records; by default they are deleted")
	flag.StringVar(&o.out, "out", "bin/bench.json", "the file for the figures")
	flag.StringVar(&o.chart, "chart", "bin/bench.svg", "the file for the chart")
	flag.BoolVar(&o.resume, "resume", false, "keep the runs that -out holds, and make only those that are missing")
	flag.Parse()

	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	if flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; choose contenders with -contenders", flag.Arg(0))
	}
	entries, err := choose(o.contenders, o.runs)
	if err != nil {
		return err
	}
	if o.work == "" {
		o.work, err = os.MkdirTemp("", "slipway-bench-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(o.work) }()
	}
	b, err := newBench(ctx, o.slipway, o.work)
	if err != nil {
		return err
	}
	entries, err = b.runnable(entries, o.contenders != "")
	if err != nil {
		return err
	}
	found := &results{Machine: b.describe(ctx), Runs: map[string][]sample{}}
	if o.resume {
		if err := found.read(o.out); err != nil {
			return err
		}
	}

	var failures []error
	for _, c := range schedule(entries, found) {
		if ctx.Err() != nil {
			failures = append(failures, errors.New("interrupted; -resume goes on from here"))
			break
		}
		samples, err := b.measure(ctx, c, o.timeout)
		if err != nil {
			log.Printf("%-22s failed: %v", c.name, err)
			failures = append(failures, fmt.Errorf("a run of %s failed, and is not counted", c.name))
			continue
		}
		for name, s := range samples {
			log.Printf("%-22s %7.2f s", name, s.Seconds)
			found.Runs[name] = append(found.Runs[name], s)
		}
		if err := save(found, o); err != nil {
			return err
		}
	}
	return errors.Join(append(failures, save(found, o), found.print(os.Stdout))...)
}

func save(found *results, o options) error {
	if len(found.Runs) == 0 {
		return nil // Do not replace an earlier benchmark's results with none.
	}
	figures, err := found.encode()
	if err != nil {
		return err
	}
	return errors.Join(writeFile(o.out, figures), writeFile(o.chart, found.svg()))
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
