package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// Hold suspends a step's releases at once, and refuses a step that the inventory lacks. It renders nothing, so it works
// while the bundle or its charts are broken. The hold must be in the record too, or the next run lifts it.
func Hold(ctx context.Context, client *object.Client, step string) error {
	stored, d, err := readInventory(ctx, client, false)
	if err != nil {
		return err
	}
	var names []string
	for _, entry := range stored.Steps {
		if entry.Name == step {
			return suspend(ctx, d, entry)
		}
		names = append(names, entry.Name)
	}
	if slices.Contains(d.info().steps, step) {
		return nil
	}
	return problem.New("the cluster has no step %q to hold%s", step, problem.Suggest(step, names))
}

// suspendHeld suspends the held releases. It does not wait for their dependencies, which may be failing too.
func suspendHeld(ctx context.Context, d delivery, entries stepEntries) (err error) {
	for _, entry := range entries.stored {
		if entries.held(entry.Name) {
			err = errors.Join(err, suspend(ctx, d, entry))
		}
	}
	return err
}

func suspend(ctx context.Context, d delivery, entry stepEntry) error {
	if err := eachRelease(ctx, entry.Releases, d.Hold); err != nil {
		return fmt.Errorf("holding step %q: %w", entry.Name, err)
	}
	return nil
}

// unlessHeld replaces a task that is on hold by one that only reports the hold.
func unlessHeld(t task, entries stepEntries) task {
	if !entries.held(t.name) {
		return t
	}
	message := entries.holds[t.name]
	plan := planKeep(object.Ref{Kind: "Step", Name: t.name}, message)
	return task{name: t.name, after: t.after, held: true, skip: graph.Hold("%s", message), plan: plan}
}

// unmatchedHolds returns a task for each hold on a step that neither the bundle nor the delivery has, so that users see it.
func unmatchedHolds(entries stepEntries, deliverySteps []string) (tasks []task) {
	for _, name := range slices.Sorted(maps.Keys(entries.holds)) {
		switch {
		case findStep(entries.wanted, name) != nil || slices.Contains(deliverySteps, name):
		case findStep(entries.stored, name) != nil:
			tasks = append(tasks, unlessHeld(task{name: name}, entries))
		default:
			tasks = append(tasks, task{name: "hold:" + name, skip: graph.Skip("there is no step %q to hold", name)})
		}
	}
	return tasks
}
