// Package workload does the part of a run that happens inside a workload cluster. It applies a record's platform and
// pull secrets, lists what it makes in the cluster's inventory, and prunes what the record no longer wants.
//
// Read this file first. A run has four phases, and each returns the value that the next one is a method of:
//
//	Prepare         renders the bundle, and turns it into a list of tasks (tasks.go)
//	Prepared.Check  dry-runs the tasks; Prepared.Plan shows their diffs instead (plan.go)
//	Checked.Begin   makes the first write, which is the inventory (apply.go)
//	Started.Run     runs the tasks, and then prunes (apply.go, prune.go)
//
// step.go lists the kinds of step, and each kind has a file step_KIND.go. delivery.go chooses between Direct and Flux.
// site.go applies the record's mirror and proxy, and agent.go upgrades its agent.
// Hold, CorrectDrift, Teardown and Orphan need only the inventory, and Render needs no cluster. Compare plans untrusted input.
package workload

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// Input is everything that a run needs from the admin cluster.
type Input struct {
	// Record has its effective versions in its spec.
	Record *v1.WorkloadCluster
	// ID is the record's generated ID.
	ID string
	// Platform is nil when the record has none.
	Platform *platform.Platform
	Cluster  platform.Cluster
	// ReadSecret returns a Secret of the record's namespace.
	ReadSecret func(ctx context.Context, name string) (*corev1.Secret, error)
	Charts     *chart.Fetcher
	// Only limits the run to these steps, and to the namespaces and secrets that they need.
	Only []string
	// SkipUnknown skips a name in Only that is not a step. A hold that was just lifted may have such a name.
	SkipUnknown bool
	// Tests names the tests that the bundle must have. Only CheckOffline reads it.
	Tests []string
	// Downgrade allows a lower platform version, even if spec.allow does not.
	Downgrade bool
	// InventoryWritten says that the cluster had an inventory before, so a missing one has been lost.
	InventoryWritten bool
	// Delivery is the delivery in the admin cluster's state. It is used only while there is no inventory.
	Delivery v1.Delivery
}

// scope is what a run knows before it renders. Its fields never change.
type scope struct {
	in Input
	// client and store are nil in an offline render.
	client *object.Client
	store  *statestore.Store[inventory]
	// stored is the inventory as the run found it.
	stored     inventory
	owner      object.Owner
	transition transition
	// words may appear in the errors and diffs of a task that has secret input.
	words *redact.Words
}

func (s *scope) allows(c v1.Consent) bool { return s.in.Record.Spec.Allows(c) }

// site returns nil if the record has none, or if the scope has no record.
func (s *scope) site() *v1.Site {
	if s.in.Record == nil {
		return nil
	}
	return s.in.Record.Spec.EffectiveSite()
}

// Prepared is a run that has been rendered and has written nothing.
type Prepared struct {
	scope      *scope
	desired    *desired
	migrations *migrations
	steps      map[string]step
	entries    stepEntries
	tasks      []task
}

// Prepare reads the inventory, checks that the cluster may move to the record's platform version, and renders the
// bundle against the cluster. It writes nothing.
func Prepare(ctx context.Context, client *object.Client, in Input) (*Prepared, error) {
	store, err := statestore.Open[inventory](ctx, client, InventoryName)
	if err != nil {
		return nil, err
	}
	stored := store.Get()
	if err := checkHolder(ctx, stored, store.Found(), in); err != nil {
		return nil, err
	}
	transition, transitionErr := newTransition(ctx, stored, in)
	s := &scope{
		in: in, client: client, store: store, stored: stored, transition: transition, words: publicWords(stored, in),
		owner: object.Owner{ID: cmp.Or(stored.Owner, in.ID), Adopt: in.Record.Spec.Allows(v1.AllowAdopt)},
	}
	d, err := render(ctx, s)
	if err := errors.Join(transitionErr, err); err != nil {
		return nil, err
	}
	steps, entries, stepsErr := listSteps(ctx, s, d)
	m, migrationsErr := prepareMigrations(ctx, s, d)
	if err := errors.Join(checkNotEmpty(ctx, s, d.bundle), stepsErr, migrationsErr); err != nil {
		return nil, err
	}
	if err := m.checkForgets(entries); err != nil {
		return nil, err
	}
	tasks, err := buildTasks(ctx, s, d, m, steps, entries)
	if err != nil {
		return nil, err
	}
	tasks, err = selectTasks(tasks, in, entries)
	if err != nil {
		return nil, err
	}
	return &Prepared{scope: s, desired: d, migrations: m, steps: steps, entries: entries, tasks: tasks}, nil
}

// Delivery returns the delivery that the inventory names now or, before there is one, the delivery that it will name.
func (p *Prepared) Delivery() v1.Delivery {
	return cmp.Or(p.scope.store.Get().Delivery, p.scope.transition.delivery)
}
