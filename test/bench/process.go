package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// usage is what a contender's own programs used. Flux's controllers are the sandbox's, and are not counted.
type usage struct {
	CPUSeconds float64 `json:"cpu_s,omitempty"`
	PeakMiB    float64 `json:"peak_mib,omitempty"`
}

// execute runs a program to its end, and returns its standard output.
func execute(cmd *exec.Cmd) ([]byte, usage, error) { return executeWith(cmd, func(<-chan struct{}) {}) }

// executeWatchingMemory also finds the program's peak resident memory. The kernel's figure at exit will not do: it
// starts from the peak of the process that forked it.
func executeWatchingMemory(cmd *exec.Cmd) (usage, error) {
	var peakKiB float64
	_, used, err := executeWith(cmd, func(ended <-chan struct{}) {
		status := fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)
		for tick := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-ended:
				return
			case <-tick:
				_, _ = fmt.Sscan(procField(status, "VmHWM"), &peakKiB) // Once the process has ended, the last reading stands.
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
