package rollout

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/pkg/object"
)

const (
	// statusInterval is the least time between two writes of a status whose phase has not changed.
	statusInterval = 300 * time.Millisecond
	// A decision looks at every cluster in memory, and makes a few writes. So that many moves share that cost, the next one
	// waits pauseFactor times as long as it took to make, and pausePerMove for each move under way, but at most maxPause.
	// An edit of the Rollout does not wait.
	pauseFactor  = 20
	pausePerMove = 5 * time.Millisecond
	maxPause     = 2 * time.Second
)

// loop observes, decides and acts for a rollout that has started.
type loop struct {
	runner *Runner
	client *rolloutClient
	store  *store
	// state is the State that was last stored.
	state *State
	cache *clusterCache
	tasks *tasks

	// rules are compiled from the current spec, and specError is the error from that, if any.
	rules     rules
	specError string
	// resumed is when the loop started, and statusWritten when it last wrote the status.
	resumed, statusWritten time.Time
	// decidedIn is how long the last decision took to make.
	decidedIn time.Duration
}

// runLoop makes a decision after changes to the records or the Rollout, finished tasks, and deadlines. It returns when
// nothing is left to do.
func (r *Runner) runLoop(ctx context.Context, client *rolloutClient, store *store, state *State) error {
	var background sync.WaitGroup
	ctx, cancel := context.WithCancelCause(ctx)
	defer background.Wait()
	defer cancel(nil)

	feed := &records.Feed{Admin: client.admin, Informer: r.Records, Namespace: Scope(client.key), Fresh: true, Changed: make(chan struct{}, 1)}
	background.Go(func() { cancel(feed.Run(ctx)) })
	// The channel is unbuffered, so the watch folds the changes that arrive during a decision into one.
	edits := make(chan *unstructured.Unstructured)
	background.Go(func() {
		cancel(client.admin.Wait(ctx, refOf(client.key), func(live *unstructured.Unstructured) (bool, string, error) {
			select {
			case edits <- live:
			case <-ctx.Done():
			}
			return false, "watching", nil
		}))
	})

	l := &loop{
		runner: r, client: client, store: store, state: state,
		cache: newClusterCache(state), tasks: newTasks(r, r.evaluator(client), &background), resumed: time.Now(),
	}
	l.compile()
	var requeueAt, notBefore time.Time
	for {
		if err := l.await(ctx, feed, edits, requeueAt, notBefore); err != nil {
			return err
		}
		changes, ready := feed.Take()
		if !ready {
			continue
		}
		l.cache.update(changes)
		d, err := l.step(ctx)
		if err == nil && l.state.needsRetry(&client.rollout.Spec) {
			return errStale
		}
		if err != nil || (!d.working && (r.Standalone || !d.catchUpLeft)) {
			return err
		}
		pause := pauseFactor*l.decidedIn + pausePerMove*time.Duration(l.state.count((*Cluster).changing))
		requeueAt, notBefore = d.requeueAt, time.Now().Add(min(pause, maxPause))
	}
}

// await returns when a decision is due: at once after an edit, and otherwise at notBefore or later, once something has happened
// or requeueAt has come. A zero requeueAt never comes.
func (l *loop) await(ctx context.Context, feed *records.Feed, edits <-chan *unstructured.Unstructured, requeueAt, notBefore time.Time) error {
	for {
		var due <-chan time.Time
		if !requeueAt.IsZero() {
			due = time.After(max(time.Until(requeueAt), time.Until(notBefore)))
		}
		select {
		case <-feed.Changed:
			requeueAt = time.Now()
		case done := <-l.tasks.results:
			l.tasks.collect(done, l.cache)
			requeueAt = time.Now()
		case live := <-edits:
			generation := l.client.rollout.Generation
			if err := l.updateSpec(live); err != nil || l.client.rollout.Generation != generation {
				return err
			}
		case <-due:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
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
		err = l.runner.withClaimLease(ctx, l.client, l.state.Sequence, func(ctx context.Context, others otherRollouts) error {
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
	if soonest := l.statusWritten.Add(statusInterval); d.working && d.phase == l.client.rollout.Status.Phase && time.Now().Before(soonest) {
		if d.requeueAt.IsZero() || soonest.Before(d.requeueAt) {
			d.requeueAt = soonest
		}
		return d, nil
	}
	l.statusWritten = time.Now()
	return d, l.client.writeStatus(ctx, fullStatus(l.client.rollout, l.state, seen, d))
}

func (l *loop) decide() (*State, []observation, decision) {
	defer func(began time.Time) { l.decidedIn = time.Since(began) }(time.Now())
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
	if err := l.store.save(ctx, l.state, next); err != nil {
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
