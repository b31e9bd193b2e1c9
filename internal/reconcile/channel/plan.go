package channel

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/reconcile/records"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Plan is what a channel would do next.
type Plan struct {
	Status v1.ChannelStatus
	// Rollout is the one that the channel would start, or nil. Final says that it reaches the revision, and not a version of
	// Kubernetes on the way there.
	Rollout *v1.Rollout
	Final   bool
	// Supersedes names the rollout under way that would end first. Rollout then has that name, so that the two do not conflict.
	Supersedes string
	// Next is the revision that would become the channel's current one, or nil if that stays.
	Next *v1.Revision
}

// NewPlan decides as the channel's loop would, as if it were not paused, and writes nothing. If offered is set, it assumes that
// the followed channel has run that revision well for long enough, and that it is approved.
func NewPlan(ctx context.Context, admin *object.Client, channel *v1.Channel, offered *v1.Revision) (*Plan, error) {
	l := &loop{admin: admin, channel: channel.DeepCopy()}
	l.channel.Spec.Paused = false
	store, err := statestore.Open[State](ctx, admin, storedName(l.key()))
	if err != nil {
		return nil, err
	}
	state := store.Get()
	if !state.belongsTo(channel) {
		state = State{ID: "plan"}
	}
	in, err := l.readInput(ctx, &state)
	if err != nil {
		return nil, err
	}
	if offered != nil {
		in.Followed = &v1.Channel{Status: v1.ChannelStatus{Current: offered, HealthySince: &metav1.Time{}}}
		l.channel.Spec.Approved = offered.Name
	}
	var unread error
	in.Published = func(versions v1.Versions) (func(string) bool, error) {
		supports, err := l.published(ctx, versions)
		if err != nil && !problem.Is(err) {
			unread = err
		}
		return supports, err
	}

	plan, started, current := &Plan{}, state.Rollouts, cmp.Or(state.Current, &v1.Revision{}).Name
	plan.Status, _ = Decide(&state, in)
	if a := state.Active; a != nil && a.Superseded {
		plan.Supersedes, state.Active, in.Rollout = a.Name, nil, nil
		state.addTried(a.To)
		plan.Status, _ = Decide(&state, in)
	}
	plan.Next = state.Current
	if a := state.Active; state.Rollouts > started {
		plan.Next, plan.Final = a.Revision, a.Final
		plan.Rollout = &v1.Rollout{
			ObjectMeta: metav1.ObjectMeta{Namespace: channel.Namespace, Name: cmp.Or(plan.Supersedes, a.Name)}, Spec: RolloutSpec(&l.channel.Spec, a),
		}
	}
	if plan.Next != nil && plan.Next.Name == current {
		plan.Next = nil
	}
	return plan, unread
}

// readInput reads once what the loop watches.
func (l *loop) readInput(ctx context.Context, s *State) (in Input, _ error) {
	in = Input{Now: time.Now().UTC(), Channel: l.channel, Invalid: Validate(l.channel), Unannounced: &l.unannounced}
	all, err := records.ListLean(ctx, l.admin, rollout.Scope(l.key()), "")
	in.Members = slices.DeleteFunc(all, func(record *v1.WorkloadCluster) bool { return !isMember(l.key(), record) })
	if err == nil && l.channel.Spec.Follows != nil {
		in.Followed, err = get[v1.Channel](ctx, l.admin, refOf(Followed(l.channel)))
	}
	if err == nil && s.Active != nil {
		in.Rollout, err = get[v1.Rollout](ctx, l.admin, object.NewRef(gvr.Rollout, l.channel.Namespace, s.Active.Name))
	}
	return in, err
}

// get returns nil for an object that is absent.
func get[T any](ctx context.Context, admin *object.Client, ref object.Ref) (*T, error) {
	found := new(T)
	if err := admin.GetInto(ctx, ref, found); err != nil {
		return nil, object.IgnoreAbsent(err)
	}
	return found, nil
}

// FollowedFirst returns the channels with each after the one that it follows.
func FollowedFirst(channels []*v1.Channel) []*v1.Channel {
	byKey := map[Key]*v1.Channel{}
	for _, c := range channels {
		byKey[Key{Namespace: c.Namespace, Name: c.Name}] = c
	}
	depth := func(c *v1.Channel) (n int) {
		for ; c != nil && n <= len(channels); c = byKey[Followed(c)] { // Channels may follow each other in a circle.
			n++
		}
		return n
	}
	return slices.SortedStableFunc(slices.Values(channels), func(a, b *v1.Channel) int { return depth(a) - depth(b) })
}
