package migration

import (
	"errors"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/platform"
)

// UpgradePath says which platform version a cluster moves to, and which ones it has had.
type UpgradePath struct {
	Target     v1.VersionedRef
	Migrations []platform.Migration
	// Since is the lowest version that any run has begun to apply. The cluster never needed the migrations that this
	// version includes.
	Since string
	// Highest is the highest version that any run has begun to apply, this one included.
	Highest string
	// Adopted is the version that the record says the cluster ran before Slipway adopted it, if any.
	Adopted string
	// FirstInstall says that no run has completed yet.
	FirstInstall bool
}

// invalidates reports whether a log entry no longer counts. That happens only during the first install, when the log may
// be left from a platform that was removed, and the adopted version may still be corrected.
func (p UpgradePath) invalidates(e Entry) bool {
	switch {
	case !p.FirstInstall:
		return false
	case !e.finished() && e.IncludedIn(p.Since):
		return true
	case p.Adopted == "":
		return !e.IncludedIn(p.Highest)
	default:
		return e.Outcome == Skipped && !e.IncludedIn(p.Adopted)
	}
}

// Pending is one migration to run, up or down.
type Pending struct {
	platform.Migration
	Undo bool
}

// String names the migration.
func (p Pending) String() string { return title(p.MigrationInfo) }

// Actions returns the actions of the direction that is to run.
func (p Pending) Actions() []platform.Action {
	if p.Undo {
		return p.Down
	}
	return p.Up
}

// decision is what brings a log in line with an UpgradePath.
type decision struct {
	// log is the log with its skips recorded, before any migration has run.
	log Log
	// skips are the migrations that log newly records as skipped.
	skips []platform.Migration
	// pending lacks the Down of a migration to undo, which is stored in a Secret.
	pending []Pending
}

func decide(stored Log, path UpgradePath) (decision, error) {
	d := decision{log: Log{Platform: path.Target.Name, Attempts: stored.Attempts}}
	if stored.Platform == path.Target.Name {
		d.log.Entries = slices.DeleteFunc(slices.Clone(stored.Entries), path.invalidates)
	}
	var problems []error
	for _, entry := range slices.Backward(d.log.Entries) {
		known := slices.ContainsFunc(path.Migrations, func(m platform.Migration) bool { return m.Number == entry.Number })
		// A platform may leave out migrations that are older than it. Those stay done.
		if known || entry.IncludedIn(path.Target.Version) {
			continue
		}
		if !entry.HasDown {
			problems = append(problems, noDown(entry.MigrationInfo, path.Target))
		}
		d.pending = append(d.pending, Pending{Migration: platform.Migration{MigrationInfo: entry.MigrationInfo}, Undo: true})
	}
	for _, m := range path.Migrations {
		entry, found := d.log.find(m.Number)
		switch {
		case !found && m.IncludedIn(path.Since):
			skipped := Entry{MigrationInfo: m.MigrationInfo, Outcome: Skipped}
			if before, _ := stored.find(m.Number); before != skipped || stored.Platform != d.log.Platform {
				d.skips = append(d.skips, m)
			}
			d.log.put(skipped)
		case found && !entry.IncludedIn(path.Target.Version):
			// The entry is a later version's migration, which is to be undone and not corrected.
			problems = append(problems, problem.New(
				"cannot go back to %s: its migration %s has the same number as %s, which this cluster has from version %s; "+
					"go back to a version before both first, or publish a later version with the fix",
				path.Target, title(m.MigrationInfo), title(entry.MigrationInfo), entry.Version))
		case !found || !entry.finished():
			d.pending = append(d.pending, Pending{Migration: m})
		case entry.Checksum != m.Checksum:
			problems = append(problems, problem.New(
				"migration %s was edited after this cluster recorded it: its checksum was %s, and is %s in %s; "+
					"put the file back as it was, and add a new migration for the change",
				title(entry.MigrationInfo), entry.Checksum, m.Checksum, path.Target))
		}
	}
	return d, errors.Join(problems...)
}

func noDown(m platform.MigrationInfo, to v1.VersionedRef) error {
	return problem.New("cannot go back to %s: migration %s has no down; publish a later version with the fix instead", to, title(m))
}

// CheckDowngrade names each of a platform's migrations that forbids going back to an earlier version.
func CheckDowngrade(migrations []platform.MigrationInfo, to v1.VersionedRef) error {
	var problems []error
	for _, m := range migrations {
		if !m.HasDown && !m.IncludedIn(to.Version) {
			problems = append(problems, noDown(m, to))
		}
	}
	return errors.Join(problems...)
}
