package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
)

// sample is one run's figures.
type sample struct {
	Seconds float64 `json:"seconds"`
	// Load is the machine's load average when the clock started. The runs before count towards it.
	Load float64 `json:"load"`
	usage
	// SandboxCPU is what each of the sandbox's programs used meanwhile, in seconds.
	SandboxCPU map[string]float64 `json:"sandbox_cpu_s,omitempty"`
	Writes     *writes            `json:"writes,omitempty"`
}

// writes counts Slipway's requests to write, dry runs aside.
type writes struct {
	Workload int `json:"workload"`
	// Admin leaves out those to the Lease.
	Admin int `json:"admin"`
	Lease int `json:"lease"`
}

type results struct {
	Machine machine             `json:"machine"`
	Runs    map[string][]sample `json:"runs"`
}

func seconds(s sample) float64 { return s.Seconds }
func memory(s sample) float64  { return s.PeakMiB }
func cpu(s sample) float64     { return s.CPUSeconds }

func clusterCPU(s sample) (total float64) {
	for _, used := range s.SandboxCPU {
		total += used
	}
	return total
}

// median is 0 for what was not measured.
func (r *results) median(name string, figure func(sample) float64) float64 {
	var values []float64
	for _, s := range r.Runs[name] {
		values = append(values, figure(s))
	}
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// encode gives each median in seconds under its own key, beside the runs.
func (r *results) encode() ([]byte, error) {
	all := map[string]any{"machine": r.Machine, "runs": r.Runs}
	for name := range r.Runs {
		all[name] = math.Round(r.median(name, seconds)*1000) / 1000
	}
	text, err := json.MarshalIndent(all, "", "  ")
	return append(text, '\n'), err
}

func (r *results) read(path string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var earlier results
	if err := json.Unmarshal(text, &earlier); err != nil || earlier.Runs == nil {
		return fmt.Errorf("%s does not hold this benchmark's runs; leave out -resume to replace it", path)
	}
	if earlier.Machine != r.Machine {
		return fmt.Errorf("%s was measured with %+v, and this is %+v; leave out -resume to replace it", path, earlier.Machine, r.Machine)
	}
	r.Runs = earlier.Runs
	return nil
}
