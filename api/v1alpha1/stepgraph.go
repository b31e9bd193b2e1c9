package v1alpha1

import (
	"slices"
	"strings"
)

// StepGraph has a line for each step, of the form "NAME STATE [EARLIER...]". It is one string because every record has one, and a list
// of objects would take ten times the memory in a cache.
type StepGraph string

const maxStepGraph = 32 << 10

// NewStepGraph returns the graph of some steps, in the order of their names. It is empty if it would be too long.
func NewStepGraph(steps []StepStatus, after map[string][]string) StepGraph {
	// A step's name has no space unless it ends in that of an object.
	word := strings.NewReplacer(" ", "/", "\n", "/").Replace
	lines := make([]string, len(steps))
	for i, step := range steps {
		lines[i] = word(step.Name) + " " + string(step.State)
		for _, earlier := range after[step.Name] {
			lines[i] += " " + word(earlier)
		}
	}
	slices.Sort(lines)
	if text := strings.Join(lines, "\n"); len(text) <= maxStepGraph {
		return StepGraph(text)
	}
	return ""
}

// Steps returns what NewStepGraph was given, without the messages.
func (g StepGraph) Steps() (steps []StepStatus, after map[string][]string) {
	after = map[string][]string{}
	for line := range strings.Lines(string(g)) {
		if words := strings.Fields(line); len(words) >= 2 {
			steps, after[words[0]] = append(steps, StepStatus{Name: words[0], State: StepState(words[1])}), words[2:]
		}
	}
	return steps, after
}
