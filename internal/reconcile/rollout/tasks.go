package rollout

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/gate"
)

const (
	probeTimeout = 15 * time.Second
	// At most taskSlots tasks of each kind begin at once. One that runs for longer than slotTimeout frees its slot, so that
	// clusters which do not answer delay no others.
	taskSlots   = 16
	slotTimeout = 2 * time.Second
	// maxSoakReconciles bounds the memory of the reconciles that check soaking clusters, however slow they are.
	maxSoakReconciles = 100
	// maxUnmoved is how many clusters a moved one is compared with.
	maxUnmoved = 5
)

type taskKind int

const (
	probing taskKind = iota
	checking
	reconciling
)

type taskID struct {
	kind    taskKind
	cluster int
}

type task struct {
	taskID
	cancel context.CancelFunc
	result checkResult
}

// tasks runs probes, health checks and reconciles between decisions. Only the loop's goroutine calls its methods.
type tasks struct {
	runner         *Runner
	gates          *gate.Evaluator
	group          *sync.WaitGroup
	slots          map[taskKind]*semaphore.Weighted
	soakReconciles *semaphore.Weighted
	running        map[taskID]*task
	results        chan *task
}

func newTasks(runner *Runner, gates *gate.Evaluator, group *sync.WaitGroup) *tasks {
	slots := map[taskKind]*semaphore.Weighted{}
	for _, kind := range []taskKind{probing, checking, reconciling} {
		slots[kind] = semaphore.NewWeighted(taskSlots)
	}
	return &tasks{
		runner: runner, gates: gates, group: group, slots: slots, soakReconciles: semaphore.NewWeighted(maxSoakReconciles),
		running: map[taskID]*task{}, results: make(chan *task),
	}
}

// start launches the tasks that a decision asks for, unless they are running, and cancels those no longer needed.
func (t *tasks) start(ctx context.Context, s *State, seen []observation, d decision, gates []gate.Gate) {
	for _, i := range d.probe {
		key := s.Clusters[i].Key()
		t.launch(ctx, taskID{probing, i}, func(ctx context.Context) checkResult { return t.runner.probe(ctx, key) })
	}
	for _, i := range d.check {
		if t.running[taskID{checking, i}] != nil {
			continue
		}
		// A moving cluster's steps need no check: the reconcile that made it ready has just checked them.
		c := &s.Clusters[i]
		steps := c.State == v1.MoveUpdated || c.State == v1.MoveDone && s.Stages[c.Stage].Soak.Duration > 0
		move, generation := moveOf(s, seen, c), seen[i].generation
		t.launch(ctx, taskID{checking, i}, func(ctx context.Context) checkResult {
			found := t.checkHealth(ctx, move, steps, gates)
			found.generation = generation
			return found
		})
	}
	t.keepOnly(checking, func(i int) bool {
		state := s.Clusters[i].State
		return state == v1.MoveMoving || s.Stop == nil && (state == v1.MoveUpdated || state == v1.MoveDone && !s.Released)
	})
	if !t.runner.Standalone {
		return
	}
	for i := range s.Clusters {
		if c := &s.Clusters[i]; (c.changing() || c.offTarget()) && !seen[i].readyAt(c.destination()) {
			key := c.Key()
			t.launch(ctx, taskID{reconciling, i}, func(ctx context.Context) checkResult {
				t.runner.reconcileWithRetries(ctx, key)
				return checkResult{}
			})
		}
	}
	t.keepOnly(reconciling, func(i int) bool { return s.Clusters[i].changing() || s.Clusters[i].offTarget() })
}

func (t *tasks) launch(ctx context.Context, id taskID, work func(context.Context) checkResult) {
	if t.running[id] != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	launched := &task{taskID: id, cancel: cancel}
	t.running[id] = launched
	t.group.Go(func() {
		defer cancel()
		if t.slots[id.kind].Acquire(ctx, 1) != nil {
			return
		}
		release := sync.OnceFunc(func() { t.slots[id.kind].Release(1) })
		defer time.AfterFunc(slotTimeout, release).Stop()
		began := time.Now()
		launched.result = work(ctx)
		launched.result.began, launched.result.ended = began, time.Now()
		release()
		select {
		case t.results <- launched:
		case <-ctx.Done():
		}
	})
}

// keepOnly cancels the tasks of one kind, except those for which wanted is true. A nil wanted cancels them all.
func (t *tasks) keepOnly(kind taskKind, wanted func(cluster int) bool) {
	for id, running := range t.running {
		if id.kind == kind && (wanted == nil || !wanted(id.cluster)) {
			running.cancel()
			delete(t.running, id)
		}
	}
}

// collect caches the result of a finished task, and of any others that have finished too.
func (t *tasks) collect(done *task, into *clusterCache) {
	for {
		if t.running[done.taskID] == done {
			delete(t.running, done.taskID)
			switch done.kind {
			case probing:
				into.clusters[done.cluster].probe = done.result
			case checking:
				m := &into.clusters[done.cluster]
				m.health = done.result.replacing(m.health, done.result.ended)
			}
		}
		select {
		case done = <-t.results:
		default:
			return
		}
	}
}

// reconcileWithRetries reconciles a cluster as an operator would. The loop reads the outcome from the record's status.
func (r *Runner) reconcileWithRetries(ctx context.Context, key Key) {
	delay := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: time.Minute}
	for done := false; !done; {
		err := r.ReconcileCluster(ctx, key)
		// The pause follows a success too. The watch catches up in it, or the loop would start this task again.
		select {
		case <-time.After(delay.Step()):
			done = err == nil || problem.Terminal(err)
		case <-ctx.Done():
			return
		}
	}
}

func (r *Runner) probe(ctx context.Context, key Key) checkResult {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := r.Probe(ctx, key); err != nil {
		return checkResult{failure: err.Error()}
	}
	return checkResult{passed: true}
}

// checkHealth reconciles the cluster if checkSteps is set, and then evaluates the rollout's checks. Only a check gives a
// failure. An error from a step or the connection confirms nothing here, because the record's status reports it.
func (t *tasks) checkHealth(ctx context.Context, move gate.Move, checkSteps bool, gates []gate.Gate) checkResult {
	if checkSteps && t.reconcileInSoak(ctx, move.Cluster) != nil {
		return checkResult{}
	}
	result, readings, err := t.gates.Evaluate(ctx, gates, move)
	if err != nil {
		return checkResult{readings: readings}
	}
	found := resultOf(result)
	found.readings = readings
	return found
}

func (t *tasks) reconcileInSoak(ctx context.Context, key Key) error {
	if err := t.soakReconciles.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.soakReconciles.Release(1)
	return t.runner.ReconcileCluster(ctx, key)
}

func resultOf(result gate.Result) checkResult {
	return checkResult{passed: result == gate.Result{}, failure: result.Failure, final: result.Final, inconclusive: result.Inconclusive}
}

func moveOf(s *State, seen []observation, c *Cluster) gate.Move {
	move := gate.Move{Cluster: c.Key(), ID: fmt.Sprint(s.ID, " ", c.Began.UnixNano()), Began: c.Began}
	if c.State != v1.MoveMoving {
		move.Soaking = c.Since
	}
	for i := 0; i < len(s.Clusters) && len(move.Unmoved) < maxUnmoved; i++ {
		if other := &s.Clusters[i]; other.State == v1.MovePending && other.Changes() && seen[i].readyAt(other.From) {
			move.Unmoved = append(move.Unmoved, other.Key())
		}
	}
	return move
}
