// Package channel keeps a Channel's clusters on its versions, by making one Rollout after another.
//
// Read this file first. The loop watches the channel, its records and its rollouts, lets the pure function Decide (decide.go)
// change the State, stores that State, and then writes the Rollout (rollouts.go) and the status (status.go). It needs no Lease,
// because each write of the State is conditional, and a Rollout has only what a stored State says.
//
// A channel writes no record. A rollout moves a cluster, and a record's own reconcile gives a new one the current revision.
package channel

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	fieldManager = "slipway-channel"
	// A decision looks at every record of the channel. So that it gathers the changes of many, the next one waits pauseFactor
	// times as long as it took to make, within these bounds.
	pauseFactor        = 20
	minPause, maxPause = 500 * time.Millisecond, 3 * time.Second
)

// errStale makes Reconcile start again, because the Channel was replaced or another process has changed its State.
var errStale = errors.New("the channel must be read again")

// Reconcile works on a channel until done returns true for its status, or until it is deleted, when it deletes its State. It
// returns the first error without retrying. Someone else must run the rollouts that it makes. shared is an informer of every
// record, or nil.
func Reconcile(ctx context.Context, admin *object.Client, shared cache.SharedIndexInformer, key Key, done func(*v1.ChannelStatus) bool) error {
	for {
		l := &loop{admin: admin, channel: &v1.Channel{}, members: members{}}
		if err := admin.GetInto(ctx, refOf(key), l.channel); object.IsAbsent(err) {
			return Forget(ctx, admin, key)
		} else if err != nil {
			return err
		}
		err := l.openState(ctx)
		if problem.Is(err) {
			return errors.Join(err, l.writeStatus(ctx, withPhase(l.channel, l.channel.Status, v1.RolloutBlocked, err.Error())))
		} else if err == nil {
			err = l.run(ctx, shared, done)
		}
		// The pause lets the watch catch up, if it trails the read above.
		if !errors.Is(err, errStale) || !pause(ctx, minPause) {
			return err
		}
	}
}

type loop struct {
	admin *object.Client
	store *statestore.Store[State]
	// channel has the latest spec that was read, and the latest status that was written.
	channel     *v1.Channel
	members     members
	platforms   map[string]func(string) bool
	unannounced Unannounced
	// decidedIn is how long the last decision took to make.
	decidedIn time.Duration
}

func (l *loop) key() Key { return Key{Namespace: l.channel.Namespace, Name: l.channel.Name} }

func (l *loop) openState(ctx context.Context) (err error) {
	l.store, err = statestore.OpenOwned[State](ctx, l.admin, storedName(l.key()), refOf(l.key()))
	if err != nil {
		return err
	}
	if stored := l.store.Get(); !stored.belongsTo(l.channel) && l.channel.Annotations[v1.IDAnnotation] != "" {
		return problem.New("this channel's state, ConfigMap %s/%s, is missing, and with it the last revision that succeeded; "+
			"restore it, or remove the annotation %s to start afresh", v1.SystemNamespace, storedName(l.key()), v1.IDAnnotation)
	}
	return l.store.Update(ctx, func(s *State) {
		if !s.belongsTo(l.channel) {
			*s = State{ID: string(uuid.NewUUID())}
		}
		s.UID = l.channel.UID
	})
}

