package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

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
