package ui

import (
	"fmt"
	"image/color"
	"strings"
	"time"
	"unicode"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"
	"k8s.io/apimachinery/pkg/util/duration"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

func bold(text string) string  { return lipgloss.NewStyle().Bold(true).Render(text) }
func faint(text string) string { return lipgloss.NewStyle().Faint(true).Render(text) }
func colored(c color.Color, text string) string {
	return lipgloss.NewStyle().Foreground(c).TabWidth(lipgloss.NoTabConversion).Render(text)
}

// symbol marks a state by shape as well as by colour. now selects the spinner's frame; zero means no spinner.
func symbol(state v1.StepState, now time.Time) string {
	switch state {
	case v1.StepReady:
		return colored(lipgloss.Green, "✓")
	case v1.StepFailed:
		return colored(lipgloss.Red, "✗")
	case v1.StepRunning:
		if now.IsZero() {
			return colored(lipgloss.Cyan, "»")
		}
		spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		return colored(lipgloss.Cyan, string(spinner[now.UnixMilli()/frameInterval.Milliseconds()%int64(len(spinner))]))
	case v1.StepHeld:
		return colored(lipgloss.Yellow, "‖")
	case v1.StepSkipped:
		return colored(lipgloss.Yellow, "-")
	case v1.StepBlocked:
		return faint("⊘")
	}
	return faint("·")
}

// OneLine collapses white space. It drops control characters, because a message from a cluster may go to a terminal.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
}

// wrap fills lines of at most width, or one line if that is 0. Unlike ansi.Wrap it does not break at hyphens, which
// would split the names of objects and flags. Control characters become spaces.
func wrap(text string, width int) []string {
	text = strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	if width <= 0 || ansi.StringWidth(text) <= width {
		return []string{text}
	}
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && ansi.StringWidth(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, strings.Split(ansi.Hardwrap(word, width, false), "\n")...)
		}
	}
	return lines
}

// hangingIndent puts text after lead, and indents its later lines to match. With a width, it wraps the lines that are too long.
func hangingIndent(lead, text string, width int) (lines []string) {
	indent := ansi.StringWidth(lead)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		words := strings.TrimLeft(paragraph, " \t")
		inset := strings.Repeat(" ", len(paragraph)-len(words))
		for _, line := range wrap(words, width-indent-len(inset)) {
			lines, lead = append(lines, strings.TrimRight(lead+inset+line, " ")), strings.Repeat(" ", indent)
		}
	}
	return lines
}

// columns aligns labels and texts, and omits rows with no text. In a narrow terminal a long text goes under its label.
func columns(width int, rows [][2]string) (lines []string) {
	const narrowestText = 40
	labelWidth := 0
	for _, row := range rows {
		labelWidth = max(labelWidth, ansi.StringWidth(row[0]))
	}
	for _, row := range rows {
		if row[1] == "" {
			continue
		}
		lead := fmt.Sprintf("  %s%*s", row[0], labelWidth-ansi.StringWidth(row[0])+2, "")
		if width > 0 && width-labelWidth-4 < min(narrowestText, len(row[1])) {
			lines, lead = append(lines, "  "+row[0]), "        "
		}
		lines = append(lines, hangingIndent(lead, row[1], width)...)
	}
	return lines
}

// columnGap is the space between two columns of a table.
const columnGap = 3

// fitTable aligns a table for a terminal. Columns that do not fit go on an indented line, at the same place in every row.
func fitTable(rows [][]string, width int) (lines []string) {
	const indent = "    "
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	for _, row := range rows {
		lead, text := "", ""
		for i, cell := range row {
			if i > 0 && ansi.StringWidth(lead+text)+widths[i] > width {
				lines = append(lines, hangingIndent(lead, text, width)...)
				lead, text = indent, ""
			}
			text += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+columnGap)
		}
		lines = append(lines, hangingIndent(lead, text, width)...)
	}
	return lines
}

// Quantity returns a count with its noun, such as "1 step" or "2 steps".
func Quantity(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Age returns the time since a moment, as in kubectl's AGE column.
func Age(since time.Time) string { return duration.HumanDuration(time.Since(since)) }

// ReflowHelp fits a command's help to width, unless that is 0. It refills the paragraphs, and wraps the lists of commands
// and flags in their second column. Examples are not wrapped, so that they can be copied.
func ReflowHelp(help string, width int) string {
	if width == 0 {
		return help
	}
	width = min(width, 120) // Longer lines of prose are hard to read.
	blocks := strings.Split(strings.TrimSpace(help), "\n\n")
	for i, block := range blocks {
		title, list, _ := strings.Cut(block, "\n")
		var rows [][2]string
		for line := range strings.SplitSeq(list, "\n") {
			name := strings.TrimLeft(line, " ")
			if name, text, ok := strings.Cut(name, "  "); ok {
				rows = append(rows, [2]string{line[2:strings.Index(line, name)] + name, strings.TrimSpace(text)})
			}
		}
		switch {
		case !strings.HasPrefix(list, "  ") && !strings.HasPrefix(title, "\t"):
			blocks[i] = strings.Join(wrap(block, width), "\n")
		case strings.HasSuffix(title, ":") && title != "Examples:" && len(rows) == strings.Count(block, "\n"):
			blocks[i] = title + "\n" + strings.Join(columns(width, rows), "\n")
		}
	}
	return strings.Join(blocks, "\n\n") + "\n"
}
