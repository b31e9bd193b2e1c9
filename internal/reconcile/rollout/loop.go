package rollout

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// statusInterval is the least time between two writes of a status whose phase has not changed.
	statusInterval = 300 * time.Millisecond
	parallelWrites = 8
)

// loop observes, decides and acts for a rollout that has started.
type loop struct {
	runner *Runner
	client *rolloutClient
	store  *statestore.Store[State]
	// state is the State that was last stored.
	state *State
	cache *clusterCache
	tasks *tasks

	// rules are compiled from the current spec, and specError is the error from that, if any.
	rules     rules
	specError string
	// resumed is when the loop started, and statusWritten when it last wrote the status.
	resumed, statusWritten time.Time
}

// runLoop makes a decision after each change to a record or the Rollout, each finished task, and each deadline. It
// returns when nothing is left to do.
func (r *Runner) runLoop(ctx context.Context, client *rolloutClient, store *statestore.Store[State]) error {
	var background sync.WaitGroup
	ctx, cancel := context.WithCancelCause(ctx)
	defer background.Wait()
	defer cancel(nil)

	// The channels are unbuffered, so a watch folds the changes that arrive during a decision into one.
	records, edits := make(chan []*unstructured.Unstructured), make(chan *unstructured.Unstructured)
	background.Go(func() {
		cancel(client.admin.WaitAll(ctx, gvr.WorkloadCluster, Scope(client.key), "", sendTo(ctx, records)))
	})
	background.Go(func() { cancel(client.admin.Wait(ctx, refOf(client.key), sendTo(ctx, edits))) })

	state := store.Get()
	l := &loop{
		runner: r, client: client, store: store, state: &state,
		cache: newClusterCache(&state), tasks: newTasks(r, r.evaluator(client), &background), resumed: time.Now(),
	}
	l.compile()
	var timer <-chan time.Time
	for observed := false; ; {
		var err error
		select {
		case all := <-records:
			observed, err = true, l.cache.update(all)
		case live := <-edits:
			err = l.updateSpec(live)
		case done := <-l.tasks.results:
			l.tasks.collect(done, l.cache)
		case <-timer:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		if !observed {
			continue
		}
		d, err := l.step(ctx)
		if err == nil && l.state.needsRetry(&client.rollout.Spec) {
			return errStale
		}
		if err != nil || (!d.working && (r.Standalone || !d.catchUpLeft)) {
			return err
		}
		timer = nil
		if !d.requeueAt.IsZero() {
			timer = time.After(time.Until(d.requeueAt))
		}
	}
}

// sendTo returns a check for Wait or WaitAll that passes on each value, and never ends the wait.
func sendTo[T any](ctx context.Context, to chan<- T) func(T) (bool, string, error) {
	return func(value T) (bool, string, error) {
		select {
		case to <- value:
		case <-ctx.Done():
		}
		return false, "watching", nil
	}
}

func (l *loop) updateSpec(live *unstructured.Unstructured) error {
	if live == nil || live.GetUID() != l.client.rollout.UID {
		return errStale
	}
	if live.GetGeneration() <= l.client.rollout.Generation {
		return nil
	}
	edited := &v1.Rollout{}
	if err := object.Into(live, edited); err != nil {
		return err
	}
	if !reflect.DeepEqual(edited.Spec.Checks, l.client.rollout.Spec.Checks) {
		l.cache.resetHealth(time.Now())
		l.tasks.keepOnly(checking, nil)
		l.client.rollout.Status.Readings = nil
	}
	edited.Status, l.client.rollout = l.client.rollout.Status, edited
	l.compile()
	return nil
}

func (l *loop) compile() {
	rules, err := compile("spec", &l.client.rollout.Spec, time.Now())
	l.rules, l.specError = rules, ""
	if err != nil {
		l.specError = err.Error()
	}
}

// step makes one decision, stores it, and acts on it.
func (l *loop) step(ctx context.Context) (decision, error) {
	next, seen, d := l.decide()
	var err error
	switch {
	case l.state.Released && startsAny(l.state, next):
		// A finished rollout has released its clusters, so it must check that no later one has claimed this one.
		err = l.runner.withClaimLease(ctx, l.client, func(ctx context.Context, others otherRollouts) error {
			l.cache.supersededBy = others.claimedAfter(l.state)
			next, seen, d = l.decide()
			return l.save(ctx, next)
		})
	case !next.equal(l.state):
		err = l.save(ctx, next)
	}
	if err != nil {
		return d, err
	}
	if err := l.assignAll(ctx, d.assign); err != nil {
		return d, err
	}
	l.tasks.start(ctx, l.state, seen, d, l.rules.gates)

	if len(d.assign) > 0 {
		d.requeueAt = time.Now() // A write that was refused causes no watch event.
	}
	status, soonest := fullStatus(l.client.rollout, l.state, seen, d), l.statusWritten.Add(statusInterval)
	if d.working && status.Phase == l.client.rollout.Status.Phase && time.Now().Before(soonest) {
		if d.requeueAt.IsZero() || soonest.Before(d.requeueAt) {
			d.requeueAt = soonest
		}
		return d, nil
	}
	l.statusWritten = time.Now()
	return d, l.client.writeStatus(ctx, status)
}

func (l *loop) decide() (*State, []observation, decision) {
	// UTC drops the monotonic clock reading, which a stored time would not have.
	now, next := time.Now().UTC(), l.state.clone()
	seen := l.cache.observe(l.state)
	return next, seen, decide(next, decisionInput{
		now: now, resumed: l.resumed, spec: &l.client.rollout.Spec, specError: l.specError,
		opens: l.rules.windows.opens(now), seen: seen,
	})
}

// save stores the next State, and only then makes it the current one.
func (l *loop) save(ctx context.Context, next *State) error {
	if err := l.store.Update(ctx, func(s *State) { *s = *next }); err != nil {
		return err
	}
	l.state = next
	return nil
}

func startsAny(before, after *State) bool {
	for i := range after.Clusters {
		if after.Clusters[i].changing() && !before.Clusters[i].changing() {
			return true
		}
	}
	return false
}

// assignAll writes spec.assigned in the given clusters' records. After an error it is unknown which were written, so the
// caller must read everything again.
func (l *loop) assignAll(ctx context.Context, indexes []int) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, i := range indexes {
		c, cached := &l.state.Clusters[i], &l.cache.clusters[i]
		logging.From(ctx).Debug("assigning versions", "cluster", c.Key(), "state", c.State)
		group.Go(func() error {
			err := object.OnConflict(func() error { return assign(ctx, l.client, c, cached) })
			if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
				cached.writeError, cached.writeErrorIn = "its record could not be written: "+err.Error(), c.State
			} else if err != nil {
				return fmt.Errorf("moving %s: %w", c.Key(), err)
			}
			return nil
		})
	}
	return group.Wait()
}

