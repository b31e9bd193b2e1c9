package capi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// snapshotTTL is how long the snapshot that Prepare read may be used in place of a new read, if nothing is written.
const snapshotTTL = 2 * time.Second

// readyFunc returns what the cluster in a snapshot is waiting for, or "" if it has reached the goal.
type readyFunc func(readiness.Snapshot, readiness.Goal) string

// waiter waits for one cluster to become ready.
type waiter struct {
	admin   *object.Client
	cluster object.Ref
	connect Connect
	// count receives the machine counts of each snapshot.
	count *atomic.Pointer[v1.Count]
	// words is set if the messages of conditions may quote a secret.
	words *redact.Words
	// cached may be checked in place of a new read until cachedUntil.
	cached      readiness.Snapshot
	cachedUntil time.Time
}

func newWaiter(a applier, d diff, connect Connect, count *atomic.Pointer[v1.Count]) *waiter {
	w := &waiter{admin: a.admin, cluster: a.desired.Cluster, connect: connect, count: count}
	if providersSeeSecret(a.desired, d.objects) {
		w.words = a.desired.Words
	}
	if !d.writes() {
		w.cached, w.cachedUntil = d.live, d.readAt.Add(snapshotTTL)
	}
	return w
}

// wait returns the first snapshot that has reached the goal. It fails at once if the Cluster is deleted.
func (w *waiter) wait(ctx context.Context, ready readyFunc, goal readiness.Goal) (last readiness.Snapshot, err error) {
	deleted := func() bool { return last.Cluster == nil || last.Cluster.GetDeletionTimestamp() != nil }
	check := func(s readiness.Snapshot) string {
		w.count.Store(new(count(s)))
		last = s
		if deleted() {
			return ""
		}
		return ready(redactMessages(s, w.words), goal)
	}
	if time.Now().After(w.cachedUntil) || check(w.cached) != "" {
		err = waitFor(ctx, w.admin, w.cluster, check)
	}
	if err == nil && deleted() {
		err = problem.New("%s was deleted; restore it, or delete the record and make it again", w.cluster)
	}
	return last, err
}

// waitFor returns when waitingFor returns "" for a snapshot of the cluster. Until then it reports each new message.
//
// Watches of different kinds lag by different amounts, so together they can show a state that never existed. When they show
// that the wait is over, a fresh read must confirm it.
func waitFor(ctx context.Context, admin *object.Client, cluster object.Ref, waitingFor func(readiness.Snapshot) string) error {
	cluster = preferred(cluster)
	watchCtx, stop := context.WithCancelCause(object.WithReporter(ctx, nil))
	w := &snapshotWatcher{admin: admin, cluster: cluster, stop: stop, changed: make(chan struct{}, 1)}
	defer w.watchers.Wait()
	defer stop(nil)

	reported := ""
	for waiting := ""; ; {
		if waiting == "" {
			fresh, err := readSnapshot(ctx, admin, cluster)
			if err != nil && (ctx.Err() == nil || reported == "") {
				return err
			}
			waiting = reported
			if err == nil {
				waiting = waitingFor(fresh)
				if waiting == "" {
					return nil
				}
			}
			if reported == "" {
				w.start(watchCtx, fresh)
			}
		}
		if waiting != reported {
			reported = waiting
			object.Report(ctx, "%s", waiting)
		}
		select {
		case <-w.changed:
			waiting = waitingFor(w.latest(watchCtx))
		case <-watchCtx.Done():
			if ctx.Err() == nil {
				return context.Cause(watchCtx)
			}
			return &waitError{cluster: cluster, waiting: waiting, cause: ctx.Err()}
		}
	}
}

// waitError is the error of a wait whose context ended. It includes what the cluster was still waiting for.
type waitError struct {
	cluster object.Ref
	waiting string
	cause   error
}

func (e *waitError) Error() string {
	if errors.Is(e.cause, context.DeadlineExceeded) {
		return fmt.Sprintf("timed out waiting for %s: %s", e.cluster, e.waiting)
	}
	return fmt.Sprintf("stopped waiting for %s: %s", e.cluster, e.waiting)
}

func (e *waitError) Unwrap() error { return e.cause }

// snapshotWatcher keeps a snapshot current, with a watch for each of its fields.
type snapshotWatcher struct {
	admin    *object.Client
	cluster  object.Ref
	watchers sync.WaitGroup
	stop     context.CancelCauseFunc
	changed  chan struct{}

	mu      sync.Mutex
	current readiness.Snapshot
	watched map[contract.Link]bool
}

func (w *snapshotWatcher) start(ctx context.Context, first readiness.Snapshot) {
	w.current, w.watched = first, map[contract.Link]bool{}
	w.watchOne(ctx, w.cluster, func(o contract.Object) { w.current.Cluster = o })
	for kind, into := range listed(&w.current) {
		setAll := func(all []contract.Object) (bool, string, error) {
			w.update(func() { *into = all })
			return false, "", nil
		}
		w.watchers.Go(func() {
			w.stop(w.admin.WaitAll(ctx, coreKind(w.cluster, kind), w.cluster.Namespace, selector(w.cluster), setAll))
		})
	}
}

func (w *snapshotWatcher) watchOne(ctx context.Context, ref object.Ref, set func(contract.Object)) {
	w.watchers.Go(func() {
		w.stop(w.admin.Wait(ctx, ref, func(o contract.Object) (bool, string, error) {
			w.update(func() { set(o) })
			return false, "", nil
		}))
	})
}

func (w *snapshotWatcher) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// latest returns the current snapshot, and starts a watch for each new link of its Cluster and pools. A ClusterClass adds
// links after the Cluster is created.
func (w *snapshotWatcher) latest(ctx context.Context) readiness.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	watch := func(link contract.Link, set func(contract.Object)) {
		if !w.watched[link] {
			w.watched[link] = true
			w.watchOne(ctx, resolve(w.cluster.Namespace, link), set)
		}
	}
	for _, link := range linked(&w.current) {
		// A managed control plane may be its cluster's infrastructure too.
		watch(link, func(o contract.Object) {
			for into, to := range linked(&w.current) {
				if to == link {
					*into = o
				}
			}
		})
	}
	for _, pool := range w.current.Pools {
		for _, link := range readiness.PartsOf(pool) {
			watch(link, func(o contract.Object) { w.current.Parts[link] = o })
		}
	}
	s := w.current
	s.Parts = maps.Clone(s.Parts)
	return s
}
