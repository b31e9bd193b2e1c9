package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// row names a figure for readers.
type row struct{ name, label string }

// platformRows are the figures that may be compared with each other.
func platformRows() []row {
	return []row{
		{"floor", "Floor: bare objects"},
		{"slipway_direct", "Slipway, Direct"},
		{"helm_parallel", "helm, in parallel"},
		{"helm", "helm, in sequence"},
		{"slipway_flux", "Slipway, through Flux"},
		{"flux_tuned", "Flux, tuned"},
		{"flux", "Flux, defaults"},
	}
}

func otherRows() []row {
	return []row{
		{"slipway_noop", "Slipway, Direct, no change"},
		{"slipway_flux_noop", "Slipway, through Flux, no change"},
		{"slipway_10x", "Ten times the releases"},
		{"slipway_10x_noop", "Ten times the releases, no change"},
		{"slipway_charts", "Real charts, Slipway"},
		{"helm_charts", "Real charts, helm"},
	}
}

// target bounds the ratio of two medians.
type target struct {
	label       string
	of, to      string
	figure      func(sample) float64
	least, most float64
}

func targets() []target {
	return []target{
		{label: "Direct / floor", of: "slipway_direct", to: "floor", figure: seconds, most: 1.25},
		{label: "Parallel helm / Direct", of: "helm_parallel", to: "slipway_direct", figure: seconds, least: 5},
		{label: "Real charts: helm / Slipway", of: "helm_charts", to: "slipway_charts", figure: seconds, least: 2.2},
		{label: "Flux defaults / through Flux", of: "flux", to: "slipway_flux", figure: seconds, least: 4},
		{label: "Through Flux / Flux tuned", of: "slipway_flux", to: "flux_tuned", figure: seconds, most: 1},
		{label: "No change / floor", of: "slipway_noop", to: "floor", figure: seconds, most: 0.1},
		{label: "Ten times the releases: time", of: "slipway_10x", to: "slipway_direct", figure: seconds, most: 12},
		{label: "Ten times the releases: memory", of: "slipway_10x", to: "slipway_direct", figure: memory, most: 12},
	}
}

// evaluate returns a target's ratio, its bound and the verdict, as they are printed.
func (r *results) evaluate(t target) (ratio, bound, verdict string) {
	of, to := r.median(t.of, t.figure), r.median(t.to, t.figure)
	bound, met := fmt.Sprint("at most ", t.most), of <= t.most*to
	if t.least > 0 {
		bound, met = fmt.Sprint("at least ", t.least), of >= t.least*to
	}
	if of == 0 || to == 0 {
		return "-", bound, "not measured"
	}
	return fmt.Sprintf("%.2f", of/to), bound, verdictOf(met)
}

func verdictOf(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

func (r *results) print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%d releases in %d levels, on %d cores\n\n", r.Machine.Releases, r.Machine.Levels, r.Machine.Cores)
	text.WriteString("CONTENDER\tMEDIAN S\tEACH RUN\tOWN CPU S\tSANDBOX CPU S\tPEAK MIB\tLOAD BEFORE\n")
	for _, row := range append(platformRows(), otherRows()...) {
		var each, loads []string
		for _, s := range r.Runs[row.name] {
			each, loads = append(each, fmt.Sprintf("%.2f", s.Seconds)), append(loads, fmt.Sprintf("%.1f", s.Load))
		}
		if len(each) > 0 {
			fmt.Fprintf(&text, "%s\t%.2f\t%s\t%s\t%s\t%s\t%s\n", row.label, r.median(row.name, seconds), strings.Join(each, " "),
				orDash("%.1f", r.median(row.name, cpu)), orDash("%.1f", r.median(row.name, clusterCPU)),
				orDash("%.0f", r.median(row.name, memory)), strings.Join(loads, " "))
		}
	}
	text.WriteString("\nMEASURE\tFIGURE\tTARGET\tVERDICT\n")
	for _, t := range targets() {
		ratio, bound, verdict := r.evaluate(t)
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\n", t.label, ratio, bound, verdict)
	}
	if runs := r.Runs["slipway_noop"]; len(runs) > 0 {
		var most writes
		for _, s := range runs {
			if w := s.Writes; w != nil {
				most = writes{max(most.Workload, w.Workload), max(most.Admin, w.Admin), max(most.Lease, w.Lease)}
			}
		}
		fmt.Fprintf(&text, "No change: writes, besides %d to the Lease\t%d\tnone\t%s\n",
			most.Lease, most.Workload+most.Admin, verdictOf(most.Workload+most.Admin == 0))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func orDash(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}
