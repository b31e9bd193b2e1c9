package dashboard

import (
	"encoding/csv"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"slipway.dev/slipway/internal/entry/cli/ui"
)

// serveCSV exports every cluster that passes the filter, and not only a page of them.
func (s *Server) serveCSV(w http.ResponseWriter, r *http.Request) {
	now := s.cache.snapshot()
	_, shown, err := filter{r.URL.Query()}.apply(now.clusters)
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case !now.Live():
		http.Error(w, "The admin cluster does not answer, so the export would be out of date.", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		_ = writeCSV(w, shown) // The browser has gone.
	}
}

func writeCSV(w io.Writer, clusters []*cluster) error {
	rows := [][]string{{"namespace", "name", "state", "attention", "cause", "channel", "platform", "kubernetes", "template", "labels", "checked"}}
	for _, c := range clusters {
		var kinds, causes []string
		for _, found := range c.Concerns {
			kinds, causes = append(kinds, found.Kind), append(causes, found.Cause)
		}
		var channel, checked string
		if c.Spec.Channel != nil {
			channel = c.ChannelKey().String()
		}
		if c.Status.LastChecked != nil {
			checked = c.Status.LastChecked.UTC().Format(time.RFC3339)
		}
		row := []string{
			c.Namespace, c.Name, c.State, strings.Join(kinds, " "), strings.Join(causes, " | "), channel,
			c.Versions[0].Running, c.Versions[1].Running, c.Versions[2].Running, labels.Set(c.Labels).String(),
		}
		for i := range row {
			row[i] = asText(row[i])
		}
		rows = append(rows, append(row, checked))
	}
	// Excel needs the byte order mark to read UTF-8.
	if _, err := io.WriteString(w, "\uFEFF"); err != nil {
		return err
	}
	out := csv.NewWriter(w)
	out.UseCRLF = true
	return out.WriteAll(rows)
}

// A spreadsheet takes a cell for a formula by its first sign, and for a number, a date or a truth value by its form. Where the
// list separator is a semicolon, that also begins a cell.
var (
	notText      = regexp.MustCompile(`(?i)^([^a-z]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?\d+$)`)
	laterFormula = regexp.MustCompile(`;([\s"]*[-=+@])`)
)

// asText returns one line, with an apostrophe before whatever a spreadsheet would not keep as it is.
func asText(cell string) string {
	cell = laterFormula.ReplaceAllString(ui.OneLine(cell), ";'$1")
	if notText.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
