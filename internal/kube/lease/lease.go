// Package lease locks a resource with a Kubernetes Lease, and blocks the holder's writes once it may have lost the Lease.
//
// client-go's leader election polls, keeps its Lease for ever, and cannot fence writes, so it is not used here.
package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// DefaultDuration is how long others wait for a holder that has died.
const DefaultDuration = 15 * time.Second

var (
	// ErrBusy says that someone else holds the Lease.
	ErrBusy = errors.New("another Slipway is at work on it")
	// ErrLost says that the Lease could not be renewed in time, or was taken.
	ErrLost = errors.New("lost the Lease, so stopped writing")
)

// Lease is a held Lease. The holder must Release it.
type Lease struct {
	client        *object.Client
	ref           object.Ref
	leases        coordination.LeaseInterface
	duration      time.Duration
	live          *coordinationv1.Lease // Only renewUntilDone uses it, and End after that has returned.
	writeDeadline atomic.Pointer[time.Time]

	ctx      context.Context
	cancel   context.CancelCauseFunc
	renewing sync.WaitGroup
	ended    bool
}

// Context ends when the Lease is lost or released, or when the context that acquired it ends.
func (l *Lease) Context() context.Context { return l.ctx }

// Fence returns a copy of cfg whose clients send no write once the Lease's Context has ended or its renewal is overdue. This
// also stops libraries that ignore a cancelled context, and a process that resumes after being frozen.
func (l *Lease) Fence(cfg *rest.Config) *rest.Config {
	fenced := rest.CopyConfig(cfg)
	fenced.Wrap(func(next http.RoundTripper) http.RoundTripper { return &fence{lease: l, next: next} })
	return fenced
}

// Release calls End and ignores its error. A Lease that is not deleted expires by itself.
func (l *Lease) Release() { _ = l.End() }

// End ends the Lease's Context and deletes the Lease, so that the next holder need not wait. It may be repeated.
func (l *Lease) End() error {
	l.cancel(context.Canceled)
	l.renewing.Wait()
	if l.ended {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), l.grace())
	defer cancel()
	err := l.client.Do(ctx, l.ref, func(ctx context.Context, _ dynamic.ResourceInterface) error {
		return object.OnConflict(func() error {
			err := l.leases.Delete(ctx, l.ref.Name, *metav1.NewRVDeletionPrecondition(l.live.ResourceVersion))
			if apierrors.IsConflict(err) {
				return cmp.Or(l.refresh(ctx), err)
			}
			return err
		})
	})
	l.ended = err == nil || errors.Is(err, ErrLost) || apierrors.IsNotFound(err)
	if l.ended {
		return nil
	}
	return fmt.Errorf("releasing %s: %w", l.ref, err)
}

// grace is how long a request may outlast its caller's context, so that no Lease is left behind.
func (l *Lease) grace() time.Duration { return l.duration/3 + time.Second }

// extend moves writeDeadline after a renewal that was sent at sentAt. The deadline is a fifth of the duration before others
// may take the Lease, so that a write sent at the last moment arrives first.
func (l *Lease) extend(sentAt time.Time) {
	l.writeDeadline.Store(new(sentAt.Add(l.duration - l.duration/5)))
}

func (l *Lease) renewUntilDone() {
	renewals := time.NewTicker(l.duration / 5)
	defer renewals.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-renewals.C:
		}
		if err := l.renew(); errors.Is(err, ErrLost) || (err != nil && l.expired()) {
			l.cancel(fmt.Errorf("%w: %v", ErrLost, err))
		}
	}
}

// expired checks both clocks, because the monotonic one stops while a laptop sleeps and the wall clock can be set back.
func (l *Lease) expired() bool {
	now, writeDeadline := time.Now(), *l.writeDeadline.Load()
	return now.After(writeDeadline) || now.Round(0).After(writeDeadline.Round(0))
}

func (l *Lease) renew() error {
	ctx, cancel := context.WithDeadline(l.ctx, *l.writeDeadline.Load())
	defer cancel()
	return object.OnConflict(func() error {
		sentAt, next := time.Now(), l.live.DeepCopy()
		next.Spec.RenewTime = &metav1.MicroTime{Time: sentAt}
		stored, err := l.leases.Update(ctx, next, metav1.UpdateOptions{})
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			if err := l.refresh(ctx); err != nil {
				return err
			}
		}
		if err == nil {
			l.live = stored
			l.extend(sentAt)
		}
		return err
	})
}

// refresh reads the Lease again, in case a renewal was stored and its response was lost.
func (l *Lease) refresh(ctx context.Context) error {
	live, err := l.leases.Get(ctx, l.live.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || (err == nil && holder(live) != holder(l.live)):
		return ErrLost
	case err == nil:
		l.live = live
	}
	return err
}

func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

type fence struct {
	lease *Lease
	next  http.RoundTripper
}

