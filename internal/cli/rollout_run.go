package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/operator"
	"slipway.dev/slipway/internal/problem"
	"slipway.dev/slipway/pkg/object"
)

// attended reports whether a rollout can be left to an operator. Whoever may not look could not do the work either.
func attended(ctx context.Context, admin *object.Client, r *v1.Rollout) (bool, error) {
	running, err := operator.Running(ctx, admin, r.Labels[v1.ShardLabel])
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return running, err
}

func (a *app) warnIfUnattended(ctx context.Context, admin *object.Client, r *v1.Rollout) error {
	running, err := attended(ctx, admin, r)
	if err == nil && !running {
		a.warn(fmt.Sprintf(`no operator is running; if no other command is at work on it, run "slipway rollout resume %s -n %s"`, r.Name, r.Namespace))
	}
	return err
}

// seeRolloutThrough follows a rollout to its end, and does the work if no operator does.
func (a *app) seeRolloutThrough(ctx context.Context, admin *object.Client, r *v1.Rollout) error {
	running, err := attended(ctx, admin, r)
	if err != nil {
		return err
	}
	if running {
		return a.watchRollout(ctx, admin, r)
	}
	return a.runRollout(ctx, admin, r, false)
}

// watchRollout follows a rollout until it ends or is blocked, and prints how it did.
func (a *app) watchRollout(ctx context.Context, admin *object.Client, r *v1.Rollout) error {
	view := a.newRolloutView()
	last, err := followRollout(ctx, admin, r, func(r *v1.Rollout) bool {
		view.show(r)
		status := &r.Status
		return status.ObservedGeneration == r.Generation && (status.Phase == v1.RolloutBlocked || (status.Phase.Finished() && status.Counts.Moving == 0))
	})
	if view.clear(); err != nil {
		return err
	}
	return a.concludeRollout(last)
}

// runRollout does a rollout's work in this process, once it gets the Lease. With yield, it returns instead as soon as
// another process has acted on the present spec.
func (a *app) runRollout(ctx context.Context, admin *object.Client, r *v1.Rollout, yield bool) error {
	engine, err := a.driver(ctx)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // It only helps people tell holders apart.
	runner, key := operator.NewRunner(a.config, engine, a.logger()), types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
	runner.Alone, runner.Holder = true, fmt.Sprintf("%s:%d", host, os.Getpid())
	var ours atomic.Bool
	view := a.newRolloutView()
	runner.Began = func() {
		if !ours.Swap(true) {
			view.note("No operator is running, so this command runs the rollout.")
		}
	}

	errInHand := errors.New("another process has the rollout in hand")
	work, stop := context.WithCancelCause(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		_, _ = followRollout(work, admin, r, func(now *v1.Rollout) bool {
			if yield && !ours.Load() {
				if now.Status.ObservedGeneration >= r.Generation && now.ResourceVersion != r.ResourceVersion {
					stop(errInHand)
				}
				return false
			}
			view.show(now)
			return false
		})
	})
	err = runner.Run(work, key)
	stop(nil)
	following.Wait()
	view.clear()
	switch {
	case errors.Is(context.Cause(work), errInHand):
		return nil
	case ctx.Err() != nil:
		a.notef(`To carry on, run "slipway rollout resume %s -n %s".`, r.Name, r.Namespace)
		return ctx.Err()
	case err != nil:
		return err
	}
	last, err := getRollout(ctx, admin, key)
	if err != nil {
		return err
	}
	return a.concludeRollout(last)
}

// followRollout calls see with each state of a rollout until it says that it has seen enough, and returns the last.
func followRollout(ctx context.Context, admin *object.Client, r *v1.Rollout, see func(*v1.Rollout) (enough bool)) (last *v1.Rollout, err error) {
	err = admin.Wait(ctx, rolloutRef(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}), func(live *unstructured.Unstructured) (bool, string, error) {
		if live == nil || live.GetUID() != r.UID {
			return false, "", errors.New("it was deleted; its clusters keep the versions that they have")
		}
		last = &v1.Rollout{}
		if err := object.Into(live, last); err != nil {
			return false, "", err
		}
		return see(last), "", nil
	})
	return last, err
}

// concludeRollout prints a rollout that has ended, and fails unless it ended as it was told to.
func (a *app) concludeRollout(r *v1.Rollout) error {
	if r.Status.Phase == v1.RolloutBlocked {
		return problem.New("rollout %s/%s is blocked: %s", r.Namespace, r.Name, r.Status.Message)
	}
	if a.printRollout(r); r.Status.Phase != v1.RolloutSucceeded {
		return exitFailed
	}
	return nil
}
