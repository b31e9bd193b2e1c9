// Package graph runs steps in dependency order, as many at once as the order allows. It knows nothing of Kubernetes.
package graph

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
)

// Step is a named function that runs after the steps that it depends on.
type Step struct {
	Name      string
	DependsOn []string
	Run       func(context.Context) error
}

// Check reports every repeated name, unknown dependency and cycle.
func Check(steps []Step) error {
	var problems []error
	byName := make(map[string]*Step, len(steps))
	for i, step := range steps {
		if byName[step.Name] != nil {
			problems = append(problems, problem.New("two steps are named %q; rename one", step.Name))
		}
		byName[step.Name] = &steps[i]
	}
	for _, step := range steps {
		for _, name := range step.DependsOn {
			if byName[name] == nil {
				problems = append(problems, problem.New("step %q depends on %q, which does not exist; add it or drop the dependency%s",
					step.Name, name, problem.Suggest(name, slices.Collect(maps.Keys(byName)))))
			}
		}
	}
	return errors.Join(append(problems, cycles(steps, byName)...)...)
}

func cycles(steps []Step, byName map[string]*Step) []error {
	var (
		problems []error
		path     []string
		visited  = map[string]bool{}
		visit    func(name string)
	)
	visit = func(name string) {
		if visited[name] || byName[name] == nil {
			return
		}
		if start := slices.Index(path, name); start >= 0 {
			problems = append(problems, problem.New("dependency cycle: %s -> %s; drop one of these dependencies",
				strings.Join(path[start:], " -> "), name))
			return
		}
		path = append(path, name)
		for _, next := range byName[name].DependsOn {
			visit(next)
		}
		path, visited[name] = path[:len(path)-1], true
	}
	for _, step := range steps {
		visit(step.Name)
	}
	return problems
}

// Levels groups the names of steps that pass Check by the length of their longest chain of dependencies.
func Levels(steps []Step) [][]string {
	dependants, unmet := edges(steps)
	var level []string
	for _, step := range steps {
		if unmet[step.Name] == 0 {
			level = append(level, step.Name)
		}
	}
	var levels [][]string
	for len(level) > 0 {
		slices.Sort(level)
		levels = append(levels, level)
		var next []string
		for _, name := range level {
			for _, dependant := range dependants[name] {
				unmet[dependant]--
				if unmet[dependant] == 0 {
					next = append(next, dependant)
				}
			}
		}
		level = next
	}
	return levels
}

// edges returns each step's dependants, and how many dependencies it has.
func edges(steps []Step) (dependants map[string][]string, count map[string]int) {
	dependants, count = map[string][]string{}, map[string]int{}
	for _, step := range steps {
		for _, name := range step.DependsOn {
			dependants[name] = append(dependants[name], step.Name)
			count[step.Name]++
		}
	}
	return dependants, count
}

// Run starts each step when its dependencies are done, and returns when none is running. A failure blocks only the
// steps that depend on it. Once ctx ends, no step starts.
func Run(ctx context.Context, steps []Step) error {
	if err := Check(steps); err != nil {
		return err
	}
	s := &scheduler{ctx: ctx, steps: map[string]Step{}, done: map[string]bool{}, blocked: map[string]bool{}, results: make(chan result)}
	s.dependants, s.unmet = edges(steps)
	defer outlineOf(ctx).add(StepOf(ctx), steps)()
	for _, step := range steps {
		s.steps[step.Name] = step
		s.emitPending(step)
	}
	for _, step := range steps {
		if s.unmet[step.Name] == 0 {
			s.start(step)
		}
	}
	var failures []error
	for ; s.running > 0; s.running-- {
		if err := s.finish(<-s.results); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == 0 && len(s.done) < len(steps) {
		return context.Cause(ctx)
	}
	slices.SortFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errors.Join(failures...)
}

// scheduler holds the state of one call of Run. Only Run's own goroutine modifies it.
type scheduler struct {
	ctx           context.Context
	steps         map[string]Step
	dependants    map[string][]string
	unmet         map[string]int
	done, blocked map[string]bool
	running       int
	results       chan result
}

type result struct {
	step string
	err  error
}

// emitPending emits a Pending event that names the dependencies that a step still waits for.
func (s *scheduler) emitPending(step Step) {
	event := Event{Step: step.Name, State: Pending}
	waiting := slices.DeleteFunc(slices.Clone(step.DependsOn), func(name string) bool { return s.done[name] })
	const shown = 4
	if len(waiting) > shown {
		waiting = append(waiting[:shown-1], fmt.Sprintf("%d more", len(waiting)-shown+1))
	}
	if len(waiting) > 0 {
		event.Message = "waits for " + strings.Join(waiting, ", ")
	}
	emit(s.ctx, event)
}

func (s *scheduler) start(step Step) {
	if s.ctx.Err() != nil {
		return
	}
	s.running++
	emit(s.ctx, Event{Step: step.Name, State: Running})
	go func() {
		out := result{step: step.Name}
		defer func() {
			// A panic in one cluster's step must not end a process that serves a fleet.
			if cause := recover(); cause != nil {
				out.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			s.results <- out
		}()
		ctx := logging.With(context.WithValue(s.ctx, stepKey{}, step.Name), "step", step.Name)
		out.err = step.Run(ctx)
	}()
}

// finish emits the result of a step, and starts or blocks its dependants.
func (s *scheduler) finish(out result) error {
	event := Event{Step: out.step, State: Ready}
	// Only a bare Skip or Hold counts: one that is joined with other errors must not hide them.
	if skip, ok := out.err.(*skipError); ok {
		event.State, event.Message = skip.state, skip.message
	} else if out.err != nil {
		emit(s.ctx, Event{Step: out.step, State: Failed, Message: out.err.Error()})
		s.block(out.step, out.step)
		return fmt.Errorf("%s: %w", out.step, out.err)
	}
	s.done[out.step] = true
	emit(s.ctx, event)
	for _, name := range s.dependants[out.step] {
		s.unmet[name]--
		if s.unmet[name] == 0 {
			s.start(s.steps[name])
		} else if !s.blocked[name] {
			s.emitPending(s.steps[name])
		}
	}
	return nil
}

// block marks every direct and indirect dependant of a step as Blocked.
func (s *scheduler) block(step, failed string) {
	for _, name := range s.dependants[step] {
		if !s.blocked[name] {
			s.blocked[name] = true
			emit(s.ctx, Event{Step: name, State: Blocked, Message: failed + " failed"})
			s.block(name, failed)
		}
	}
}
