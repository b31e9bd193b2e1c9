package ui

import (
	"cmp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// RowPrinter prints a table whose rows arrive over time. A column never gets narrower, so later rows line up with earlier ones.
type RowPrinter struct {
	streams *Streams
	// widths is nil until the header has been printed.
	widths []int
}

// NewRowPrinter returns a printer that writes to stdout.
func NewRowPrinter(streams *Streams) *RowPrinter { return &RowPrinter{streams: streams} }

// Print prints a table's rows. It prints the header only before the first.
func (p *RowPrinter) Print(table [][]string) {
	switch {
	case len(table) == 1:
		return
	case p.widths == nil:
		p.widths = make([]int, len(table[0]))
	default:
		table = table[1:]
	}
	for _, row := range table {
		for i, cell := range row {
			row[i] = cmp.Or(OneLine(cell), "-")
			p.widths[i] = max(p.widths[i], ansi.StringWidth(row[i]))
		}
	}
	for _, row := range table {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", p.widths[i]-ansi.StringWidth(cell)+columnGap))
		}
		p.streams.Printf("%s", strings.TrimRight(line.String(), " "))
	}
}
