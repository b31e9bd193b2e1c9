package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// Progress shows the steps of one or more clusters on stderr: as a live view on a terminal, and as lines elsewhere.
type Progress struct {
	streams  *Streams
	clusters []driver.Key
	// stopLive is nil when there is no live view.
	stopLive func()

	mu    sync.Mutex
	board *board
}

// StartProgress starts a view whose title begins with a verb, such as "Applying". The caller must call Finish.
func (s *Streams) StartProgress(verb string, clusters []driver.Key) *Progress {
	title := verb + " " + Quantity(len(clusters), "cluster")
	if len(clusters) == 1 {
		title = verb + " " + clusters[0].String()
	}
	p := &Progress{streams: s, clusters: clusters, board: newBoard(title, time.Now())}
	if live := s.progressScreen(); live != nil {
		p.stopLive = live.animate(p.frame)
	} else {
		s.Notef("%s", title)
	}
	return p
}

func (p *Progress) frame(width, height int) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.board.frame(width, height, time.Now())
}

// Observer returns the function for one cluster's driver.RunOptions.Progress.
func (p *Progress) Observer(key driver.Key) func(driver.Event) {
	prefix := stepPrefix(key, p.clusters)
	return func(e driver.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		now := time.Now()
		if step := p.board.update(prefix+e.Step, e.State, e.Message, now); step != nil && p.stopLive == nil {
			if line := p.board.line(step, now); line != "" {
				_, _ = fmt.Fprintln(p.streams.Err, line)
			}
		}
	}
}

// stepPrefix returns the shortest prefix that tells one cluster's steps from those of the others.
func stepPrefix(key driver.Key, all []driver.Key) string {
	switch {
	case len(all) == 1:
		return ""
	case slices.ContainsFunc(all, func(other driver.Key) bool { return other.Namespace != key.Namespace }):
		return key.String() + " "
	}
	return key.Name + " "
}

// Finish stops the view once the driver has returned for every cluster. After a success it prints the timeline.
func (p *Progress) Finish(succeeded bool) {
	if p.stopLive != nil {
		p.mu.Lock()
		p.board.stopped = true
		p.mu.Unlock()
		p.stopLive()
		// The live view truncates messages, so repeat in full those that say what was held or skipped.
		for _, step := range p.board.steps {
			if (step.state == v1.StepSkipped || step.state == v1.StepHeld) && step.message != "" {
				p.streams.Message("note: ", step.name+": "+step.message)
			}
		}
	}
	timeline := p.board.timeline(cmp.Or(TerminalWidth(p.streams.Err), 80), time.Now())
	if succeeded && timeline != "" {
		_, _ = lipgloss.Fprintln(p.streams.Err, "\n"+timeline+"\n")
	}
}

// board holds the state of each step of an apply or delete, and renders it as text. It reads no clock and writes nothing.
type board struct {
	title  string
	start  time.Time
	steps  []*boardStep // by cluster, and then in the order first seen
	byName map[string]*boardStep
	// firstEvent is when the driver finished the checks that come before the first step.
	firstEvent time.Time
	// stopped is set once the driver has returned, which may leave steps in the state Running.
	stopped bool
}

type boardStep struct {
	name, message string
	state         v1.StepState
	start, end    time.Time
}

func newBoard(title string, start time.Time) *board {
	return &board{title: title, start: start, byName: map[string]*boardStep{}}
}

// update records an event and returns its step, or nil if neither the step's state nor its message changed.
func (b *board) update(name string, state v1.StepState, message string, now time.Time) *boardStep {
	b.firstEvent = cmp.Or(b.firstEvent, now)
	step, message := b.byName[name], OneLine(message)
	switch {
	case step == nil:
		step = &boardStep{name: name}
		// The steps of one cluster stay together.
		at := len(b.steps)
		for at > 0 && clusterOf(b.steps[at-1].name) > clusterOf(name) {
			at--
		}
		b.steps, b.byName[name] = slices.Insert(b.steps, at, step), step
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

// clusterOf returns the prefix that stepPrefix gave to a step's name.
func clusterOf(name string) string { return name[:strings.LastIndex(name, " ")+1] }

func (s *boardStep) took(now time.Time) time.Duration {
	if s.start.IsZero() {
		return 0
	}
	return cmp.Or(s.end, now).Sub(s.start)
}

func (s *boardStep) done() bool {
	return s.state == v1.StepReady || s.state == v1.StepHeld || s.state == v1.StepSkipped
}

// line describes a changed step for a log. It is empty for a step that is pending, or running with no message.
func (b *board) line(s *boardStep, now time.Time) string {
	text := strings.ToLower(string(s.state))
	switch {
	case s.state == v1.StepPending, s.state == v1.StepRunning && s.message == "":
		return ""
	case s.state == v1.StepRunning:
		text = s.message
	case s.state == v1.StepReady:
		text += " in " + shortDuration(s.took(now))
	case s.message != "":
		text += ": " + s.message
	}
	return fmt.Sprintf("%6s  %s  %s", shortDuration(now.Sub(b.start)), s.name, text)
}

// frame renders the board to fit a terminal.
func (b *board) frame(width, height int, now time.Time) string {
	if b.stopped && len(b.steps) == 0 {
		return "" // The work was refused before its first step.
	}
	room := max(height-2, 2)
	shown, hidden := b.visible(room)
	done, nameWidth := 0, 0
	for _, s := range b.steps {
		nameWidth = max(nameWidth, len(s.name))
		if s.done() {
			done++
		}
	}
	// A narrow terminal keeps some room for the messages.
	nameWidth = min(nameWidth, max(width/2, 16))

	counts := fmt.Sprintf("  %d/%d steps  %s", done, len(b.steps), shortDuration(now.Sub(b.start)))
	lines := []string{bold(ansi.Truncate(b.title, width-len(counts), "…")) + faint(counts)}
	spin := now
	if b.stopped {
		spin = time.Time{}
	}
	freeRows := room - len(shown) - min(len(hidden), 1)
	for _, s := range shown {
		name, took := truncateMiddle(s.name, nameWidth), ""
		if !s.start.IsZero() {
			took = shortDuration(s.took(now))
		}
		lead := fmt.Sprintf("%s %-*s %s  ", symbol(s.state, spin), nameWidth, name, faint(fmt.Sprintf("%6s", took)))
		rows := b.withoutRepeat(*s).rows(lead, width, min(freeRows, maxExtraRows))
		lines, freeRows = append(lines, rows...), freeRows-(len(rows)-1)
	}
	if len(hidden) > 0 {
		lines = append(lines, faint("  and "+countByState(hidden)))
	}
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width, "…")
	}
	return strings.Join(lines, "\n")
}

