// Package migration runs a platform's migrations, once and in order, and undoes them on a downgrade. It stores its log
// in the workload cluster, and each migration's down too, because the older platform does not have it. Read migrator.go first.
package migration

import (
	"fmt"
	"slices"

	"slipway.dev/slipway/internal/platform"
)

// LogName is the ConfigMap, in Slipway's namespace, that holds the log.
const LogName = "slipway-migrations"

// Outcome is the state of a migration on one cluster.
type Outcome string

const (
	// Started is running, or was interrupted.
	Started Outcome = "Started"
	// Failed stopped at an action. The next run tries that action again.
	Failed Outcome = "Failed"
	// Succeeded ran to its end.
	Succeeded Outcome = "Succeeded"
	// Skipped never ran, because the cluster began at a version that had it already.
	Skipped Outcome = "Skipped"
)

// Log is the stored record of a cluster's migrations.
type Log struct {
	// Platform is the name of the platform that the entries belong to.
	Platform string `json:"platform"`
	// Attempts counts every start from the first action, up or down.
	Attempts int `json:"attempts,omitempty"`
	// Entries are sorted by number.
	Entries []Entry `json:"entries,omitempty"`
	// Cleared numbers the migrations whose entry is gone and whose stored down is still to be deleted.
	Cleared []int `json:"cleared,omitempty"`
}

// Entry is the record of one migration.
type Entry struct {
	platform.MigrationInfo `json:",inline"`

	Outcome Outcome `json:"outcome"`
	// Undoing says that Outcome and the fields below are about the down actions.
	Undoing bool   `json:"undoing,omitempty"`
	Error   string `json:"error,omitempty"`
	// Attempt tells this attempt's Jobs and patches from those of earlier ones.
	Attempt int `json:"attempt,omitempty"`
	// Done of Actions have been carried out.
	Done    int `json:"done,omitempty"`
	Actions int `json:"actions,omitempty"`
	// Met says that the next action's condition held. It is not evaluated again, since the action's writes may change it.
	Met bool `json:"met,omitempty"`
}

// finished reports whether the cluster is past the migration.
func (e Entry) finished() bool { return e.Outcome == Succeeded || e.Outcome == Skipped }

func (l *Log) find(number int) (Entry, bool) {
	i := slices.IndexFunc(l.Entries, func(e Entry) bool { return e.Number == number })
	if i < 0 {
		return Entry{}, false
	}
	return l.Entries[i], true
}

func (l *Log) drop(number int) {
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.Number == number })
}

func (l *Log) put(entry Entry) {
	l.drop(entry.Number)
	l.Entries = append(l.Entries, entry)
	slices.SortFunc(l.Entries, func(a, b Entry) int { return a.Number - b.Number })
}

// title is the name of the migration's file, without its ending.
func title(m platform.MigrationInfo) string { return fmt.Sprintf("%04d-%s", m.Number, m.Name) }
