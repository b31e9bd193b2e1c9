package driver

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/history"
)

// HistoryEntry is one thing that happened to a cluster. It holds nothing from a Secret.
type HistoryEntry struct {
	// Time is when a run first saw it.
	Time time.Time `json:"time"`
	// Kind is First, Change, Rollback, Hold, Unhold, Approval, Consent, Secret or Drift.
	Kind string `json:"kind"`
	// By is a user's name if Verified is set. Otherwise it is a field manager or a rollout, as the writer claimed, or empty.
	By string `json:"by,omitempty"`
	// Verified says that By is the API server's word.
	Verified bool `json:"verified"`
	// Summary is a phrase about what happened, beside or in place of Fields.
	Summary string `json:"summary,omitempty"`
	// Fields lists up to 20 fields that changed.
	Fields []FieldChange `json:"fields,omitempty"`
	// Outcome is a reason of the condition Ready, or Superseded for a change that another replaced before it had ended.
	Outcome string `json:"outcome"`
	// Error is the message of an Outcome other than Succeeded.
	Error string `json:"error,omitempty"`
	// Repeats is how many times the same happened again since Time.
	Repeats int `json:"repeats,omitempty"`
}

// FieldChange is a changed field of a record's spec. Long values are cut.
type FieldChange struct {
	// Path is a path below spec, such as platform.version.
	Path string `json:"path"`
	// From is empty if the field was absent.
	From string `json:"from,omitempty"`
	// To is empty if the field is now absent.
	To string `json:"to,omitempty"`
}

// History returns what has happened to a cluster, oldest first.
func (d *Driver) History(ctx context.Context, key Key) ([]HistoryEntry, error) {
	_, stored, err := d.readHistory(ctx, key)
	entries := make([]HistoryEntry, len(stored.Entries))
	for i, e := range stored.Entries {
		entries[i] = HistoryEntry{
			Time: e.Time, Kind: string(e.Kind), By: e.By, Verified: e.Verified, Summary: e.Summary, Fields: fieldChanges(e.Fields),
			Outcome: e.Outcome, Error: e.Error, Repeats: e.Repeats,
		}
	}
	return entries, err
}

func (d *Driver) readHistory(ctx context.Context, key Key) (*v1.WorkloadCluster, history.History, error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, history.History{}, err
	}
	stored, err := d.engine.History(ctx, record)
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w; ask an administrator for the right to get that ConfigMap", err)
	}
	return record, stored, err
}

// CompareVersions returns the versions and values that differ, such as between two revisions of a channel.
func CompareVersions(before, after v1.Versions) []FieldChange {
	return fieldChanges(history.DiffVersions(before, after))
}

func fieldChanges(fields []history.Field) (changes []FieldChange) {
	for _, field := range fields {
		changes = append(changes, FieldChange(field))
	}
	return changes
}
