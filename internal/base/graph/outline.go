package graph

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Outline joins the steps of consecutive and nested calls of Run into one graph. A nested step comes after what its parent
// depends on, and before its parent. The zero value is ready for use.
type Outline struct {
	mu    sync.Mutex
	after map[string][]string
	// before has, by parent, the steps that a new call of Run under that parent comes after.
	before map[string][]string
}

type outlineKey struct{}

// WithOutline returns a context under which Run adds its steps to an Outline.
func WithOutline(ctx context.Context, o *Outline) context.Context {
	return context.WithValue(ctx, outlineKey{}, o)
}

func outlineOf(ctx context.Context) *Outline {
	o, _ := ctx.Value(outlineKey{}).(*Outline)
	return o
}

// add is called when a Run begins, and its result when that Run has ended. The Outline may be nil.
func (o *Outline) add(parent string, steps []Step) (ended func()) {
	if o == nil {
		return func() {}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.after == nil {
		o.after, o.before = map[string][]string{}, map[string][]string{}
	}
	var names []string
	for _, step := range steps {
		earlier := step.DependsOn
		if len(earlier) == 0 {
			earlier = o.before[parent]
		}
		names, o.after[step.Name], o.before[step.Name] = append(names, step.Name), slices.Clone(earlier), slices.Clone(earlier)
	}
	o.after[parent] = append(o.after[parent], names...)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.before[parent] = append(o.before[parent], names...)
	}
}

// Dependencies returns the steps that each step comes straight after. It leaves out those that follow from the others.
func (o *Outline) Dependencies() map[string][]string {
	o.mu.Lock()
	defer o.mu.Unlock()
	direct, all := map[string][]string{}, map[string]sets.Set[string]{}
	var visit func(name string) sets.Set[string]
	visit = func(name string) sets.Set[string] {
		if all[name] == nil {
			implied := sets.New[string]()
			all[name] = implied // A name that two calls have used may make a cycle, which ends here.
			for _, earlier := range o.after[name] {
				for further := range visit(earlier) {
					implied.Insert(further)
				}
			}
			direct[name] = sets.List(sets.New(o.after[name]...).Difference(implied).Delete(name))
			implied.Insert(o.after[name]...)
		}
		return all[name]
	}
	for _, name := range sets.List(sets.KeySet(o.after).Delete("")) {
		visit(name)
	}
	return direct
}
