package workload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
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
	// patience is how long its requests wait for a webhook or an aggregated API. If it is zero, that is timeout.
	patience time.Duration
	// record, if set, stores the task's success in the inventory once all tasks have ended. afterRecord then follows.
	record      func(*inventory)
	afterRecord func(context.Context) error

	// plan is nil for a task that has no diff to show. If check is nil, Check calls plan.
	plan  planFunc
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

type planFunc func(context.Context) ([]object.Change, error)

// buildTasks orders the run: namespaces and secrets, bootstrap steps, the delivery's controllers, migrations, and then
// the other steps.
func buildTasks(ctx context.Context, s *scope, d *desired, m *migrations, steps map[string]step, entries stepEntries) ([]task, error) {
	namespaces, err := namespaceTasks(ctx, s, d)
	if err != nil {
		return nil, err
	}
	first, controllers := d.delivery.setupTasks(s, d, entries)
	// The agent's upgrade ends the requests that are under way, so the steps wait for it.
	first = slices.Concat(secretsStoredTasks(s, d.bundle), agentPullSecretTasks(s, d.pullSecrets), agentTasks(s, entries), first)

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
		if t.standIns == nil {
			t.standIns = func(_ context.Context, b *platform.Bundle, _ secretdiff.Style) ([]*unstructured.Unstructured, error) {
				return newStep(stepIn(b, spec.Name), s, d).manifests()
			}
		}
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
	return activity.track(append(tasks, unmatchedHolds(entries, namesOf(slices.Concat(controllers, agentTasks(s, entries))))...)), nil
}

func namesOf(tasks []task) (names []string) {
	for _, t := range tasks {
		names = append(names, t.name)
	}
	return names
}

// planApply returns the plan of a task that applies one object.
func planApply(client *object.Client, manifest *unstructured.Unstructured, owner object.Owner) planFunc {
	return func(ctx context.Context) ([]object.Change, error) {
		change, err := client.Diff(ctx, manifest, owner)
		return []object.Change{change}, err
	}
}

// planKeep returns the plan of a task that leaves something as it is.
func planKeep(ref object.Ref, note string) planFunc {
	return func(context.Context) ([]object.Change, error) {
		return []object.Change{{Ref: ref, Action: object.Keep, Note: note}}, nil
	}
}

// selectTasks returns all tasks, or those that in.Only asks for. The name of a step that the bundle has dropped selects
// the steps that now have its release or objects.
func selectTasks(all []task, in Input, entries stepEntries) ([]task, error) {
	if len(in.Only) == 0 {
		return all, nil
	}
	only := slices.Clone(in.Only)
	for _, name := range in.Only {
		switch {
		case slices.Contains(namesOf(all), name):
		case findStep(entries.stored, name) != nil:
			dropped := graph.Skip("the bundle no longer has this step; the next full run prunes what is left of it")
			all, only = append(all, task{name: name, skip: dropped}), append(only, entries.successors(name)...)
		case in.SkipUnknown:
			all = append(all, task{name: name, skip: graph.Skip("there is no such step")})
		}
	}
	return withSupportingTasks(all, only)
}

// withSupportingTasks keeps the named tasks, in their order, with the namespaces and secrets that they need.
func withSupportingTasks(all []task, only []string) ([]task, error) {
	byName, edges := map[string]task{}, map[string][]string{}
	for _, t := range all {
		byName[t.name], edges[t.name] = t, t.after
	}
	chosen := map[string]bool{}
	var choose func(name string)
	choose = func(name string) {
		chosen[name] = true
		for _, needed := range edges[name] {
			if byName[needed].supporting && !chosen[needed] && !byName[name].held {
				choose(needed)
			}
		}
	}
	var problems []error
	for _, name := range only {
		if _, known := byName[name]; known {
			choose(name)
		} else {
			problems = append(problems, problem.New("there is no step %q%s", name, problem.Suggest(name, namesOf(all))))
		}
		if _, known := byName[handoverPrefix+name]; known {
			choose(handoverPrefix + name)
		}
	}
	var tasks []task
	narrowed := narrow(edges, func(name string) bool { return chosen[name] })
	for _, t := range all {
		if !chosen[t.name] {
			continue
		}
		for _, needed := range t.after {
			if strings.HasPrefix(needed, migrationPrefix) && !chosen[needed] && !t.held {
				problems = append(problems,
					problem.New("step %q must follow %s, which has not run; name that too, or leave out --only", t.name, needed))
			}
		}
		t.after = narrowed[t.name]
		tasks = append(tasks, t)
	}
	return tasks, errors.Join(problems...)
}

// narrow returns the dependencies among the kept names, including those that run through names that are not kept.
// It leaves out an edge that would close a cycle, since an inventory can hold the orders of several versions at once.
func narrow(edges map[string][]string, keep func(string) bool) map[string][]string {
	nearest, open := map[string][]string{}, map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if _, done := nearest[name]; done {
			return
		}
		open[name] = true
		var found []string
		for _, next := range edges[name] {
			if open[next] {
				continue
			}
			visit(next)
			if keep(next) {
				found = append(found, next)
			} else {
				found = append(found, nearest[next]...)
			}
		}
		slices.Sort(found)
		nearest[name], open[name] = slices.Compact(found), false
	}
	for _, name := range slices.Sorted(maps.Keys(edges)) {
		visit(name)
	}
	maps.DeleteFunc(nearest, func(name string, _ []string) bool { return !keep(name) })
	return nearest
}
