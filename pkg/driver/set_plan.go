package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/overlay"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// PlanSet returns what storing a set of objects would bring about. It changes nothing. Check SetPlan.Refusals too.
//
// If the caller lacks the rights to plan and may create a PlanRequest, the operator plans instead, and shows only what the
// caller may know.
func (d *Driver) PlanSet(ctx context.Context, set Set) (*SetPlan, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	namespace, err := d.requestNamespace(ctx, set)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		return d.requestPlan(ctx, namespace, set)
	}
	return d.planSet(ctx, set, nil)
}

// setPlanner plans one Set. It dry-runs each object, puts the result in an overlay, and lets the engine read through that.
//
//	set_objects.go   the objects themselves
//	set_clusters.go  what each cluster would do
//	set_rollouts.go  the rollouts that channels and Rollouts would start
//	set_trust.go     what a plan for someone else must leave out
type setPlanner struct {
	// stored reads the admin cluster as it is, and planned as it would be. preflight is planned without the Secrets that are
	// unknown, or that the caller may not read.
	stored, planned, preflight *Driver
	overlay                    overlay.Overlay
	// caller is nil if the plan is for this Driver's own user.
	caller *caller
	set    Set

	// unpublished has the set's templates and platforms that are not stored as they are, each with nil or why it cannot be.
	unpublished map[object.Ref]error
	// absent has the set's unread Secrets that are not stored.
	absent map[Key]bool
	// hasRevision has the set's channels that have a current revision once they are stored.
	hasRevision map[Key]bool
	// running holds a function that returns the published platform, for each version that a cluster runs.
	running sync.Map

	mu   sync.Mutex
	plan SetPlan
}

func (d *Driver) newSetPlanner(set Set, caller *caller) *setPlanner {
	return &setPlanner{
		stored: d, caller: caller, set: set, unpublished: map[object.Ref]error{}, absent: map[Key]bool{}, hasRevision: map[Key]bool{},
		plan: SetPlan{Objects: []object.Change{}, Clusters: []ClusterPlan{}, Rollouts: []SetRollout{}},
	}
}

func (d *Driver) planSet(ctx context.Context, set Set, caller *caller) (_ *SetPlan, err error) {
	p := d.newSetPlanner(set, caller)
	if p.planned, err = d.through(&p.overlay, nil); err != nil {
		return nil, err
	}
	defer p.planned.Close()
	if p.preflight, err = d.through(&p.overlay, p.hideSecret); err != nil {
		return nil, err
	}
	defer p.preflight.Close()

	if err := p.planCatalog(ctx); err != nil {
		return nil, err
	}
	if err := p.dropForbidden(ctx); err != nil {
		return nil, err
	}
	changedSecrets, err := p.planInputs(ctx)
	if err != nil {
		return nil, err
	}
	channels := p.planChannelObjects(ctx)
	records := p.planRecordObjects(ctx)
	users, err := p.usersOf(ctx, changedSecrets)
	if err != nil {
		return nil, err
	}
	// Channels decide before the records are planned, because a new record takes its channel's revision.
	starts := append(p.decideChannels(ctx, channels), p.planRolloutObjects(ctx)...)
	p.plan.Clusters = p.planClusters(ctx, slices.Concat(records, users))
	for _, start := range starts {
		p.planRollout(ctx, start)
	}
	p.reportUnusedRefusals()
	slices.SortStableFunc(p.plan.Failures, func(a, b Failure) int { return cmp.Compare(a.Object.String(), b.Object.String()) })
	slices.SortStableFunc(p.plan.Unchecked, func(a, b UncheckedObject) int { return cmp.Compare(a.Object.String(), b.Object.String()) })
	return &p.plan, ctx.Err()
}

// through returns a Driver that reads the admin cluster through an overlay. It shares the caches that go by content, and
// never the Cache, in which an object that is only planned would pass for a stored one.
func (d *Driver) through(o *overlay.Overlay, hide overlay.HideSecret) (*Driver, error) {
	copied, engine := *d, *d.engine
	engine.Config, engine.Cache = o.Wrap(d.engine.Config, hide), nil
	client, err := object.NewClient(engine.Config, object.WatchNarrowly(), object.WithMapper(d.admin.Mapper()))
	engine.Admin, copied.admin, copied.engine = client, client, &engine
	return &copied, err
}

// assume makes the rest of the plan see an object as stored.
func (p *setPlanner) assume(o *unstructured.Unstructured) error {
	mapping, err := p.stored.admin.Mapper().Find(o.GroupVersionKind())
	if err == nil {
		p.overlay.Put(mapping.Resource.GroupResource(), o)
	}
	return err
}

// assumeTyped is assume for one of Slipway's kinds, with its status.
func (p *setPlanner) assumeTyped(kind schema.GroupVersionKind, typed any) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	o := &unstructured.Unstructured{Object: content}
	o.SetGroupVersionKind(kind)
	return p.assume(o)
}

// fail adds an object's error, if there is one, and reports whether there was.
func (p *setPlanner) fail(ref object.Ref, err error) bool {
	if errors.As(err, new(noNamespaceError)) && slices.Contains(p.set.Namespaces, ref.Namespace) {
		p.leaveUnchecked(ref, namespaceToCome)
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plan.Failures = append(p.plan.Failures, failuresOf(ref, err)...)
	return err != nil
}

func (p *setPlanner) leaveUnchecked(ref object.Ref, format string, a ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.plan.Unchecked = append(p.plan.Unchecked, UncheckedObject{Object: ref, Reason: fmt.Sprintf(format, a...)})
}

func (p *setPlanner) addChange(change object.Change) {
	if change.Writes() {
		p.plan.Objects = append(p.plan.Objects, change)
	}
}

func recordRef(record *v1.WorkloadCluster) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, record.Namespace, record.Name)
}

// eachCluster calls work for n clusters, 16 at a time so that a slow one holds up no other. It returns the results that are
// not nil, in order.
func eachCluster[T any](p *setPlanner, n int, work func(i int) *T) (results []T) {
	all := make([]*T, n)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() (err error) {
			defer problem.Recover(&err)
			all[i] = work(i)
			return nil
		})
	}
	p.fail(object.Ref{}, group.Wait())
	results = make([]T, 0, n)
	for _, result := range all {
		if result != nil {
			results = append(results, *result)
		}
	}
	return results
}