// run decides after each change to a channel, a record or one of the channel's rollouts, and at each deadline.
func (l *loop) run(ctx context.Context, shared cache.SharedIndexInformer, done func(*v1.ChannelStatus) bool) error {
	var watches sync.WaitGroup
	ctx, cancel := context.WithCancelCause(ctx)
	defer watches.Wait()
	defer cancel(nil)

	// A watch keeps only its latest list, so the changes that arrive during a decision are folded into one.
	var mu sync.Mutex
	seen, changed := map[schema.GroupVersionKind][]*unstructured.Unstructured{}, make(chan struct{}, 1)
	watch := func(kind schema.GroupVersionKind, namespace, selector string) {
		watches.Go(func() {
			cancel(l.admin.WaitAll(ctx, kind, namespace, selector, func(all []*unstructured.Unstructured) (bool, string, error) {
				mu.Lock()
				defer mu.Unlock()
				seen[kind] = all
				select {
				case changed <- struct{}{}:
				default:
				}
				return false, "watching", nil
			}))
		})
	}
	watch(gvr.Channel, metav1.NamespaceAll, "")
	watch(gvr.Rollout, l.channel.Namespace, v1.ChannelLabel+"="+l.channel.Name)
	feed := &records.Feed{Admin: l.admin, Informer: shared, Namespace: rollout.Scope(l.key()), Changed: make(chan struct{}, 1)}
	watches.Go(func() { cancel(feed.Run(ctx)) })

	var deadline <-chan time.Time
	for decided := false; ; {
		onlyRecords := false
		select {
		case <-feed.Changed:
			onlyRecords = decided
		case <-changed:
		case <-deadline:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		mu.Lock()
		complete, channels, rollouts := len(seen) == 2, seen[gvr.Channel], seen[gvr.Rollout]
		mu.Unlock()
		changes, ready := feed.Take()
		if relevant := l.members.update(l.key(), changes); !complete || !ready || onlyRecords && !relevant {
			continue
		}
		decided = true
		requeueAt, err := l.step(ctx, channels, rollouts)
		if err != nil || done(&l.channel.Status) {
			return err
		}
		deadline = nil
		if !requeueAt.IsZero() {
			deadline = time.After(time.Until(requeueAt))
		}
		pause(ctx, min(max(pauseFactor*l.decidedIn, minPause), maxPause))
	}
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// step makes one decision, stores it, and acts on it.
func (l *loop) step(ctx context.Context, channels, rollouts []*unstructured.Unstructured) (requeueAt time.Time, err error) {
	before, state := l.store.Get(), l.store.Get()
	in, err := l.observe(&state, channels, rollouts)
	if err != nil {
		return requeueAt, err
	}
	if err := l.writeID(ctx, state.ID); err != nil {
		return requeueAt, err
	}
	var unread error
	in.Published = func(versions v1.Versions) (func(string) bool, error) {
		supports, err := l.published(ctx, versions)
		if err != nil && !problem.Is(err) {
			unread = err
		}
		return supports, err
	}
	began := time.Now()
	status, requeueAt := Decide(&state, in)
	l.decidedIn = time.Since(began)
	if unread != nil {
		return requeueAt, unread
	}
	stale := false
	err = l.store.Update(ctx, func(s *State) {
		if stale = !same(s, before); !stale {
			*s = state
		}
	})
	if stale {
		return requeueAt, errStale
	} else if err != nil {
		return requeueAt, err
	}
	if err := l.writeRollouts(ctx, state.Active, rollouts); err != nil {
		return requeueAt, errors.Join(err, l.writeStatus(ctx, withPhase(l.channel, status, v1.RolloutBlocked, err.Error())))
	}
	return requeueAt, l.writeStatus(ctx, status)
}

func (l *loop) observe(s *State, channels, rollouts []*unstructured.Unstructured) (in Input, err error) {
	live, err := find[v1.Channel](channels, l.key())
	if err != nil {
		return in, err
	}
	if live == nil || live.UID != l.channel.UID {
		return in, errStale
	}
	if live.Generation >= l.channel.Generation {
		live.Status, l.channel = l.channel.Status, live
	}
	// UTC drops the monotonic clock reading, which a stored time would not have.
	in = Input{Now: time.Now().UTC(), Channel: l.channel, Invalid: Validate(l.channel), Unannounced: &l.unannounced}
	var followedErr, rolloutErr error
	in.Followed, followedErr = find[v1.Channel](channels, Followed(l.channel))
	if s.Active != nil {
		in.Rollout, rolloutErr = find[v1.Rollout](rollouts, Key{Namespace: l.channel.Namespace, Name: s.Active.Name})
	}
	in.Members = l.members.sorted()
	return in, errors.Join(followedErr, rolloutErr)
}

// published reads a revision's platform and template once, since a version never changes.
func (l *loop) published(ctx context.Context, versions v1.Versions) (supports func(string) bool, _ error) {
	name := v1.NewRevision(versions, nil).Name
	if l.platforms[name] == nil {
		platform, err := rollout.Published(ctx, l.admin, versions)
		if err != nil {
			return nil, err
		}
		l.platforms = map[string]func(string) bool{name: func(version string) bool { return platform == nil || platform.Supports(version) == nil }}
	}
	return l.platforms[name], nil
}

// writeID annotates the Channel with the ID of its State, which links the two after a restore has changed the UID.
func (l *loop) writeID(ctx context.Context, id string) error {
	if l.channel.Annotations[v1.IDAnnotation] == id {
		return nil
	}
	_, err := l.admin.Merge(ctx, refOf(l.key()), map[string]any{"metadata": map[string]any{
		"uid": l.channel.UID, "annotations": map[string]string{v1.IDAnnotation: id},
	}})
	return err
}

func (l *loop) writeStatus(ctx context.Context, status v1.ChannelStatus) error {
	if equality.Semantic.DeepEqual(l.channel.Status, status) {
		return nil
	}
	patch, err := json.Marshal([]map[string]any{
		{"op": "test", "path": "/metadata/uid", "value": l.channel.UID}, {"op": "add", "path": "/status", "value": status},
	})
	if err != nil {
		return err
	}
	err = l.admin.Do(ctx, refOf(l.key()), func(ctx context.Context, channels dynamic.ResourceInterface) error {
		_, err := channels.Patch(ctx, l.channel.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
		return err
	})
	if err != nil {
		return err
	}
	if before := l.channel.Status; before.Phase != status.Phase || before.Rollout != status.Rollout {
		logging.From(ctx).Info("channel changed", "phase", status.Phase, "message", status.Message)
	}
	l.channel.Status = status
	return nil
}
