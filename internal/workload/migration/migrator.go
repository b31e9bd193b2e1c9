package migration

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// longestError keeps the log small whatever a webhook answers.
const longestError = 1000

// Options say where migrations run.
type Options struct {
	Client *object.Client
	Owner  object.Owner
	// KeepCRDs leaves the CRDs that exist as they are, because a later version may have installed them.
	KeepCRDs bool
	// DeleteVolumes lets a delete action take volumes.
	DeleteVolumes bool
	// Forget drops a release and keeps what it made.
	Forget func(context.Context, release.Ref) error
	// BeforeChange is called before objects are patched or deleted, to keep their release from reverting them.
	BeforeChange func(context.Context, []*unstructured.Unstructured) error
}

// Migrator runs the migrations that one run has to run or undo.
type Migrator struct {
	options  Options
	store    *statestore.Store[Log]
	decision decision
}

// Prepare reads the log and decides what to skip, run and undo. It writes nothing.
func Prepare(ctx context.Context, options Options, path UpgradePath) (*Migrator, error) {
	store, err := statestore.Open[Log](ctx, options.Client, LogName)
	if err != nil {
		return nil, err
	}
	m := &Migrator{options: options, store: store}
	m.decision, err = decide(store.Get(), path)
	if err != nil {
		return nil, err
	}
	var problems []error
	for i, p := range m.decision.pending {
		if p.Undo {
			m.decision.pending[i].Down, err = m.loadDown(ctx, p.MigrationInfo)
			problems = append(problems, err)
		}
	}
	return m, errors.Join(problems...)
}

// Logged reports whether the cluster has a log.
func (m *Migrator) Logged() bool { return m.store.Found() }

// Pending returns the migrations to undo, newest first, and then those to run.
func (m *Migrator) Pending() []Pending { return m.decision.pending }

// RecordSkips logs the migrations that the cluster does not need, and drops the entries that no longer count. Call it
// before Run.
func (m *Migrator) RecordSkips(ctx context.Context) error {
	stored, next := m.store.Get(), m.decision.log
	if len(stored.Cleared) == 0 && slices.Equal(stored.Entries, next.Entries) && (stored.Platform == next.Platform || !m.Logged()) {
		return nil
	}
	// A cluster that skipped a migration is in the state that it leads to, and needs its down like any other.
	for _, skipped := range m.decision.skips {
		if err := m.storeDown(ctx, skipped); err != nil {
			return err
		}
	}
	next.Cleared = stored.Cleared
	for _, old := range stored.Entries {
		next.Cleared = append(next.Cleared, old.Number)
	}
	next.Cleared = slices.DeleteFunc(next.Cleared, func(number int) bool { _, kept := next.find(number); return kept })
	if err := m.store.Update(ctx, func(log *Log) { *log = next }); err != nil {
		return err
	}
	return m.deleteCleared(ctx)
}

// Run runs one of Pending and stores its outcome. It resumes at the action where an earlier run stopped.
func (m *Migrator) Run(ctx context.Context, p Pending) error {
	entry, err := m.start(ctx, p)
	if err != nil {
		return err
	}
	for _, action := range p.Actions()[entry.Done:] {
		object.Report(ctx, "action %d of %d: %s", entry.Done+1, entry.Actions, describe(action))
		r := &actionRunner{Options: m.options, mark: fmt.Sprintf("%d.%d", entry.Attempt, entry.Done+1)}
		r.KeepCRDs = r.KeepCRDs || p.Undo
		if err := m.runAction(ctx, r, action, &entry); err != nil {
			return m.fail(ctx, entry, fmt.Errorf("action %d, %s: %w", entry.Done+1, describe(action), err))
		}
		entry.Done, entry.Met = entry.Done+1, false
		if err := m.save(ctx, entry); err != nil {
			return err
		}
		if r.completed != nil {
			if err := r.completed.Expire(ctx, r.Client); err != nil {
				return err
			}
		}
	}
	if !p.Undo {
		return m.save(ctx, Entry{MigrationInfo: p.MigrationInfo, Outcome: Succeeded})
	}
	err = m.store.Update(ctx, func(log *Log) {
		log.drop(p.Number)
		log.Cleared = append(log.Cleared, p.Number)
	})
	if err != nil {
		return err
	}
	return m.deleteCleared(ctx)
}

// runAction runs an action if its condition holds, and stores Entry.Met before the action's first write.
func (m *Migrator) runAction(ctx context.Context, r *actionRunner, action platform.Action, entry *Entry) error {
	limited, cancel := context.WithTimeout(ctx, action.Timeout)
	defer cancel()
	if action.If != nil && !entry.Met {
		found, err := pick(limited, r.Client, action.If.Target)
		if err != nil || (len(found) == 0) != action.If.Absent {
			return err
		}
		entry.Met = true
		if err := m.save(ctx, *entry); err != nil {
			return err
		}
	}
	return r.run(limited, action)
}

// start stores the migration's down, and then its log entry, before the first action.
func (m *Migrator) start(ctx context.Context, p Pending) (Entry, error) {
	log := m.store.Get()
	entry, found := log.find(p.Number)
	if found && resumes(entry, p) {
		entry.Outcome, entry.Error = Started, ""
		return entry, m.save(ctx, entry)
	}
	if !p.Undo {
		if err := m.storeDown(ctx, p.Migration); err != nil {
			return entry, err
		}
	}
	entry = Entry{MigrationInfo: p.MigrationInfo, Outcome: Started, Undoing: p.Undo, Attempt: log.Attempts + 1, Actions: len(p.Actions())}
	return entry, m.save(ctx, entry)
}

// resumes reports whether p can continue at entry.Done, which requires that its actions are those that the entry counted.
func resumes(entry Entry, p Pending) bool {
	return !entry.finished() && entry.Undoing == p.Undo && entry.Checksum == p.Checksum &&
		entry.Actions == len(p.Actions()) && entry.Done >= 0 && entry.Done <= entry.Actions
}

func (m *Migrator) fail(ctx context.Context, entry Entry, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	entry.Outcome, entry.Error = Failed, fmt.Sprintf("%.*s", longestError, redact.Error(ctx, cause))
	return errors.Join(cause, m.save(ctx, entry))
}

func (m *Migrator) save(ctx context.Context, entry Entry) error {
	return m.store.Update(ctx, func(log *Log) {
		log.Platform, log.Attempts = m.decision.log.Platform, max(log.Attempts, entry.Attempt)
		log.put(entry)
	})
}
