// Package ui writes what the command line shows: results on stdout, and progress, warnings and errors on stderr. Text is
// wrapped, coloured and redrawn only on a terminal. Start with Streams; progress.go is the live view of an apply.
package ui

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"

	"charm.land/lipgloss/v2"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/gvr"
)

// Streams are a command's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Verbosity counts the --verbose flags.
	Verbosity int
	// ShowSensitive is the flag --show-sensitive.
	ShowSensitive bool
}

// Printf writes a line of the command's result to stdout.
func (s *Streams) Printf(format string, args ...any) { _, _ = fmt.Fprintf(s.Out, format+"\n", args...) }

// PrintStyled writes text to stdout. It drops the styles unless that is a terminal, and the colours under NO_COLOR.
func (s *Streams) PrintStyled(text string) { _, _ = lipgloss.Fprintln(s.Out, text) }

// Message writes text to stderr after a lead such as "error: ", and wraps it on a terminal.
func (s *Streams) Message(lead, text string) {
	_, _ = fmt.Fprintln(s.Err, strings.Join(hangingIndent(lead, text, TerminalWidth(s.Err)), "\n"))
}

// Notef writes a sentence to stderr.
func (s *Streams) Notef(format string, args ...any) { s.Message("", fmt.Sprintf(format, args...)) }

// Warn writes each warning to stderr.
func (s *Streams) Warn(warnings ...string) {
	for _, warning := range warnings {
		s.Message("warning: ", warning)
	}
}

// LogLevel follows --verbose. It never reaches the levels at which client-go logs bodies, because those hold secrets.
func (s *Streams) LogLevel() slog.Level {
	return []slog.Level{slog.LevelInfo, slog.LevelDebug, logging.LevelHelm}[min(max(s.Verbosity, 0), 2)]
}

// progressScreen returns nil if progress must be printed as plain lines. Log lines would corrupt a live view.
func (s *Streams) progressScreen() *screen {
	if s.Verbosity > 0 || TerminalWidth(s.Err) == 0 {
		return nil
	}
	return newScreen(s.Err)
}

// Animate redraws a frame on stdout, which must be a terminal, until stop is called.
func (s *Streams) Animate(render func(width, height int) string) (stop func()) {
	return newScreen(s.Out).animate(render)
}

// Format is the value of --output: "json", "yaml", or "" for text. It implements pflag.Value.
type Format string

func (f *Format) String() string { return string(*f) }

// Type names the flag's argument in the help.
func (f *Format) Type() string { return "format" }

// Set accepts "json" and "yaml".
func (f *Format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = Format(value)
	return nil
}

// Encode writes a value to stdout by its json tags: as JSON if format says so, and otherwise as YAML.
func (s *Streams) Encode(format Format, value any) error {
	if format == "json" {
		encoder := json.NewEncoder(s.Out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	data, err := yaml.Marshal(value)
	if err == nil {
		_, err = s.Out.Write(data)
	}
	return err
}

// List wraps objects in a v1 List, as kubectl does.
func List[T any](items []T) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "List", "items": append([]T{}, items...)}
}

// PrintTable writes a header and rows to stdout, aligned. An empty cell becomes "-", so that awk finds every column.
func (s *Streams) PrintTable(table [][]string) error {
	for _, row := range table {
		for i, cell := range row {
			row[i] = cmp.Or(OneLine(cell), "-")
		}
	}
	if width := TerminalWidth(s.Out); width > 0 {
		s.Printf("%s", strings.Join(fitTable(table, width), "\n"))
		return nil
	}
	w := tabwriter.NewWriter(s.Out, 0, 0, columnGap, ' ', 0)
	for _, row := range table {
		if _, err := fmt.Fprintln(w, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return w.Flush()
}

// PrintList prints items in the format of --output, or else their table, or else a note that there are none.
func PrintList[T any](s *Streams, format Format, items []T, table [][]string, ifEmpty string) error {
	switch {
	case format != "":
		return s.Encode(format, List(items))
	case len(items) > 0:
		return s.PrintTable(table)
	}
	s.Notef("%s", ifEmpty)
	return nil
}

// PrepareRecord sets a record's apiVersion and kind and drops its managedFields, as kubectl does.
func PrepareRecord(record *v1.WorkloadCluster) {
	record.SetGroupVersionKind(gvr.WorkloadCluster)
	record.ManagedFields = nil
}

// PrintPublished prints the summary or, with --output, the manifest. The summary then goes to stderr.
func (s *Streams) PrintPublished(format Format, summary string, manifest any) error {
	if format == "" {
		s.Printf("%s", summary)
		return nil
	}
	s.Notef("%s", summary)
	return s.Encode(format, manifest)
}

// ManifestForGit returns a ClusterTemplate or a Platform without the fields that the API server adds.
func ManifestForGit(kind, name string, spec any) map[string]any {
	return map[string]any{"apiVersion": v1.GroupVersion.String(), "kind": kind, "metadata": map[string]string{"name": name}, "spec": spec}
}