func (f *fence) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		if f.lease.expired() {
			f.lease.cancel(ErrLost)
		}
		if cause := context.Cause(f.lease.ctx); cause != nil {
			return nil, cause
		}
	}
	return f.next.RoundTrip(req)
}

func (f *fence) WrappedRoundTripper() http.RoundTripper { return f.next }

// Options say which Lease to take, and for whom.
type Options struct {
	// Name is the Lease's name in Slipway's namespace.
	Name string
	// Holder identifies this process to others who find the Lease held.
	Holder string
	// Duration is DefaultDuration if zero.
	Duration time.Duration
	// Yield makes Acquire return ErrBusy, rather than wait, if the Lease is held.
	Yield bool
	// Waiting, if set, is called each time Acquire finds that someone else holds the Lease.
	Waiting func(holder string)
}

// Acquire returns once the caller holds the Lease, and renews it in the background. The client must not be fenced by it.
func Acquire(ctx context.Context, client *object.Client, options Options) (*Lease, error) {
	typed, err := coordination.NewForConfigAndClient(client.Config(), client.HTTPClient())
	if err != nil {
		return nil, err
	}
	ref := object.NewRef(gvr.Lease, v1.SystemNamespace, options.Name)
	l := &Lease{client: client, ref: ref, leases: typed.Leases(ref.Namespace), duration: cmp.Or(options.Duration, DefaultDuration)}
	// The suffix keeps two goroutines of one process apart.
	identity := options.Holder + "_" + rand.String(6)

	var expired *coordinationv1.Lease
	for first := true; ; first = false {
		sentAt := time.Now()
		err := client.Do(ctx, ref, func(ctx context.Context, _ dynamic.ResourceInterface) (err error) {
			l.live, err = l.tryAcquire(ctx, identity, first, expired)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("taking %s: %w", ref, err)
		}
		expired = nil
		if l.live == nil {
			continue
		}
		if holder(l.live) == identity {
			l.extend(sentAt)
			l.ctx, l.cancel = context.WithCancelCause(ctx)
			if ctx.Err() != nil {
				l.Release()
				return nil, fmt.Errorf("taking %s: %w", ref, ctx.Err())
			}
			l.renewing.Go(l.renewUntilDone)
			return l, nil
		}
		if options.Yield && l.live.Spec.RenewTime != nil && time.Since(l.live.Spec.RenewTime.Time) < durationOf(l.live) {
			return nil, fmt.Errorf("%w (%s)", ErrBusy, holder(l.live))
		}
		if options.Waiting != nil {
			options.Waiting(holder(l.live))
		}
		expired, err = waitForChange(ctx, client, ref, l.live)
		if err != nil {
			return nil, err
		}
	}
}

// tryAcquire creates the Lease, or takes it over if it still equals expired. It returns the stored Lease, which may be
// someone else's, or nil if another write came first.
func (l *Lease) tryAcquire(caller context.Context, identity string, first bool, expired *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	if caller.Err() != nil {
		return nil, caller.Err()
	}
	// A write that is cancelled may still be stored, so its answer is waited for.
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, func() { time.AfterFunc(l.grace(), cancel) })()

	now := metav1.NowMicro()
	want := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: l.ref.Name},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &identity,
			LeaseDurationSeconds: new(int32(math.Ceil(l.duration.Seconds()))),
			AcquireTime:          &now,
			RenewTime:            &now,
		},
	}
	// A Lease exists only during work, so it is usually free.
	if first {
		if live, err := l.leases.Create(ctx, want, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return live, err
		}
	}
	live, err := l.leases.Get(ctx, l.ref.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		live, err = l.leases.Create(ctx, want, metav1.CreateOptions{})
	case err == nil && expired != nil && expired.ResourceVersion == live.ResourceVersion:
		want.ObjectMeta = live.ObjectMeta
		live, err = l.leases.Update(ctx, want, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil, nil
	}
	return live, err
}

// waitForChange returns nil when the Lease changes or is deleted. If neither happens for its whole duration, by this
// process's own clock, it has expired and waitForChange returns it.
func waitForChange(ctx context.Context, client *object.Client, ref object.Ref,
	seen *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	waitCtx, cancel := context.WithTimeout(object.WithReporter(ctx, nil), durationOf(seen))
	defer cancel()
	err := client.Wait(waitCtx, ref, func(o *unstructured.Unstructured) (bool, string, error) {
		return o == nil || o.GetResourceVersion() != seen.ResourceVersion, "held by " + holder(seen), nil
	})
	if ctx.Err() == nil && waitCtx.Err() != nil {
		return seen, nil
	}
	return nil, err
}

func durationOf(lease *coordinationv1.Lease) time.Duration {
	if lease.Spec.LeaseDurationSeconds == nil {
		return DefaultDuration
	}
	return time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
}