// assign reads the record again, and makes its write conditional on that resourceVersion, so that it overrides no edit that
// it has not seen.
func assign(ctx context.Context, client *rolloutClient, c *Cluster, cached *cachedCluster) error {
	ref, record := object.NewRef(gvr.WorkloadCluster, c.Namespace, c.Name), &v1.WorkloadCluster{}
	if err := client.fenced.GetInto(ctx, ref, record); object.IsAbsent(err) {
		cached.record = nil
		return nil
	} else if err != nil {
		return err
	}
	cached.setRecord(record)
	if seen := observe(client.key, c, record); seen.skipReason != "" || !seen.needsWrite(c) {
		return nil
	}
	moved := Assigned(record, client.key, c.destination(), c.State == v1.MoveReturning || c.Downgrade)
	assigned, err := runtime.DefaultUnstructuredConverter.ToUnstructured(moved.Spec.Assigned)
	if err != nil {
		return err
	}
	patch := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"assigned": assigned}}}
	patch.SetGroupVersionKind(gvr.WorkloadCluster)
	patch.SetName(c.Name)
	patch.SetResourceVersion(record.ResourceVersion)
	return client.fenced.Do(ctx, ref, func(ctx context.Context, records dynamic.ResourceInterface) error {
		stored, err := records.Apply(ctx, c.Name, patch, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		if err != nil {
			return err
		}
		written := &v1.WorkloadCluster{}
		if err := object.Into(stored, written); err != nil {
			return err
		}
		if !covers(observe(client.key, c, written).target, c.destination()) {
			return apierrors.NewBadRequest("the API server dropped or changed spec.assigned")
		}
		cached.setRecord(written)
		return nil
	})
}
