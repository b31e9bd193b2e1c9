package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// svg draws each median as a bar from zero, and each run as a tick on it.
func (r *results) svg() []byte {
	const width, left, right, top, pitch, thickness = 760, 170, 80, 64, 32, 20
	rows := slices.DeleteFunc(platformRows(), func(row row) bool { return len(r.Runs[row.name]) == 0 })
	slowest := func(name string) (most float64) {
		for _, s := range r.Runs[name] {
			most = max(most, s.Seconds)
		}
		return most
	}
	var longest float64
	for _, row := range rows {
		longest = max(longest, slowest(row.name))
	}
	x := func(seconds float64) float64 { return left + seconds/longest*(width-left-right) }

	var out bytes.Buffer
	line := func(format string, a ...any) { fmt.Fprintf(&out, format+"\n", a...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">`, width, top+pitch*len(rows)+8)
	line(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	line(`<text x="16" y="26" font-size="16" font-weight="bold">Seconds until %d releases are ready</text>`, r.Machine.Releases)
	line(`<text x="16" y="46" fill="#59636e">Bars are medians and ticks are single runs. %d cores, a real control plane, simulated nodes.</text>`, r.Machine.Cores)
	for i, row := range rows {
		y, median, colour := top+pitch*i, r.median(row.name, seconds), "#afb8c1"
		if strings.HasPrefix(row.name, "slipway") {
			colour = "#2f81f7"
		}
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+15, row.label)
		line(`<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`, left, y, x(median)-left, thickness, colour)
		for _, s := range r.Runs[row.name] {
			line(`<path d="M%.1f %dv6" stroke="#1f2328"/>`, x(s.Seconds), y+thickness-2)
		}
		line(`<text x="%.1f" y="%d">%.1f</text>`, x(slowest(row.name))+8, y+15, median)
	}
	line(`</svg>`)
	return out.Bytes()
}
