package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/gvr"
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
	if step == agentStep || slices.Contains(d.info().steps, step) {
		return nil
	}
	return problem.New("the cluster has no step %q to hold%s", step, problem.Suggest(step, names))
}

// SuspendHeld suspends the held releases for a run that did not get as far. It needs only the inventory.
func SuspendHeld(ctx context.Context, client *object.Client, id string, holds []v1.Hold) error {
	stored, d, err := readInventory(ctx, client, false)
	if err != nil || stored.Holder != id {
		return err
	}
	return suspendHeld(ctx, d, newStepEntries(stored.Steps, stored.Steps, holds))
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

// UnknownHoldPrefix begins the name of the step that reports a hold on a step that does not exist.
const UnknownHoldPrefix = "hold:"

// unmatchedHolds returns a task for each hold on a step that neither the bundle nor the delivery has, so that users see it.
func unmatchedHolds(entries stepEntries, deliverySteps []string) (tasks []task) {
	for _, name := range slices.Sorted(maps.Keys(entries.holds)) {
		switch {
		case findStep(entries.wanted, name) != nil || slices.Contains(deliverySteps, name):
		case findStep(entries.stored, name) != nil:
			tasks = append(tasks, unlessHeld(task{name: name}, entries))
		default:
			tasks = append(tasks, task{name: UnknownHoldPrefix + name, skip: graph.Skip("there is no step %q to hold", name)})
		}
	}
	return tasks
}

// Held names the steps that the run leaves alone because they are on hold.
func (p *Prepared) Held() (steps []string) {
	for _, t := range p.tasks {
		if t.held {
			steps = append(steps, t.name)
		}
	}
	return steps
}

// CheckHeld returns an error unless each held step is ready as it stands. It looks once, and writes nothing.
func (p *Prepared) CheckHeld(ctx context.Context) error {
	var failures []error
	for _, name := range p.Held() {
		entry := findStep(p.scope.store.Get().Steps, name)
		if entry == nil {
			continue
		}
		err := redact.Guard(ctx, p.scope.words, !entry.Public, func(ctx context.Context) error { return p.checkHeldStep(ctx, *entry) })
		if err != nil {
			failures = append(failures, fmt.Errorf("%s is on hold, and not ready: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func (p *Prepared) checkHeldStep(ctx context.Context, entry stepEntry) error {
	refs, expression := entry.Objects, ""
	switch spec := stepIn(p.desired.bundle, entry.Name); {
	case entry.JobDone != "":
		return nil
	case spec.Wait != nil:
		refs, expression = []object.Ref{waitTarget(spec)}, spec.Wait.Ready
	case spec.Objects != nil:
		expression = spec.Objects.Ready
	}
	for _, ref := range entry.Releases {
		installed, err := p.desired.delivery.info().helm.Inspect(ctx, ref, nil)
		if err != nil {
			return err
		}
		if !installed.Deployed() {
			return problem.New("release %s is %s", ref, cmp.Or(installed.Status, "not installed"))
		}
		for _, o := range installed.Objects {
			// A release's Job may have been deleted once it ended.
			if ref := object.RefOf(o); !isKind(ref, gvr.Job) {
				refs = append(refs, ref)
			}
		}
	}
	stepReady, err := readyCheck(expression)
	if err != nil {
		return err
	}
	for _, ref := range refs {
		live, err := p.scope.client.Find(ctx, ref)
		if err != nil {
			return err
		}
		ready := stepReady
		if isKind(ref, gvr.CRD, gvr.Namespace) && len(refs) > 1 { // The step's expression is for its other objects.
			ready = object.Ready
		}
		if done, state, err := ready(live); err != nil {
			return fmt.Errorf("%s: %w", ref, err)
		} else if !done {
			return fmt.Errorf("%s: %s%s", ref, state, cause(ctx, p.scope.client, ref))
		}
	}
	return nil
}
