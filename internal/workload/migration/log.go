// Package migration runs a platform's migrations, once and in order, and undoes them on a downgrade. It stores its log
// in the workload cluster, and each migration's down too, because the older platform does not have it. Read migrator.go first.
package migration

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// LogName is the ConfigMap, in Slipway's namespace, that holds the log.
const LogName = "slipway-migrations"

// Outcome is the state of a migration on one cluster.
type Outcome string

const (
	// Started means that the migration is running, or was interrupted.
	Started Outcome = "Started"
	// Failed means that an action failed. The next run tries that action again.
	Failed Outcome = "Failed"
	// Succeeded means that every action has run.
	Succeeded Outcome = "Succeeded"
	// Skipped means that the migration never ran, because the cluster began at a version that had it already.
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
	// Cleared holds the numbers of the migrations whose entry is gone and whose stored down is still to be deleted.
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
	// Done counts the actions that have been carried out, and Actions counts all of them.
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

// downKey is the key under which a Secret holds a down. The key names the format, so a format that an older Slipway
// would misread takes a new key.
const downKey = "down.v1.json"

// downRef names where a migration's down is stored. It is a Secret because it was rendered with the record's values.
func downRef(number int) object.Ref {
	return object.NewRef(gvr.Secret, v1.SystemNamespace, fmt.Sprintf("slipway-migration-%04d", number))
}

func (m *Migrator) storeDown(ctx context.Context, each platform.Migration) error {
	if !each.HasDown {
		return nil
	}
	content, err := json.Marshal(each.Down)
	if err != nil {
		return fmt.Errorf("encoding the down of migration %s: %w", title(each.MigrationInfo), err)
	}
	ref := downRef(each.Number)
	secret, err := object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name},
		Data:       map[string][]byte{downKey: content},
	})
	if err != nil {
		return err
	}
	_, err = m.options.Client.Apply(ctx, secret, m.options.Owner)
	return err
}

func (m *Migrator) loadDown(ctx context.Context, info platform.MigrationInfo) ([]platform.Action, error) {
	var secret corev1.Secret
	ref := downRef(info.Number)
	switch err := m.options.Client.GetInto(ctx, ref, &secret); {
	case object.IsAbsent(err):
		return nil, problem.New("cannot undo migration %s: %s, which holds its down, is missing; restore it from a backup",
			title(info), ref)
	case err != nil:
		return nil, err
	}
	var down []platform.Action
	if json.Unmarshal(secret.Data[downKey], &down) != nil {
		return nil, problem.New("cannot undo migration %s: %s has no readable %s; "+
			"restore it from a backup, or use the Slipway that wrote it", title(info), ref, downKey)
	}
	return down, nil
}

// deleteCleared deletes the downs that no entry needs any more.
func (m *Migrator) deleteCleared(ctx context.Context) error {
	for _, number := range m.store.Get().Cleared {
		if _, err := m.options.Client.Delete(ctx, downRef(number), m.options.Owner); err != nil {
			return err
		}
	}
	return m.store.Update(ctx, func(log *Log) { log.Cleared = nil })
}
