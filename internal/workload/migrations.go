package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/migration"
	"slipway.dev/slipway/pkg/object"
)

// migrations connects the platform's migrations to the run. Package migration decides and runs them.
type migrations struct {
	scope  *scope
	bundle *platform.Bundle
	// migrator is nil when the record has no platform.
	migrator *migration.Migrator
	pending  []migration.Pending
}

func prepareMigrations(ctx context.Context, s *scope, d *desired) (*migrations, error) {
	history := s.transition.history
	if history == nil {
		return &migrations{scope: s, bundle: d.bundle}, nil
	}
	options := migration.Options{
		Client: s.client, Owner: s.owner, KeepCRDs: s.transition.keepCRDs, DeleteVolumes: s.allows(v1.AllowDeleteVolumes),
		Forget: d.delivery.Forget,
		BeforeChange: func(ctx context.Context, objects []*unstructured.Unstructured) error {
			return suspendReleasesOf(ctx, d, s.stored.Steps, objects)
		},
	}
	migrator, err := migration.Prepare(ctx, options, migration.UpgradePath{
		Target: s.in.Platform.Ref(), Migrations: d.bundle.Migrations,
		Since: history.Lowest, Highest: history.Highest, Adopted: history.Adopted, FirstInstall: s.transition.firstInstall(),
	})
	if err != nil {
		return nil, err
	}
	if history.Logged && !migrator.Logged() {
		return nil, problem.New("ConfigMap %s/%s is missing from the cluster, so it is not known which migrations have run; "+
			"restore it from a backup", v1.SystemNamespace, migration.LogName)
	}
	// newTransition has refused a downgrade from the running version. This refuses one from an upgrade that failed.
	for _, p := range migrator.Pending() {
		if p.Undo && !mayDowngrade(s.in) {
			return nil, problem.Field(versionField, "going back to %s undoes migration %s; add Downgrade to spec.allow",
				s.in.Platform.Ref().Version, p)
		}
		if p.Undo {
			consent.Used(ctx, v1.AllowDowngrade, "undo migration %s", p)
		}
	}
	return &migrations{scope: s, bundle: d.bundle, migrator: migrator, pending: migrator.Pending()}, nil
}

// suspendReleasesOf keeps Flux from reverting, as drift, what a migration changes before a release is upgraded. The
// release's own step resumes it. Bootstrap releases are left alone, since they are upgraded before the migrations run.
func suspendReleasesOf(ctx context.Context, d *desired, stored []stepEntry, objects []*unstructured.Unstructured) error {
	var refs []release.Ref
	for _, entry := range stored {
		for _, ref := range entry.Releases {
			changed := slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return inRelease(o, ref) })
			if changed && !stepIn(d.bundle, entry.Name).Bootstrap {
				refs = append(refs, ref)
			}
		}
	}
	return eachRelease(ctx, refs, d.delivery.Hold)
}

// history returns the platform's history to store, with Logged as it is now. It is nil when the record has no platform.
func (m *migrations) history() *platformHistory {
	if m.migrator == nil {
		return nil
	}
	history := *m.scope.transition.history
	history.Logged = m.migrator.Logged()
	return &history
}

func (m *migrations) recordSkips(ctx context.Context) error {
	if m.migrator == nil {
		return nil
	}
	return m.migrator.RecordSkips(ctx)
}

// touches reports whether a pending migration may patch or delete an object.
func (m *migrations) touches(ref object.Ref) bool {
	return slices.ContainsFunc(m.pending, func(p migration.Pending) bool { return p.Touches(ref) })
}

// appliedObjects names the objects that the migrations after the running version apply, in this run or an interrupted one.
func (m *migrations) appliedObjects() (refs []object.Ref) {
	var actions []platform.Action
	for _, p := range m.pending {
		actions = append(actions, p.Actions()...)
	}
	for _, each := range m.bundle.Migrations {
		if history := m.scope.transition.history; !each.IncludedIn(history.Running) && !each.IncludedIn(history.Lowest) {
			actions = append(actions, each.Up...)
		}
	}
	for _, action := range actions {
		for _, manifest := range action.Apply {
			refs = append(refs, object.RefOf(manifest))
		}
	}
	return refs
}

