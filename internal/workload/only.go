package workload

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
)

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
