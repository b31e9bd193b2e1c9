// Package rollout moves a fleet to new versions a stage at a time, and rolls it back when too many clusters fail.
//
// Read runner.go first. NewPlan (plan.go) fixes the clusters, their stages and their former versions in a State. The
// loop (loop.go) then repeats three steps: it observes the records, lets the pure function decide (decide.go) change the
// State, and stores that State (store.go) before it acts on it. Any process can therefore take over at any point.
//
// The only field that a rollout writes in a record is spec.assigned. The cluster's own reconcile does the rest.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/lease"
	"slipway.dev/slipway/internal/reconcile/gate"
	"slipway.dev/slipway/pkg/object"
)

// Runner runs rollouts. It is safe for concurrent use.
type Runner struct {
	Admin         *rest.Config
	Holder        string
	LeaseDuration time.Duration
	// Records, if set, is an informer of every record. Otherwise each rollout watches the records itself.
	Records cache.SharedIndexInformer

	// ReconcileCluster and Probe take the key of a record. pkg/driver supplies them, and the Connect and Test of Gates.
	ReconcileCluster, Probe func(context.Context, Key) error
	Gates                   gate.Evaluator

	// Standalone means that no operator runs. The Runner then reconciles the clusters that it moves, and does not wait
	// for deferred ones once the rollout has finished.
	Standalone bool
	// OnLease, if set, is called each time that this process acquires a rollout's Lease.
	OnLease func()
}

func (r *Runner) evaluator(client *rolloutClient) *gate.Evaluator {
	return &gate.Evaluator{Admin: client.admin, Namespace: client.key.Namespace, Connect: r.Gates.Connect, Test: r.Gates.Test}
}

// errStale makes Reconcile start again, because the Rollout or another one has changed since it was read.
var errStale = errors.New("the rollout must be read again")

// Run calls Reconcile until it succeeds, with back-off. It gives up if the rollout is blocked by invalid input, if the
// API server denies access, or if ctx ends.
func (r *Runner) Run(ctx context.Context, key Key) error {
	delay := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: 15 * time.Second}
	return delay.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := r.Reconcile(ctx, key)
		if err == nil || ctx.Err() != nil || problem.Is(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return true, err
		}
		logging.From(ctx).Warn("rollout interrupted; trying again", "error", err)
		return false, nil
	})
}

// Reconcile waits for the rollout's Lease and works on the rollout until nothing is left to do, which can take days.
// The outcome is in the Rollout's status. If the Rollout is gone, Reconcile deletes its stored state.
//
// It returns the first error without retrying. If that is invalid input, it also sets the phase to Blocked.
func (r *Runner) Reconcile(ctx context.Context, key Key) error {
	for {
		err := r.reconcileOnce(ctx, key)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !errors.Is(err, errStale) {
			return err
		}
	}
}

func (r *Runner) reconcileOnce(ctx context.Context, key Key) error {
	admin, err := object.NewClient(r.Admin, object.WatchNarrowly())
	if err != nil {
		return err
	}
	defer admin.Close()
	held, err := lease.Acquire(ctx, admin, lease.Options{Name: storedName(key), Holder: r.Holder, Duration: r.LeaseDuration})
	if err != nil {
		return err
	}
	defer held.Release()
	if r.OnLease != nil {
		r.OnLease()
	}
	fenced, err := object.NewClient(held.Fence(r.Admin), object.WithMapper(admin.Mapper()))
	if err != nil {
		return err
	}
	defer fenced.Close()

	ctx = held.Context()
	client := &rolloutClient{key: key, admin: admin, fenced: fenced, rollout: &v1.Rollout{}}
	if err := admin.GetInto(ctx, refOf(key), client.rollout); object.IsAbsent(err) {
		return Forget(ctx, fenced, key)
	} else if err != nil {
		return err
	}
	store, err := openStore(ctx, fenced, key)
	var state *State
	if err == nil {
		state, err = r.loadState(ctx, client, store)
	}
	if err == nil && state != nil {
		err = r.runLoop(ctx, client, store, state)
	}
	if problem.Is(err) {
		return cmp.Or(client.writePhase(ctx, v1.RolloutBlocked, err.Error()), err)
	}
	return err
}

// loadState returns the rollout's State, and creates it if the rollout has not started. It returns nil for a rollout that was
// aborted before it started.
func (r *Runner) loadState(ctx context.Context, client *rolloutClient, store *store) (state *State, err error) {
	switch stored := store.header.Get(); {
	case store.header.Found() && stored.belongsTo(client.rollout):
		if state, err = store.load(ctx); err == nil {
			err = state.validate()
		}
		if err == nil && state.needsRetry(&client.rollout.Spec) {
			state, err = r.createState(ctx, client, store, state)
		}
	case client.rollout.Annotations[v1.IDAnnotation] != "":
		err = problem.New("this rollout has started before, but its state, ConfigMap %s/%s, is missing, and with it the former versions; "+
			"restore it, or remove the annotation %s to start afresh", v1.SystemNamespace, storedName(client.key), v1.IDAnnotation)
	case client.rollout.Spec.Abort != "":
		return nil, client.writePhase(ctx, v1.RolloutAborted, "aborted before it began")
	default:
		state, err = r.createState(ctx, client, store, &State{ID: string(uuid.NewUUID())})
	}
	if err != nil {
		return nil, err
	}
	return state, client.writeID(ctx, state.ID)
}

// createState plans the rollout and stores its first State, which claims its clusters. earlier is the State of the attempt
// that is retried, or one with only an ID.
func (r *Runner) createState(ctx context.Context, client *rolloutClient, store *store, earlier *State) (*State, error) {
	plan, err := newPlan(ctx, client.rollout, r.evaluator(client), earlier)
	switch {
	case err != nil:
		return nil, err
	case plan.Conflict != nil:
		return nil, cmp.Or(waitOutConflict(ctx, client, plan.Conflict), errStale)
	case len(plan.Blockers) > 0:
		return nil, BlockersError(plan.Blockers)
	}
	state := &State{
		Namespace: client.key.Namespace, Name: client.key.Name, ID: earlier.ID, UID: client.rollout.UID,
		Sequence: plan.sequence, Stages: plan.Stages, Clusters: plan.Clusters, Retries: client.rollout.Spec.Retries,
	}
	state.Events = v1.AppendEvent(earlier.Events, startEvent(state, &client.rollout.Spec, time.Now()))
	err = r.withClaimLease(ctx, client, math.MaxInt64, func(ctx context.Context, others otherRollouts) error {
		if others.nextSequence() != plan.sequence || others.conflictWith(plan.Clusters) != nil {
			return errStale
		}
		return store.save(ctx, nil, state)
	})
	if err != nil {
		return nil, err
	}
	return store.load(ctx) // The clusters then share their versions.
}
