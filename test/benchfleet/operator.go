package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// waitTimeout bounds every wait.
const waitTimeout = time.Hour

// operator is a process of the real binary, with its default settings.
type operator struct {
	cmd                     *exec.Cmd
	shard, metrics, profile string
	// subprocessesMiB is the most that watchSubprocesses has seen, and stopWatching ends that.
	subprocessesMiB atomic.Int64
	stopWatching    context.CancelFunc
}

func (o *operator) stop() {
	o.stopWatching()
	stop(o.cmd)
}

func (b *bench) startOperator(ctx context.Context, shard string, flags ...string) (*operator, error) {
	var addresses [2]string
	for i := range addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		addresses[i] = listener.Addr().String()
		_ = listener.Close()
	}
	o := &operator{shard: shard, metrics: addresses[0], profile: addresses[1]}
	logs, err := os.CreateTemp(cmp.Or(b.profiles, b.dir), "operator-"+shard+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = logs.Close() }()
	o.cmd = b.command(ctx, "slipway", "operator", "--shard", shard, "--metrics-address", o.metrics, "--profile-address", o.profile)
	o.cmd.Args, o.cmd.Stderr = slices.Concat(o.cmd.Args, flags, strings.Fields(b.operatorFlags)), logs
	if err := o.cmd.Start(); err != nil {
		return nil, err
	}
	b.operators = append(b.operators, o)
	watching, stopWatching := context.WithCancel(ctx)
	o.stopWatching = stopWatching
	go o.watchSubprocesses(watching)
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := o.metric(ctx, "go_goroutines")
		return err == nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("the operator did not start: %w; -profiles keeps its log", err)
	}
	return o, nil
}

func (b *bench) stopOperators() {
	for _, o := range b.operators {
		o.stop()
	}
	b.operators = nil
}

// metric sums the series of a metric whose lines contain all the given labels, such as state="Ready".
func (o *operator) metric(ctx context.Context, name string, labels ...string) (sum float64, err error) {
	page, err := fetch(ctx, http.DefaultClient, http.MethodGet, "http://"+o.metrics+"/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			if err != nil {
				return 0, err
			}
			sum += value
		}
	}
	return sum, nil
}

// awaitRuns waits until this operator counts at least that many successful runs, and exactly that many Ready clusters.
func (o *operator) awaitRuns(ctx context.Context, clusters int) error {
	return wait.PollUntilContextTimeout(ctx, time.Duration(max(250, clusters/5))*time.Millisecond, waitTimeout, true, func(ctx context.Context) (bool, error) {
		runs, err := o.metric(ctx, "slipway_runs_total", `result="Succeeded"`)
		if err != nil || int(runs) < clusters {
			return false, err
		}
		ready, err := o.metric(ctx, "slipway_clusters", `state="Ready"`)
		return int(ready) == clusters, err
	})
}

// liveHeap collects the garbage, and returns the MiB that are left.
func (o *operator) liveHeap(ctx context.Context) (float64, error) {
	for range 2 { // A pool's contents outlast one collection.
		if _, err := o.pprof(ctx, "heap?gc=1"); err != nil {
			return 0, err
		}
	}
	bytes, err := o.metric(ctx, "go_gc_heap_live_bytes")
	return bytes / (1 << 20), err
}

// recordHeap records the first operator's live heap and goroutines. Each is the least of ten readings, a second
// apart: a repair may be under way at any one, and what it used stays live until Go discards its stopped timers.
func (b *bench) recordHeap(ctx context.Context, name string) {
	o, heap, goroutines := b.operators[0], math.Inf(1), math.Inf(1)
	for range 10 {
		b.noteReadErr(sleep(ctx, time.Second))
		mib, err := o.liveHeap(ctx)
		b.noteReadErr(err)
		count, err := o.metric(ctx, "go_goroutines")
		b.noteReadErr(err)
		heap, goroutines = min(heap, mib), min(goroutines, count)
	}
	b.record(name+"_heap_mib", heap)
	b.record(name+"_goroutines", goroutines)
	b.saveProfile(ctx, name+"-heap", "heap")
}

func (o *operator) pprof(ctx context.Context, what string) ([]byte, error) {
	return fetch(ctx, http.DefaultClient, http.MethodGet, "http://"+o.profile+"/debug/pprof/"+what)
}

// saveProfile keeps one of the first operator's profiles, if they are wanted. It is cut short if that operator stops.
func (b *bench) saveProfile(ctx context.Context, name, what string) {
	if b.profiles == "" {
		return
	}
	o := b.operators[0]
	go func() {
		if data, err := o.pprof(ctx, what); err == nil {
			_ = os.WriteFile(filepath.Join(b.profiles, name+".pprof"), data, 0o600)
		}
	}()
}
