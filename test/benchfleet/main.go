// Command benchfleet measures the operator binary on a fleet. It needs a new sandbox, which "make bench-fleet" starts,
// and Linux, for its figures of CPU time and memory. docs/reference/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	real, small, large int
	secrets, exportMiB int
	phases             []string
	idle, restTime     time.Duration
	out, profiles      string
	operatorFlags      string
	pause              bool
}

// phase is one measurement. It fails only if the product misbehaves; a figure that misses its target is still a result.
type phase struct {
	name  string
	needs fleetSize
	run   func(*bench, context.Context) error
}

// fleetSize says which simulated fleet a phase works on.
type fleetSize int

const (
	ownFleet fleetSize = iota
	smallFleet
	largeFleet
)

// The phases that make the simulated fleets.
const makeSmall, makeLarge = "install-small", "install-large"

func phases() []phase {
	return []phase{
		{"real", ownFleet, (*bench).realFleet},
		{"export", ownFleet, (*bench).export},
		{"tunnels", ownFleet, (*bench).tunnels},
		{"dashboard", ownFleet, (*bench).dashboard},
		{makeSmall, smallFleet, (*bench).installSmall},
		{"rollout-small", smallFleet, func(b *bench, ctx context.Context) error { return b.timeRollout(ctx, "rollout", b.small) }},
		{"replicas", smallFleet, (*bench).replicas},
		{"hang", smallFleet, (*bench).hang},
		{"secrets", smallFleet, (*bench).unrelatedSecrets},
		{makeLarge, largeFleet, (*bench).installLarge},
		{"idle", largeFleet, (*bench).idle},
		{"rollout-large", largeFleet, (*bench).rollOutToLarge},
		{"restart", largeFleet, (*bench).restart},
	}
}

func main() {
	o, err := parseOptions()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseOptions() (o options, err error) {
	var names []string
	for _, p := range phases() {
		names = append(names, p.name)
	}
	flag.IntVar(&o.real, "real", 20, "the number of real workload clusters")
	flag.IntVar(&o.small, "small", 1000, "the first number of simulated clusters, and the number of tunnels")
	flag.IntVar(&o.large, "large", 10000, "the final number of simulated clusters")
	flag.IntVar(&o.secrets, "secrets", 10000, "the number of unrelated Secrets")
	flag.IntVar(&o.exportMiB, "export", 2048, "the size of the exported image, in MiB")
	flag.DurationVar(&o.restTime, "rest", 2*time.Minute, "how long after the install probes and repairs reach their steady rates")
	flag.DurationVar(&o.idle, "idle", 90*time.Second, "how long to watch the idle operator")
	flag.StringVar(&o.out, "out", "bin/bench-fleet.json", "the file of results, written after each phase")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for the operator's logs, and its CPU and heap profiles")
	flag.StringVar(&o.operatorFlags, "operator-flags", "", "more flags for the operator, with spaces between them")
	flag.BoolVar(&o.pause, "pause", false, "wait for a line on standard input once the simulated fleet has settled")
	usual := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "dashboard" })
	chosen := flag.String("phases", strings.Join(usual, ","), "the phases to run, which keep this order; each implies the installs before it; dashboard needs Node and Chromium")
	flag.Parse()
	o.phases = strings.Split(*chosen, ",")
	for _, name := range o.phases {
		if !slices.Contains(names, name) {
			return o, fmt.Errorf("-phases: there is no phase %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	for _, p := range phases() {
		if slices.Contains(o.phases, p.name) {
			o.phases = append(o.phases, []string{makeSmall, makeLarge}[:p.needs]...)
		}
	}
	if flag.NArg() > 0 || o.real < 1 || o.small < 10 || o.large <= o.small || o.idle <= 0 || o.secrets < 1 {
		return o, errors.New("give only flags, with -real and -secrets at least 1, -small at least 10, -large above -small, and -idle above 0")
	}
	return o, nil
}

func run(ctx context.Context, o options) error {
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer b.close()
	began := time.Now()
	b.record("cores", float64(runtime.NumCPU()))
	var failures []error
	for _, p := range phases() {
		if !slices.Contains(o.phases, p.name) {
			continue
		}
		log.Printf("phase %s", p.name)
		err := p.run(b, ctx)
		b.record("load_after_"+strings.ReplaceAll(p.name, "-", "_"), b.procNumber("loadavg", 0))
		b.record("total_s", time.Since(began).Seconds())
		err = errors.Join(err, b.save())
		if err == nil {
			continue
		}
		// The later phases need only the installed fleet, which takes long to make, so they still run.
		failures, b.readErr = append(failures, fmt.Errorf("phase %s: %w", p.name, err)), nil
		log.Print(failures[len(failures)-1])
		if ctx.Err() != nil || p.name == makeSmall || p.name == makeLarge || (p.needs != ownFleet && len(b.operators) == 0) {
			break
		}
	}
	b.printTargets()
	return errors.Join(failures...)
}
