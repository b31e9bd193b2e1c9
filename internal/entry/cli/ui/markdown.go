package ui

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// markdownLimit is in bytes, and leaves room below the 65,536 characters of a comment on GitHub.
	markdownLimit = 60_000
	// These keep one list or diff from taking the room of the others.
	listLimit, spanLimit, foldLimit = 25, 300, 15_000
)

// markdown builds a comment out of whole blocks, so that none is cut open at the limit.
//
// Text that Slipway did not write goes only into code spans and fenced blocks. Nothing is markup inside those: no HTML, link,
// mention or command.
type markdown struct {
	text    strings.Builder
	omitted int
}

func (m *markdown) block(format string, a ...any) {
	block := fmt.Sprintf(format, a...) + "\n\n"
	if m.text.Len()+len(block) > markdownLimit {
		m.omitted++
		return
	}
	m.text.WriteString(block)
}

// list adds a heading and its items, if there are any. Each sort of item gets a share of the room, so that none hides another.
func (m *markdown) list(heading string, sorts ...[]string) {
	sorts = slices.DeleteFunc(sorts, func(items []string) bool { return len(items) == 0 })
	var lines []string
	for _, items := range sorts {
		shown := min(len(items), listLimit/len(sorts))
		if lines = append(lines, items[:shown]...); shown < len(items) {
			lines = append(lines, fmt.Sprintf("and %d more", len(items)-shown))
		}
	}
	if len(lines) > 0 {
		m.block("### %s\n\n- %s", heading, strings.Join(lines, "\n- "))
	}
}

// fold adds a diff that is closed until it is clicked. summary must be Slipway's own words, and intro Markdown.
func (m *markdown) fold(summary, intro string, lines []string) {
	var body strings.Builder
	for i, line := range lines {
		if body.Len()+len(line) > foldLimit {
			fmt.Fprintf(&body, "... and %d more lines\n", len(lines)-i)
			break
		}
		body.WriteString(printable(line) + "\n")
	}
	fence := backticksFor(body.String()) + "``"
	m.block("<details><summary>%s</summary>\n\n%s\n\n%sdiff\n%s%[3]s\n\n</details>", summary, intro, fence, body.String())
}

func (m *markdown) String() string {
	if m.omitted == 0 {
		return m.text.String()
	}
	return fmt.Sprintf("%s**%s did not fit in a comment. Run the plan without `-o markdown` to see all of it.**\n", m.text.String(), Quantity(m.omitted, "part"))
}

var backticks = regexp.MustCompile("`+")

// backticksFor returns more backticks than the text has in a row.
func backticksFor(text string) string {
	longest := 0
	for _, run := range backticks.FindAllString(text, -1) {
		longest = max(longest, len(run))
	}
	return strings.Repeat("`", longest+1)
}

// span returns any value as a code span of one line.
func span(value any) string {
	text := ansi.Truncate(printable(OneLine(fmt.Sprint(value))), spanLimit, "...")
	marks := backticksFor(text)
	if len(marks) > 1 || text == "" {
		text = " " + text + " "
	}
	return marks + text + marks
}

// spans lists the first few names.
func spans(names []string) string {
	const shown = 5
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, span(name))
	}
	if more := len(names) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), more)
	}
	return strings.Join(parts, ", ")
}
