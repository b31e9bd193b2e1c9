package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// usage is what a contender's own programs used. Flux's controllers are the sandbox's, and are not counted.
type usage struct {
	CPUSeconds float64 `json:"cpu_s,omitempty"`
	PeakMiB    float64 `json:"peak_mib,omitempty"`
}

// execute runs a program to its end, and returns its standard output.
func execute(cmd *exec.Cmd) ([]byte, usage, error) { return executeWith(cmd, func(<-chan struct{}) {}) }

// executeWatchingMemory also finds the program's peak resident memory. The kernel's figure at exit is wrong for this:
// it starts from the peak of the process that forked it.
func executeWatchingMemory(cmd *exec.Cmd) (usage, error) {
	var peakKiB float64
	_, used, err := executeWith(cmd, func(ended <-chan struct{}) {
		status := fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)
		for tick := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-ended:
				return
			case <-tick:
				_, _ = fmt.Sscan(procField(status, "VmHWM"), &peakKiB) // Once the process has ended, the last reading is kept.
			}
		}
	})
	used.PeakMiB = peakKiB / 1024
	return used, err
}

func executeWith(cmd *exec.Cmd, meanwhile func(ended <-chan struct{})) ([]byte, usage, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Start()
	if err != nil {
		return nil, usage{}, err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = cmd.Wait()
	}()
	meanwhile(ended)
	<-ended
	if err != nil {
		return nil, usage{}, fmt.Errorf("%s: %w\n%s", cmd, err, stderr.Bytes()[max(0, stderr.Len()-2000):])
	}
	return stdout.Bytes(), usage{CPUSeconds: (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()}, nil
}

// loadAverage is that of the last minute, or 0 on a system that does not tell.
func loadAverage() (load float64) {
	text, _ := os.ReadFile("/proc/loadavg")
	_, _ = fmt.Sscan(string(text), &load)
	return load
}

// ticksPerSecond is the unit of /proc's times on every Linux.
const ticksPerSecond = 100

// sandboxCPU returns the CPU seconds used so far by the sandbox's programs, by their names: the control planes, Flux,
// and the supervisor, which holds etcd and the nodes. It is empty on a system with no /proc.
func sandboxCPU(clusterDir string) map[string]float64 {
	type process struct {
		id, parent, name string
		seconds          float64
	}
	var all []process
	var supervisor string
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
		open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		if open < 0 || end < open {
			continue // It has ended.
		}
		fields := strings.Fields(string(stat[end+1:]))
		user, _ := strconv.ParseFloat(fields[11], 64)
		system, _ := strconv.ParseFloat(fields[12], 64)
		p := process{filepath.Base(dir), fields[1], string(stat[open+1 : end]), (user + system) / ticksPerSecond}
		all = append(all, p)
		if p.name == "kube-apiserver" {
			if args, _ := os.ReadFile(filepath.Join(dir, "cmdline")); bytes.Contains(args, []byte(clusterDir)) {
				supervisor = p.parent
			}
		}
	}
	used := map[string]float64{}
	for _, p := range all {
		if p.id == supervisor || p.parent == supervisor {
			used[p.name] += p.seconds
		}
	}
	return used
}
