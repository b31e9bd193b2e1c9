package main

import (
	"context"
	"fmt"
	"net/url"
	"time"
)

// usage is a reading of every counter, by the suffix of its result's key.
type usage map[string]float64

func (b *bench) usage(ctx context.Context) usage {
	u := usage{"s": float64(time.Now().UnixMilli()) / 1000}
	for _, column := range []int{1, 2, 3, 6, 7} { // All but idle, waiting and stolen time.
		u["machine_cpu_s"] += b.procNumber("stat", column) / ticksPerSecond
	}
	admin, err := url.Parse(b.admin.Config().Host)
	b.noteReadErr(err)
	if err != nil {
		return u
	}
	for _, o := range b.operators {
		requests, err := o.metric(ctx, "rest_client_requests_total", fmt.Sprintf("host=%q", admin.Host))
		b.noteReadErr(err)
		runs, err := o.metric(ctx, "slipway_runs_total")
		b.noteReadErr(err)
		u["admin_requests"] += requests
		u["runs"] += runs
		u["operator_cpu_s"] += b.cpu(o.cmd)
	}
	if b.simulator != nil {
		counts, err := b.simulator.counts(ctx)
		b.noteReadErr(err)
		u["requests"], u["writes"], u["simulator_cpu_s"] = counts.Requests, counts.Writes, b.cpu(b.simulator.cmd)
	}
	return u
}

// measure records what some work takes of the clock, the CPU and the API servers. "requests" and "writes" are those
// to simulated clusters.
func (b *bench) measure(ctx context.Context, name string, work func() error) (usage, error) {
	before := b.usage(ctx)
	if err := work(); err != nil {
		return nil, err
	}
	used := b.usage(ctx)
	for _, key := range []string{"s", "operator_cpu_s", "simulator_cpu_s", "machine_cpu_s", "runs", "admin_requests", "requests", "writes"} {
		if _, read := used[key]; read {
			used[key] -= before[key]
			b.record(name+"_"+key, used[key])
		}
	}
	return used, b.readErr
}
