package dashboard

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// subject is a channel with the rollout that it has under way, or a rollout with its channel. The second may be nil.
type subject struct {
	channel   *v1.Channel
	rollout   *v1.Rollout
	isChannel bool
}

func findChannel(now *snapshot, key types.NamespacedName) (_ subject, found bool) {
	channel := find(now.channels, key)
	if channel == nil {
		return subject{}, false
	}
	return subject{channel, find(now.rollouts, types.NamespacedName{Namespace: key.Namespace, Name: channel.Status.Rollout}), true}, true
}

func findRollout(now *snapshot, key types.NamespacedName) (_ subject, found bool) {
	rollout := find(now.rollouts, key)
	if rollout == nil {
		return subject{}, false
	}
	return subject{find(now.channels, channelOf(rollout)), rollout, false}, true
}

func channelOf(r *v1.Rollout) types.NamespacedName {
	if r.Spec.Channel == nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Spec.Channel.Name}
}

// action is an edit that is possible now.
type action struct {
	// ID names the object by its UID, and the stage or the revision, so that a confirmation is never taken for another.
	ID string
	// Label is on its button. Question and Effects are in its confirmation.
	Label, Question string
	Effects         []string
	// Style is "primary", "danger" or empty.
	Style string

	resource string
	apply    func(context.Context, *admincluster.Connection) error
}

func (s subject) actions() (all []action) {
	if s.isChannel {
		all = channelActions(s.channel, s.rollout)
	}
	r := s.rollout
	if r == nil {
		return all
	}
	phase := r.Status.Phase
	if r.Spec.Abort == "" {
		all = append(approveStage(r), all...)
		switch {
		case s.pausedByChannel():
		case r.Spec.Paused && (!phase.Finished() || phase == v1.RolloutSucceeded):
			all = append(all, resumeRollout(r))
		case !phase.Finished() && !s.isChannel:
			all = append(all, pauseRollout(r))
		}
	}
	// A channel's rollout that has ended is left alone, since the channel may have gone on. Setting that back takes its clusters back.
	switch stopped := phase == v1.RolloutHalted || phase == v1.RolloutAborted; {
	case r.Spec.Abort == "" && !phase.Finished():
		all = append(all, abortRollout(r), rollBack(r))
	case stopped && r.Spec.Channel == nil && r.Spec.Abort != v1.AbortRollback && changed(r) > 0:
		all = append(all, rollBack(r))
	}
	return all
}

func (s subject) pausedByChannel() bool { return s.channel != nil && s.channel.Spec.Paused }

// hasFailed reports whether the rollout's latest attempt has had too many failures, so that it goes no further.
func hasFailed(r *v1.Rollout) bool {
	for _, event := range slices.Backward(r.Status.Events) {
		if event.Type == v1.EventFailed || event.Type == v1.EventStarted {
			return event.Type == v1.EventFailed
		}
	}
	return false
}

// changed counts the clusters that the rollout has moved and not taken back.
func changed(r *v1.Rollout) (n int32) {
	for _, stage := range r.Status.Stages {
		n += stage.Counts.Moving + stage.Counts.Updated + stage.Counts.Done + stage.Counts.Failed
	}
	return n
}

func editRollout(r *v1.Rollout, a action, edit func(*v1.RolloutSpec)) action {
	a.ID, a.resource = a.ID+"."+string(r.UID), rollouts
	a.apply = func(ctx context.Context, conn *admincluster.Connection) error {
		edited := r.DeepCopy()
		edit(&edited.Spec)
		return conn.PatchRollout(ctx, edited, &r.Spec)
	}
	return a
}

func editChannel(c *v1.Channel, a action, spec map[string]any) action {
	a.ID, a.resource = a.ID+"."+string(c.UID), channels
	a.apply = func(ctx context.Context, conn *admincluster.Connection) error {
		_, err := conn.Client.Merge(ctx, object.NewRef(gvr.Channel, c.Namespace, c.Name), map[string]any{"metadata": map[string]any{"uid": c.UID}, "spec": spec})
		return err
	}
	return a
}
