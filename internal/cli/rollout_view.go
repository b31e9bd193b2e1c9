package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/rollout"
)

const rolloutBarWidth = 20

func (a *app) printRollout(r *v1.Rollout) { a.printf("%s", strings.Join(rolloutLines(r), "\n")) }

// rolloutLines is a heading, a bar for each stage, and a line for each cluster that needs one.
func rolloutLines(r *v1.Rollout) []string {
	lines := []string{fmt.Sprintf("Rollout %s/%s to %s", r.Namespace, r.Name, rollout.Describe(r.Spec.To)), rolloutHeadline(r)}
	width := 0
	for _, stage := range r.Status.Stages {
		width = max(width, len(stage.Name))
	}
	for i, stage := range r.Status.Stages {
		if i == 0 {
			lines = append(lines, "")
		}
		lines = append(lines, fmt.Sprintf("  %-*s  %s", width, stage.Name, stageBar(stage.Counts)))
	}
	for i, c := range r.Status.Clusters {
		if i == 0 {
			lines = append(lines, "")
		}
		lines = append(lines, "  "+rolloutClusterLine(c))
	}
	return lines
}

func rolloutHeadline(r *v1.Rollout) string {
	return fmt.Sprintf("%s: %s", cmp.Or(r.Status.Phase, v1.RolloutPending), cmp.Or(oneLine(r.Status.Message), "no Slipway has acted on it yet"))
}

func rolloutClusterLine(c v1.RolloutCluster) string {
	return strings.TrimSuffix(fmt.Sprintf("%s/%s %s: %s", c.Namespace, c.Name, c.State, oneLine(c.Message)), ": ")
}

// stageBar gives each state that occurs at least one cell, so that one failure in a thousand shows.
func stageBar(n v1.RolloutCounts) string {
	if n.Total == 0 {
		return "[" + strings.Repeat(" ", rolloutBarWidth) + "]  no clusters"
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
	var bar strings.Builder
	var words []string
	for i, part := range parts {
		if bar.WriteString(strings.Repeat(part.cell, widths[i])); part.count > 0 {
			words = append(words, fmt.Sprintf("%d %s", part.count, part.name))
		}
	}
	return "[" + bar.String() + "]  " + strings.Join(words, ", ")
}

// rolloutView shows a rollout as it goes: redrawn in place on a terminal, and as a line for each change elsewhere.
type rolloutView struct {
	out io.Writer
	// terminal is nil for plain lines.
	terminal *os.File

	mu    sync.Mutex
	drawn int
	said  map[string]string
}

func (a *app) newRolloutView() *rolloutView {
	view := &rolloutView{out: a.stderr, said: map[string]string{}}
	if file, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && a.verbosity == 0 {
		view.terminal = file
	}
	return view
}

func (v *rolloutView) show(r *v1.Rollout) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.terminal != nil {
		if width, height, err := term.GetSize(int(v.terminal.Fd())); err == nil && width > 1 && height > 1 {
			// A line that wrapped or scrolled away could not be erased.
			lines := rolloutLines(r)
			lines = lines[:min(len(lines), height-1)]
			for i := range lines {
				lines[i] = ansi.Truncate(lines[i], width-1, "...") + "\n"
			}
			v.redraw(strings.Join(lines, ""), len(lines))
			return
		}
	}
	for _, c := range r.Status.Clusters {
		if c.State == v1.MoveMoving {
			c.Message = "" // It would be out of date a moment later.
		}
		v.say(c.Namespace+"/"+c.Name, string(c.State), "  "+rolloutClusterLine(c))
	}
	if r.Status.Phase != "" {
		v.say("", rolloutHeadline(r), rolloutHeadline(r))
	}
}

func (v *rolloutView) say(about, state, line string) {
	if v.said[about] != state {
		v.said[about] = state
		v.redraw(line+"\n", 0)
	}
}

// note writes a line that stays.
func (v *rolloutView) note(line string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.redraw(line+"\n", 0)
}

func (v *rolloutView) clear() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.redraw("", 0)
}

// redraw replaces what was last drawn with text, of which the next call erases so many lines.
func (v *rolloutView) redraw(text string, lines int) {
	if v.drawn > 0 {
		text = "\r" + ansi.CursorUp(v.drawn) + ansi.EraseScreenBelow + text
	}
	v.drawn = lines
	_, _ = io.WriteString(v.out, text)
}
