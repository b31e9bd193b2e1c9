package workload

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// The names of Slipway's own tasks, which users see as steps.
const (
	namespacePrefix  = "namespace:"
	pullSecretPrefix = "pullsecret:"
	handoverPrefix   = "handover:"
	migrationPrefix  = "migration:"
	prunePrefix      = "prune:"

	secretsStep  = "secrets:stored"
	accountsStep = "serviceaccounts:attach"
	recordStep   = "platform:record"
)

// task is one node of a run's graph: a step of the bundle, or work that Slipway adds. Plan, Check and Run use the same
// tasks, so they cannot disagree.
type task struct {
	name  string
	after []string
	run   func(context.Context) error
	// skip is a graph.Skip or graph.Hold. If it is set, it is the task's result, and run is not called.
	skip error
	// timeout is zero when run sets its own deadlines.
	timeout time.Duration
	// record, if set, stores the task's success in the inventory once all tasks have ended. afterRecord then follows.
	record      func(*inventory)
	afterRecord func(context.Context) error

	// plan is nil for a task that has no diff to show. If check is nil, Check calls plan.
	plan  func(context.Context) ([]object.Change, error)
	check func(context.Context) error
	// sensitive says that a secret went into the task, or may have gone into the objects that it changes.
	sensitive bool
	// standIns returns the task's objects as they are in a bundle that was rendered with stand-ins for its secrets.
	// If it is nil, the plan of a sensitive task shows no values.
	standIns func(context.Context, *platform.Bundle, secretdiff.Style) ([]*unstructured.Unstructured, error)

	// supporting says that --only runs the task when a selected task depends on it.
	supporting bool
	// passive says that the task may be waiting for what another task makes. See activity.
	passive bool
	// held says that the task is on hold, so --only need not run its dependencies.
	held bool
}

// buildTasks orders the run: namespaces and secrets, bootstrap steps, the delivery's controllers, migrations, and then
// the other steps.
func buildTasks(ctx context.Context, s *scope, d *desired, m *migrations, steps map[string]step, entries stepEntries) ([]task, error) {
	namespaces, err := namespaceTasks(ctx, s, d)
	if err != nil {
		return nil, err
	}
	first, controllers := d.delivery.setupTasks(s, d, entries)
	first = append(secretsStoredTasks(s, d.bundle), first...)

	// prerequisites names what must be ready before a step that is not a bootstrap step starts.
	prerequisites := namesOf(controllers)
	for _, spec := range d.bundle.Steps {
		if spec.Bootstrap && spec.Secret == nil && len(controllers) == 0 {
			prerequisites = append(prerequisites, spec.Name)
		}
	}
	beforeMigrations := slices.Concat(namesOf(first), prerequisites)
	for _, namespace := range d.ownNamespaces() {
		beforeMigrations = append(beforeMigrations, d.namespaceReady(namespace.Name)...)
	}
	migrations := m.tasks(beforeMigrations)
	if len(migrations) > 0 {
		prerequisites = []string{migrations[len(migrations)-1].name}
	}

	activity := &activity{timers: map[*time.Timer]bool{}}
	tasks := slices.Concat(namespaces, pullSecretTasks(s, d, activity), first, controllers, migrations)
	for _, spec := range d.bundle.Steps {
		t := steps[spec.Name].task(entries, m)
		t.name, t.after, t.sensitive = spec.Name, slices.Clone(spec.DependsOn), entries.sensitive(spec.Name)
		for _, namespace := range spec.Namespaces {
			t.after = append(t.after, d.namespaceReady(namespace)...)
		}
		// A secret is stored first, and even on hold, because other steps were rendered with its content.
		if spec.Secret == nil {
			if spec.Name != platform.SetupStep {
				t.after = append(t.after, namesOf(first)...)
			}
			if !spec.Bootstrap {
				t.after = append(t.after, prerequisites...)
			}
			t = unlessHeld(t, entries)
		}
		tasks = append(tasks, d.delivery.stepTasks(d.bundle, entries, spec, t)...)
	}
	return activity.track(append(tasks, unmatchedHolds(entries, namesOf(controllers))...)), nil
}

func namesOf(tasks []task) (names []string) {
	for _, t := range tasks {
		names = append(names, t.name)
	}
	return names
}

// planKeep returns the plan of a task that leaves a step as it is.
func planKeep(step, note string) func(context.Context) ([]object.Change, error) {
	return func(context.Context) ([]object.Change, error) {
		return []object.Change{{Ref: object.Ref{Kind: "Step", Name: step}, Action: object.Keep, Note: note}}, nil
	}
}