// timeline renders the longest steps in the order that they started, each with a bar from its start to its end. It is
// empty if no step took a second.
func (b *board) timeline(width int, now time.Time) string {
	const longest = 6
	checks := &boardStep{name: "first checks", start: b.start, end: b.firstEvent}
	steps := append([]*boardStep{checks}, b.steps...)
	steps = slices.DeleteFunc(steps, func(s *boardStep) bool { return s.took(now) < time.Second })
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
	lines := []string{"Where the " + shortDuration(total) + " went:"}
	for _, s := range steps {
		line := fmt.Sprintf("  %-*s %6s", nameWidth, truncateMiddle(s.name, nameWidth), shortDuration(s.took(now)))
		if cells >= 8 {
			cell := func(t time.Time) int { return int(time.Duration(cells) * t.Sub(b.start) / total) }
			from := min(max(cell(s.start), 0), cells-1)
			to := min(max(cell(cmp.Or(s.end, now)), from+1), cells)
			bar := colored(lipgloss.Cyan, strings.Repeat("━", to-from))
			line += "  " + faint(strings.Repeat("·", from)) + bar + faint(strings.Repeat("·", cells-to))
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// withoutRepeat replaces a message that wraps the error of another failed step with "see STEP".
func (b *board) withoutRepeat(s boardStep) *boardStep {
	inner, _, _ := strings.Cut(s.message, ": ")
	cause := b.byName[clusterOf(s.name)+inner]
	if s.state == v1.StepFailed && cause != nil && cause.state == v1.StepFailed && cause.name != s.name {
		s.message = "see " + inner
	}
	return &s
}

// visible returns all the steps if they fit in room. Otherwise it returns the failed, running, held and skipped steps and
// a few others, and leaves one line to count the hidden ones.
func (b *board) visible(room int) (shown, hidden []*boardStep) {
	const others = 4
	if len(b.steps) <= room {
		return b.steps, nil
	}
	ranked := slices.SortedStableFunc(slices.Values(b.steps), byPriority)
	count := slices.IndexFunc(ranked, func(s *boardStep) bool {
		return s.state == v1.StepBlocked || s.state == v1.StepPending || s.state == v1.StepReady
	})
	if count < 0 {
		count = len(ranked)
	}
	count = min(count+others, room-1)
	hidden = ranked[count:]
	return slices.DeleteFunc(slices.Clone(b.steps), func(s *boardStep) bool { return slices.Contains(hidden, s) }), hidden
}

// maxExtraRows is how many more lines one step's message may take.
const maxExtraRows = 4

// rows puts a step's message after lead. A running or failed step's message may wrap onto freeRows more lines.
func (s *boardStep) rows(lead string, width, freeRows int) []string {
	const narrowestText = 30
	style := faint
	switch {
	case s.message == "":
		return []string{strings.TrimRight(lead, " ")}
	case s.state == v1.StepFailed:
		style = func(text string) string { return colored(lipgloss.Red, text) }
	case s.state == v1.StepRunning:
		style = func(text string) string { return text }
	default:
		freeRows = 0
	}
	indent := ansi.StringWidth(lead)
	if freeRows <= 0 || indent+ansi.StringWidth(s.message) <= width {
		return []string{lead + style(s.message)}
	}
	var rows []string
	if width-indent < narrowestText {
		rows, lead, indent = []string{strings.TrimRight(lead, " ")}, "    ", 4
	}
	for _, text := range strings.SplitN(strings.Join(wrap(s.message, width-indent), "\n"), "\n", freeRows+1-len(rows)) {
		rows, lead = append(rows, lead+style(OneLine(text))), strings.Repeat(" ", indent)
	}
	return rows
}

// statePriority lists the states, with the one that a user most wants to see first.
var statePriority = []v1.StepState{
	v1.StepFailed, v1.StepRunning, v1.StepHeld, v1.StepSkipped, v1.StepBlocked, v1.StepPending, v1.StepReady,
}

func byPriority(a, b *boardStep) int {
	return cmp.Or(slices.Index(statePriority, a.state)-slices.Index(statePriority, b.state), b.end.Compare(a.end))
}

func countByState(steps []*boardStep) string {
	counts := map[v1.StepState]int{}
	for _, s := range steps {
		counts[s.state]++
	}
	var parts []string
	for _, state := range statePriority {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], strings.ToLower(string(state))))
		}
	}
	return strings.Join(parts, ", ")
}

// truncateMiddle keeps both ends of a name, because the names of steps often share a prefix.
func truncateMiddle(name string, width int) string {
	if len(name) <= width {
		return name
	}
	head := (width - 1) / 2
	return name[:head] + "…" + name[len(name)-(width-1-head):]
}

// shortDuration formats a duration in at most six characters.
func shortDuration(d time.Duration) string {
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
