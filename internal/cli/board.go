package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// board is the state of a run's steps, and its pictures. It reads no clock and writes nothing.
type board struct {
	title  string
	start  time.Time
	steps  []*boardStep // in the order first seen
	byName map[string]*boardStep
}

type boardStep struct {
	name, message string
	state         v1.StepState
	start, end    time.Time
}

func newBoard(title string, start time.Time) *board {
	return &board{title: title, start: start, byName: map[string]*boardStep{}}
}

// update records an event, and returns its step if that is news.
func (b *board) update(name string, state v1.StepState, message string, now time.Time) *boardStep {
	step, message := b.byName[name], oneLine(message)
	switch {
	case step == nil:
		step = &boardStep{name: name}
		b.steps, b.byName[name] = append(b.steps, step), step
	case step.state == state && step.message == message:
		return nil
	}
	switch {
	case state == v1.StepPending:
		step.start, step.end = time.Time{}, time.Time{}
	case state == v1.StepRunning && step.state != v1.StepRunning:
		step.start, step.end = now, time.Time{}
	case state != v1.StepRunning:
		step.end = now
	}
	step.state, step.message = state, message
	return step
}

func (s *boardStep) took(now time.Time) time.Duration {
	if s.start.IsZero() {
		return 0
	}
	return cmp.Or(s.end, now).Sub(s.start)
}

func (s *boardStep) done() bool {
	return s.state == v1.StepReady || s.state == v1.StepHeld || s.state == v1.StepSkipped
}

// line describes a step's news for a log, or is empty if it is not worth a line.
func (b *board) line(s *boardStep, now time.Time) string {
	text := strings.ToLower(string(s.state))
	switch {
	case s.state == v1.StepPending, s.state == v1.StepRunning && s.message == "":
		return ""
	case s.state == v1.StepRunning:
		text = s.message
	case s.state == v1.StepReady:
		text += " in " + short(s.took(now))
	case s.message != "":
		text += ": " + s.message
	}
	return fmt.Sprintf("%6s  %s  %s", short(now.Sub(b.start)), s.name, text)
}

// frame draws the board to fit a terminal. When the steps do not fit, those that need attention stay.
func (b *board) frame(width, height int, now time.Time) string {
	shown := slices.Clone(b.steps)
	var hidden []*boardStep
	if room := max(height-2, 2); len(shown) > room {
		slices.SortStableFunc(shown, byAttention)
		hidden = shown[room-1:]
		shown = slices.DeleteFunc(slices.Clone(b.steps), func(s *boardStep) bool { return slices.Contains(hidden, s) })
	}
	done, nameWidth := 0, 0
	for _, s := range b.steps {
		nameWidth = max(nameWidth, len(s.name))
		if s.done() {
			done++
		}
	}
	// A narrow terminal keeps some room for the messages.
	nameWidth = min(nameWidth, max(width*2/5, 16))

	counts := fmt.Sprintf("  %d/%d steps  %s", done, len(b.steps), short(now.Sub(b.start)))
	lines := []string{bold(ansi.Truncate(b.title, width-len(counts), "…")) + faint(counts)}
	for _, s := range shown {
		took := ""
		if !s.start.IsZero() {
			took = short(s.took(now))
		}
		line := fmt.Sprintf("%s %-*s %s  %s", symbol(s.state, now), nameWidth, shorten(s.name, nameWidth), faint(fmt.Sprintf("%6s", took)), s.note())
		lines = append(lines, strings.TrimRight(line, " "))
	}
	if len(hidden) > 0 {
		lines = append(lines, faint("  and "+tally(hidden)))
	}
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width, "…")
	}
	return strings.Join(lines, "\n")
}

func (s *boardStep) note() string {
	switch {
	case s.message == "":
		return ""
	case s.state == v1.StepFailed:
		return paint(lipgloss.Red, s.message)
	case s.state == v1.StepRunning:
		return s.message
	}
	return faint(s.message)
}

// attention lists the states, with the one that a user most wants to see first.
func attention() []v1.StepState {
	return []v1.StepState{v1.StepFailed, v1.StepRunning, v1.StepHeld, v1.StepSkipped, v1.StepBlocked, v1.StepPending, v1.StepReady}
}

func byAttention(a, b *boardStep) int {
	return cmp.Or(slices.Index(attention(), a.state)-slices.Index(attention(), b.state), b.end.Compare(a.end))
}

func tally(steps []*boardStep) string {
	counts := map[v1.StepState]int{}
	for _, s := range steps {
		counts[s.state]++
	}
	var parts []string
	for _, state := range attention() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], strings.ToLower(string(state))))
		}
	}
	return strings.Join(parts, ", ")
}

// timeline says where the time went: the longest steps in the order that they started, each with a bar that places it
// in the run. It is empty for a run in which no step took a second.
func (b *board) timeline(width int, now time.Time) string {
	const longest = 6
	steps := slices.DeleteFunc(slices.Clone(b.steps), func(s *boardStep) bool { return s.took(now) < time.Second })
	if len(steps) == 0 {
		return ""
	}
	slices.SortStableFunc(steps, func(x, y *boardStep) int { return cmp.Compare(y.took(now), x.took(now)) })
	steps = steps[:min(len(steps), longest)]
	slices.SortStableFunc(steps, func(x, y *boardStep) int { return x.start.Compare(y.start) })

	nameWidth := 0
	for _, s := range steps {
		nameWidth = min(max(nameWidth, len(s.name)), max(width/2, 8))
	}
	cells, total := min(width-nameWidth-12, 40), now.Sub(b.start)
	lines := []string{"Where the " + short(total) + " went:"}
	for _, s := range steps {
		line := fmt.Sprintf("  %-*s %6s", nameWidth, shorten(s.name, nameWidth), short(s.took(now)))
		if cells >= 8 {
			cell := func(t time.Time) int { return int(time.Duration(cells) * t.Sub(b.start) / total) }
			from := min(max(cell(s.start), 0), cells-1)
			to := min(max(cell(cmp.Or(s.end, now)), from+1), cells)
			line += "  " + faint(strings.Repeat("·", from)) + paint(lipgloss.Cyan, strings.Repeat("━", to-from)) + faint(strings.Repeat("·", cells-to))
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// shorten cuts a name in the middle, since names of steps share beginnings.
func shorten(name string, width int) string {
	if len(name) <= width {
		return name
	}
	head := (width - 1) / 2
	return name[:head] + "…" + name[len(name)-(width-1-head):]
}

// short gives a duration in at most six characters.
func short(d time.Duration) string {
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(d.Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", int(d.Minutes()), int(d.Seconds())%60)
	}
	return fmt.Sprintf("%dh%02dm", int(d.Hours()), int(d.Minutes())%60)
}
