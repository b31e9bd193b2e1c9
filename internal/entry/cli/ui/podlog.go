package ui

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"slipway.dev/slipway/pkg/driver"
)

// PrintPodLogs writes the ends of failed pods' logs to stderr.
func (s *Streams) PrintPodLogs(key driver.Key, logs []driver.PodLog) {
	for _, log := range logs {
		lead := fmt.Sprintf("%s, step %s: ", key, log.Step)
		container := fmt.Sprintf("container %s of pod %s/%s", log.Container, log.Namespace, log.Pod)
		switch {
		case log.Sensitive && !s.ShowSensitive:
			s.Notef("%sa pod failed, and its log may quote a Secret; add --show-sensitive to see it.", lead)
		case log.Err != nil:
			s.Notef("%s%v", lead, log.Err)
		case len(log.Lines) == 0:
			s.Notef("%s%s wrote nothing.", lead, container)
		default:
			s.Notef("%sthe log of %s ends:", lead, container)
			for _, line := range log.Lines {
				_, _ = fmt.Fprintln(s.Err, "  |", plain(line))
			}
		}
	}
}

// plain keeps a line's spacing, and drops all that could control a terminal.
func plain(line string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return -1
		}
		return r
	}, ansi.Strip(line))
}
