package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// contender is one way to install one workload.
type contender struct {
	name, workload string
	// noop names the figure of a second run that has nothing to change, if there is one.
	noop                 string
	needsHelm, needsFlux bool
	// prepare does what is not timed, and returns what is.
	prepare func(context.Context, *sampleRun) (timed, error)
}

// timed is the work that is measured. It returns when the last release is ready.
type timed func(context.Context) (usage, error)

func contenders() []contender {
	direct, viaFlux := slipwayApply(v1.DeliveryDirect), slipwayApply(v1.DeliveryFlux)
	return []contender{
		{name: "floor", workload: platformWorkload, prepare: floor},
		{name: "slipway_direct", workload: platformWorkload, prepare: direct, noop: "slipway_noop"},
		{name: "helm_parallel", workload: platformWorkload, prepare: helmCLI(inParallel), needsHelm: true},
		{name: "helm", workload: platformWorkload, prepare: helmCLI(inSequence), needsHelm: true},
		{name: "slipway_flux", workload: platformWorkload, prepare: viaFlux, needsFlux: true, noop: "slipway_flux_noop"},
		{name: "flux_tuned", workload: platformWorkload, prepare: fluxAlone("--concurrent=20", "--requeue-dependency=1s"), needsFlux: true},
		{name: "slipway_charts", workload: chartsWorkload, prepare: direct},
		{name: "helm_charts", workload: chartsWorkload, prepare: helmCLI(inParallel), needsHelm: true},
		{name: "slipway_10x", workload: tenfoldWorkload, prepare: direct, noop: "slipway_10x_noop"},
		{name: "flux", workload: platformWorkload, prepare: fluxAlone(), needsFlux: true},
	}
}

// entry is a contender with the number of runs that it is to have.
type entry struct {
	contender
	runs int
}

// choose reads the -contenders flag.
func choose(list string, runs int) (entries []entry, err error) {
	if runs < 1 {
		return nil, fmt.Errorf("-runs is %d; it must be at least 1", runs)
	}
	all := contenders()
	var names []string
	for _, c := range all {
		names = append(names, c.name)
	}
	chosen := names
	if list != "" {
		chosen = strings.Split(list, ",")
	}
	for _, item := range chosen {
		name, count, counted := strings.Cut(strings.TrimSpace(item), ":")
		i := slices.Index(names, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no contender %q; use %s", name, strings.Join(names, ", "))
		}
		if slices.ContainsFunc(entries, func(e entry) bool { return e.name == name }) {
			return nil, fmt.Errorf("%s is named twice; for more runs, write %[1]s:5", name)
		}
		e := entry{all[i], runs}
		if counted {
			e.runs, err = strconv.Atoi(count)
			if err != nil || e.runs < 1 {
				return nil, fmt.Errorf("%q: the number of runs must be at least 1", item)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// runnable leaves out the contenders whose programs are missing, or refuses them if they were asked for by name.
func (b *bench) runnable(entries []entry, named bool) (kept []entry, err error) {
	for _, e := range entries {
		var why error
		switch {
		case e.needsHelm && b.helm == "":
			why = fmt.Errorf("%s needs helm on PATH", e.name)
		case e.needsFlux && b.sandbox.Flux != "real":
			why = fmt.Errorf("%s needs source-controller and helm-controller on PATH when the sandbox starts: the stand-in is not Flux", e.name)
		}
		switch {
		case why == nil:
			kept = append(kept, e)
		case named:
			err = errors.Join(err, why)
		default:
			log.Printf("left out: %v", why)
		}
	}
	return kept, err
}

// schedule interleaves the runs that are still missing, so that a period of high load slows every contender alike.
func schedule(entries []entry, found *results) (order []contender) {
	rounds := 0
	for _, e := range entries {
		rounds = max(rounds, e.runs)
	}
	for round := range rounds {
		for _, e := range entries {
			if round < e.runs && round >= len(found.Runs[e.name]) {
				order = append(order, e.contender)
			}
		}
	}
	return order
}
