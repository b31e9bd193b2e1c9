package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
	"slipway.dev/slipway/internal/entry/cli/ui"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

func channelRef(c *v1.Channel) object.Ref { return object.NewRef(gvr.Channel, c.Namespace, c.Name) }

// channelWatcher shows the progress of one stored channel, and can run it in this process.
type channelWatcher struct {
	streams *ui.Streams
	admin   *admincluster.Connector
	conn    *admincluster.Connection
	channel *v1.Channel
}

// carryOut follows an edit of the channel to its end, and does the work if no operator runs. With noWait, it only warns of that.
func (w channelWatcher) carryOut(ctx context.Context, noWait bool) error {
	hasOperator, err := w.conn.HasOperator(ctx, w.channel)
	switch {
	case err != nil, noWait && hasOperator:
		return err
	case noWait:
		w.streams.Warn(fmt.Sprintf(`no operator is running; unless another command is at work on it, channel %s stands still until "slipway channel apply"`,
			keyOf(w.channel)))
		return nil
	case hasOperator:
		return w.watch(ctx, nil)
	}
	return w.watch(ctx, func(ctx context.Context) error { return w.conn.Driver.RunChannel(ctx, keyOf(w.channel)) })
}

// watch shows the channel's rollouts while work runs or, if that is nil, until none is under way. It then prints the result.
func (w channelWatcher) watch(ctx context.Context, work func(context.Context) error) error {
	if work == nil {
		work = w.untilSettled
	}
	view := w.streams.NewRolloutProgress()
	showing, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = w.conn.Client.WaitAll(showing, gvr.Rollout, w.channel.Namespace, v1.ChannelLabel+"="+w.channel.Name, showActive(view))
	})
	err := work(ctx)
	stop()
	watching.Wait()
	view.Clear()
	if ctx.Err() != nil {
		w.streams.Notef(`Interrupted. Nothing is lost: an operator or "slipway channel apply" continues from here.`)
		return exitFailed
	} else if err != nil {
		return err
	}
	last, err := w.conn.Driver.GetChannel(ctx, keyOf(w.channel))
	switch {
	case err != nil:
		return err
	case last.Status.Phase == v1.RolloutBlocked:
		return problem.New("channel %s is blocked: %s", keyOf(last), last.Status.Message)
	}
	w.streams.PrintChannel(last)
	if last.Status.Phase.Finished() && last.Status.Phase != v1.RolloutSucceeded {
		return exitFailed
	}
	return nil
}

// showActive returns a check for WaitAll that shows each rollout from when it is first seen unfinished until it has ended.
func showActive(view *ui.RolloutProgress) object.CheckAll {
	active := map[string]bool{}
	return func(all []*unstructured.Unstructured) (bool, string, error) {
		for _, o := range all {
			var r v1.Rollout
			if object.Into(o, &r) != nil || r.IsSettled() && !active[r.Name] {
				continue
			}
			view.Update(&r)
			active[r.Name] = !r.IsSettled()
		}
		return false, "", nil
	}
}

func (w channelWatcher) untilSettled(ctx context.Context) error {
	return w.conn.Client.Wait(ctx, channelRef(w.channel), func(live *unstructured.Unstructured) (bool, string, error) {
		if live == nil || live.GetUID() != w.channel.UID {
			return false, "", errors.New("it was deleted; its clusters keep the versions that they have")
		}
		var now v1.Channel
		err := object.Into(live, &now)
		settled := now.Status.Rollout == "" || now.Status.Phase == v1.RolloutBlocked
		return now.Status.ObservedGeneration >= w.channel.Generation && settled, "", err
	})
}