// tasks returns a chain with one task for each pending migration. The first comes after the given tasks.
func (m *migrations) tasks(after []string) (tasks []task) {
	for _, p := range m.pending {
		t := task{
			name: migrationPrefix + p.String(), after: after,
			run:  func(ctx context.Context) error { return m.run(ctx, p) },
			plan: func(context.Context) ([]object.Change, error) { return p.Changes(), nil },
		}
		if p.Undo {
			// A stored down was rendered by an earlier run, so it is unknown which secrets went into it.
			t.name, t.sensitive = t.name+":down", true
		} else {
			t.sensitive = m.bundle.DependsOnSecret(func(b *platform.Bundle) any { return actionsIn(b, p) })
			t.standIns = func(_ context.Context, b *platform.Bundle, _ secretdiff.Style) (all []*unstructured.Unstructured, _ error) {
				for _, action := range actionsIn(b, p) {
					all = append(all, action.Apply...)
					if action.Job != nil {
						all = append(all, action.Job)
					}
				}
				return all, nil
			}
		}
		tasks, after = append(tasks, t), []string{t.name}
	}
	return tasks
}

// actionsIn returns a migration's up actions as they are in a bundle.
func actionsIn(b *platform.Bundle, p migration.Pending) []platform.Action {
	if i := slices.IndexFunc(b.Migrations, func(m platform.Migration) bool { return m.MigrationInfo == p.MigrationInfo }); i >= 0 {
		return b.Migrations[i].Up
	}
	return nil
}

// run runs one migration. On a first install it may fail for lack of an object that was never made, so the error then
// says how to skip it.
func (m *migrations) run(ctx context.Context, p migration.Pending) error {
	err := m.migrator.Run(ctx, p)
	if t := m.scope.transition; err != nil && ctx.Err() == nil && !p.Undo && t.firstInstall() && t.history.Adopted == "" {
		return fmt.Errorf("%w; the cluster's first install never finished, so if it does not need this migration, "+
			"set %s to %s and add Adopt to spec.allow", err, adoptedField, p.Version)
	}
	return err
}

// checkForgets checks the forget actions of the pending migrations against the inventory.
func (m *migrations) checkForgets(entries stepEntries) (err error) {
	var forgotten []release.Ref
	var by []migration.Pending
	for _, p := range m.pending {
		for _, action := range p.Actions() {
			if action.Forget != nil {
				forgotten, by = append(forgotten, *action.Forget), append(by, p)
			}
		}
	}
	for i, ref := range forgotten {
		err = errors.Join(err, checkForget(entries, by[i], ref, forgotten))
	}
	return err
}

// checkForget refuses to forget a release that is on hold. It also refuses a forget that has a step's name but not its
// release, since pruning would then uninstall that release, unless it is forgotten too.
func checkForget(entries stepEntries, p migration.Pending, ref release.Ref, forgotten []release.Ref) error {
	for _, entry := range entries.stored {
		if entry.hasRelease(ref) && entries.held(entry.Name) {
			return problem.New("migration %s forgets the release of step %q, which is on hold; run slipway unhold first", p, entry.Name)
		}
	}
	named := findStep(entries.stored, ref.Name)
	if combine(entries.stored).hasRelease(ref) || named == nil || len(named.Releases) == 0 ||
		slices.ContainsFunc(entries.wanted, named.overlaps) || slices.ContainsFunc(forgotten, named.hasRelease) {
		return nil
	}
	had := named.Releases[0]
	return problem.New("migration %s forgets release %s, but step %q has %s, which would be uninstalled; "+
		"give the forget namespace: %s and releaseName: %s", p, ref, named.Name, had, had.Namespace, had.ReleaseName)
}
