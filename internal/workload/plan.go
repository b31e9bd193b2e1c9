package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

const (
	// dryRunLimit bounds how many tasks render their charts and dry-run their objects at once.
	dryRunLimit = 8
	// dryRunPatience is short, because a webhook that is down may be what the run is about to repair.
	dryRunPatience = 2 * time.Second
)

// StepChange is what one step would change.
type StepChange = platform.StepChange

// Check calls each task's check, which writes nothing, and reports all problems at once.
func (p *Prepared) Check(ctx context.Context) (*Checked, error) {
	err := dryRun(ctx, p.scope.words, p.tasks, func(ctx context.Context, _ int, t task) (err error) {
		switch {
		case t.check != nil:
			err = t.check(ctx)
		case t.plan != nil:
			_, err = t.plan(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := p.checkAdoptedVersion(ctx); err != nil {
		return nil, err
	}
	return &Checked{prepared: p}, nil
}

// SkipCheck takes the place of Check for a caller that has just checked another run with the same input.
func (p *Prepared) SkipCheck() *Checked { return &Checked{prepared: p} }

// Plan is what a run would do inside the cluster.
type Plan struct {
	// Steps are those that would change or keep something, with diffs.
	Steps    []StepChange
	Warnings []string
	// Refusals are errors of Check that the diffs help to put right.
	Refusals []string
	// Unchecked has a sentence for each part that Compare had to leave out.
	Unchecked []string
}

// Plan makes Check's checks, and returns what the run would do.
func (p *Prepared) Plan(ctx context.Context) (Plan, error) {
	tasks := p.tasks
	if len(p.scope.in.Only) == 0 {
		final, err := p.pruneTasks(p.entries.merge(p.entries.stored))
		if err != nil {
			return Plan{}, err
		}
		tasks = slices.Concat(tasks, final)
	}
	steps := make([]StepChange, len(tasks))
	err := dryRun(ctx, p.scope.words, tasks, func(ctx context.Context, i int, t task) error {
		if t.plan == nil {
			return nil
		}
		changes, err := t.plan(ctx)
		if err != nil {
			return err
		}
		changes = slices.DeleteFunc(changes, func(c object.Change) bool { return c.Action == object.Unchanged })
		maskChanges(ctx, p.desired.bundle, t, changes)
		for j := range changes {
			changes[j].Object, changes[j].Before, changes[j].After = nil, nil, nil
		}
		steps[i] = StepChange{Step: t.name, Changes: changes}
		return nil
	})
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Steps: slices.DeleteFunc(steps, func(s StepChange) bool { return len(s.Changes) == 0 }), Warnings: p.desired.warnings()}
	// The user needs the diffs to tell which version the cluster matches.
	err = p.checkAdoptedVersion(ctx)
	if problem.Is(err) {
		plan.Refusals, err = []string{err.Error()}, nil
	}
	return plan, err
}

// dryRun calls try for all tasks concurrently, and joins the errors in the tasks' order.
func dryRun(ctx context.Context, words *redact.Words, tasks []task, try func(context.Context, int, task) error) error {
	failures := make([]error, len(tasks))
	var group errgroup.Group
	group.SetLimit(dryRunLimit)
	for i, t := range tasks {
		group.Go(func() error {
			err := redact.Guard(object.WithPatience(ctx, dryRunPatience), words, t.sensitive, func(ctx context.Context) (err error) {
				defer problem.Recover(&err)
				return try(ctx, i, t)
			})
			if err != nil {
				failures[i] = fmt.Errorf("%s: %w", t.name, err)
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), errors.Join(failures...))
}

// checkAdoptedVersion refuses to adopt existing objects while it is unknown which migrations they still need.
func (p *Prepared) checkAdoptedVersion(ctx context.Context) error {
	s, bundle := p.scope, p.desired.bundle
	if !s.owner.Adopt || len(bundle.Migrations) == 0 || !s.transition.firstInstall() || s.transition.history.Adopted != "" {
		return nil
	}
	options := helmOptions(s, bundle)
	options.Owner.Adopt = false
	withoutAdopt, err := newDelivery(ctx, s, options)
	if err != nil {
		return err
	}
	for _, spec := range bundle.Steps {
		if step, ok := p.steps[spec.Name].(adopter); ok && step.adopts(ctx, withoutAdopt) {
			return problem.Field(adoptedField, "step %q takes over what the cluster has already, and %s has migrations; "+
				"state the platform version that the cluster matches, and the later migrations will run", spec.Name, s.in.Platform.Ref())
		}
	}
	return nil
}

// maskChanges removes from the changes of a sensitive task all that differs when the secrets are replaced by stand-ins.
// It must run under the task's redact.Guard.
func maskChanges(ctx context.Context, bundle *platform.Bundle, t task, changes []object.Change) {
	words := redact.WordsOf(ctx)
	if words == nil || len(changes) == 0 {
		return
	}
	var renders [][]*unstructured.Unstructured
	for _, style := range secretdiff.Styles() {
		if t.standIns == nil {
			break
		}
		withStandIns := bundle
		if bundle.Sensitive {
			withStandIns = cmp.Or(bundle.StandIns[style], &platform.Bundle{})
		}
		// A template may refuse a stand-in. Less is then known to be public.
		if objects, err := t.standIns(ctx, withStandIns, style); err == nil {
			renders = append(renders, objects)
		}
	}
	masker := secretdiff.NewMasker(words, renders...)
	for i, change := range changes {
		changes[i] = masker.Mask(change)
	}
}
