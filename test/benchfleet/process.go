package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc, on every architecture that Go supports.
const ticksPerSecond = 100

// cpu returns the seconds that a process and its subprocesses have used, whether those have ended or not.
func (b *bench) cpu(cmd *exec.Cmd) (seconds float64) {
	const user, endedChildrenSystem = 13, 16
	for i, pid := range append([]string{strconv.Itoa(cmd.Process.Pid)}, children(cmd)...) {
		data, err := os.ReadFile("/proc/" + pid + "/stat")
		if i == 0 { // A subprocess may end at any time.
			b.noteReadErr(err)
		}
		for column, field := range strings.Fields(string(data)) {
			if column >= user && column <= endedChildrenSystem {
				ticks, err := strconv.ParseFloat(field, 64)
				b.noteReadErr(err)
				seconds += ticks / ticksPerSecond
			}
		}
	}
	return seconds
}

func children(cmd *exec.Cmd) (pids []string) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", cmd.Process.Pid)) // The pattern is valid.
	for _, file := range threads {
		data, _ := os.ReadFile(file) // The thread may have ended.
		pids = append(pids, strings.Fields(string(data))...)
	}
	return pids
}

// memory returns the MiB of VmRSS, which is resident now, or of VmHWM, which is the most that has been.
func (b *bench) memory(o *operator, field string) float64 {
	mib, err := memoryOf(strconv.Itoa(o.cmd.Process.Pid), field)
	b.noteReadErr(err)
	return mib
}

func memoryOf(pid, field string) (mib float64, _ error) {
	data, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil {
		return 0, err
	}
	var kib float64
	_, after, _ := strings.Cut(string(data), field+":")
	_, err = fmt.Sscan(after, &kib)
	return kib / 1024, err
}

// watchSubprocesses notes the most memory that an operator's subprocesses have at once, until ctx ends. Their other resident
// pages are the binary's, which the operator has too.
func (o *operator) watchSubprocesses(ctx context.Context) {
	for sleep(ctx, 500*time.Millisecond) == nil {
		var sum float64
		for _, pid := range children(o.cmd) {
			mib, _ := memoryOf(pid, "RssAnon") // It may have ended.
			sum += mib
		}
		o.subprocessesMiB.Store(max(o.subprocessesMiB.Load(), int64(sum)))
	}
}

// peakMemory returns the MiB of an operator's peak and its subprocesses' together, even if they came at different times.
func (b *bench) peakMemory(o *operator) float64 {
	return b.memory(o, "VmHWM") + float64(o.subprocessesMiB.Load())
}

// recordPeak raises the large fleet's figure of memory to the running operator's peak.
func (b *bench) recordPeak() {
	key := fmt.Sprint("rss_mib_", b.large)
	b.record(key, max(b.results[key], b.peakMemory(b.operators[0])))
}

func (b *bench) procNumber(file string, column int) float64 {
	data, err := os.ReadFile("/proc/" + file)
	b.noteReadErr(err)
	if err != nil {
		return 0
	}
	number, err := strconv.ParseFloat(strings.Fields(string(data))[column], 64)
	b.noteReadErr(err)
	return number
}
