package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

const rolloutBarWidth = 20

// RolloutTable returns the header and rows of "slipway rollout list -A".
func RolloutTable(rollouts []*v1.Rollout) [][]string {
	table := [][]string{{"NAMESPACE", "NAME", "PHASE", "STAGE", "DONE", "FAILED", "ROLLED-BACK", "DEFERRED", "AGE", "TO"}}
	for _, r := range rollouts {
		n := r.Status.Counts
		table = append(table, []string{
			r.Namespace, r.Name, string(r.Status.Phase), r.Status.Stage, fmt.Sprintf("%d/%d", n.Done, n.Total),
			fmt.Sprint(n.Failed), fmt.Sprint(n.RolledBack), fmt.Sprint(n.Deferred), Age(r.CreationTimestamp.Time), r.Spec.To.Describe(),
		})
	}
	return table
}

// PrintRollout writes "slipway rollout status".
func (s *Streams) PrintRollout(r *v1.Rollout) {
	s.Printf("%s", describeRollout(r, TerminalWidth(s.Out)))
}

// describeRollout renders a heading, a bar for each stage, and a line for each cluster in status.clusters. It wraps them
// to width, unless that is 0.
func describeRollout(r *v1.Rollout, width int) string {
	nameWidth := 0
	for _, stage := range r.Status.Stages {
		nameWidth = max(nameWidth, len(stage.Name))
	}
	lines := slices.Concat(wrap(rolloutTitle(r), width), wrap(rolloutHeadline(r), width))
	for i, stage := range r.Status.Stages {
		if i == 0 {
			lines = append(lines, "")
		}
		bar, counts := stageBar(stage.Counts)
		lines = append(lines, hangingIndent(fmt.Sprintf("  %-*s  %s  ", nameWidth, stage.Name, bar), counts, width)...)
	}
	for i, c := range r.Status.Clusters {
		if i == 0 {
			lines = append(lines, "")
		}
		lines = append(lines, hangingIndent("  "+c.Namespace+"/"+c.Name+" ", clusterState(c), width)...)
	}
	return strings.Join(lines, "\n")
}

func rolloutTitle(r *v1.Rollout) string {
	return fmt.Sprintf("Rollout %s/%s to %s", r.Namespace, r.Name, r.Spec.To.Describe())
}

func rolloutHeadline(r *v1.Rollout) string {
	message := cmp.Or(OneLine(r.Status.Message), "no Slipway has acted on it yet")
	return fmt.Sprintf("%s: %s", cmp.Or(r.Status.Phase, v1.RolloutPending), message)
}

func clusterState(c v1.RolloutCluster) string {
	return strings.TrimSuffix(string(c.State)+": "+OneLine(c.Message), ": ")
}

// stageBar gives each state that occurs at least one cell, so that one failure in a thousand shows.
func stageBar(n v1.RolloutCounts) (bar, counts string) {
	if n.Total == 0 {
		return "[" + strings.Repeat(" ", rolloutBarWidth) + "]", "no clusters"
	}
	parts := []struct {
		count      int32
		cell, name string
	}{
		{n.Done, "#", "done"}, {n.Updated, "+", "updated"}, {n.Moving, ">", "moving"}, {n.Failed, "x", "failed"},
		{n.RolledBack, "<", "rolled back"}, {n.Skipped, "-", "skipped"}, {n.Deferred, "z", "deferred"}, {n.Pending, ".", "pending"},
	}
	widths, left := make([]int, len(parts)), rolloutBarWidth
	for i, part := range parts {
		widths[i] = int(max(part.count*rolloutBarWidth/n.Total, min(part.count, 1)))
		left -= widths[i]
	}
	for ; left < 0; left++ {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	widths[slices.Index(widths, slices.Max(widths))] += left
	var words []string
	for i, part := range parts {
		bar += strings.Repeat(part.cell, widths[i])
		if part.count > 0 {
			words = append(words, fmt.Sprintf("%d %s", part.count, part.name))
		}
	}
	return "[" + bar + "]", strings.Join(words, ", ")
}

// RolloutProgress shows a running rollout on stderr: redrawn in place on a terminal, and elsewhere as a line for each change.
type RolloutProgress struct {
	streams *Streams
	live    *screen // nil for plain lines

	mu      sync.Mutex
	printed map[string]string // the last state that was printed for each cluster, and under "" for the rollout
}

// NewRolloutProgress returns a view that has drawn nothing yet.
func (s *Streams) NewRolloutProgress() *RolloutProgress {
	return &RolloutProgress{streams: s, live: s.progressScreen(), printed: map[string]string{}}
}

// Update shows a rollout's latest status.
func (p *RolloutProgress) Update(r *v1.Rollout) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live != nil {
		p.live.draw(func(width, _ int) string { return describeRollout(r, width) })
		return
	}
	printIfChanged := func(key, state, lead, line string) {
		if p.printed[key] != state {
			p.printed[key] = state
			p.streams.Message(lead, line)
		}
	}
	for _, c := range r.Status.Clusters {
		if c.State == v1.MoveMoving {
			c.Message = "" // The message would be out of date a moment later.
		}
		name := c.Namespace + "/" + c.Name
		printIfChanged(name, string(c.State), "  "+name+" ", clusterState(c))
	}
	if r.Status.Phase != "" {
		printIfChanged("", rolloutHeadline(r), "", rolloutHeadline(r))
	}
}

// Note writes a line that the next Update does not erase.
func (p *RolloutProgress) Note(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Clear()
	p.streams.Notef("%s", line)
}

// Clear erases the live view. It must not run at the same time as Update.
func (p *RolloutProgress) Clear() {
	if p.live != nil {
		p.live.clear()
	}
}
