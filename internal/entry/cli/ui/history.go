package ui

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"charm.land/lipgloss/v2"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// DescribeHistory renders "slipway history". It wraps the text to width, unless that is 0.
func DescribeHistory(entries []driver.HistoryEntry, width int) string {
	var lines []string
	for _, e := range entries {
		outcome := colored(lipgloss.Yellow, e.Outcome)
		switch e.Outcome {
		case v1.ReasonSucceeded:
			outcome = colored(lipgloss.Green, e.Outcome)
		case v1.ReasonFailed, v1.ReasonInvalid, v1.ReasonDegraded, v1.ReasonUnreachable:
			outcome = colored(lipgloss.Red, e.Outcome)
		}
		head := fmt.Sprintf("%s  %s  %s", e.Time.UTC().Format(time.RFC3339), bold(fmt.Sprintf("%-8s", e.Kind)), outcome)
		if e.By != "" {
			head += "  by " + OneLine(e.By)
		}
		if e.By != "" && !e.Verified {
			head += faint(" (unverified)")
		}
		lines = append(append(lines, head), DescribeFields(e.Fields, width)...)
		if e.Repeats > 0 {
			e.Summary += fmt.Sprintf(" (%d times)", e.Repeats+1)
		}
		if e.Summary != "" {
			lines = append(lines, hangingIndent("    ", e.Summary, width)...)
		}
		if e.Error != "" {
			lines = append(lines, hangingIndent("    why: ", e.Error, width)...)
		}
	}
	return strings.Join(lines, "\n")
}

// DescribeFields returns an indented "path: from -> to" for each changed field.
func DescribeFields(fields []driver.FieldChange, width int) (lines []string) {
	for _, f := range fields {
		text := fmt.Sprintf("%s: %s -> %s", f.Path, cmp.Or(f.From, "(none)"), cmp.Or(f.To, "(none)"))
		lines = append(lines, hangingIndent("    ", OneLine(text), width)...)
	}
	return lines
}
