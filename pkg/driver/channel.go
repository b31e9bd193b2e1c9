package driver

import (
	"context"
	"errors"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/channel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// ValidateChannel returns the problems in a channel's spec that its CRD cannot find. It contacts no cluster.
func ValidateChannel(c *v1.Channel) error { return channel.Validate(c) }

// ApplyChannel creates or updates a channel, and returns it. An operator or RunChannel must then act on it.
func (d *Driver) ApplyChannel(ctx context.Context, c *v1.Channel) (*v1.Channel, error) {
	manifest, err := channelManifest(c)
	if err != nil {
		return nil, err
	}
	stored := &v1.Channel{}
	return stored, d.applyInto(ctx, manifest, stored)
}

func channelManifest(c *v1.Channel) (*unstructured.Unstructured, error) {
	if err := ValidateChannel(c); err != nil {
		return nil, err
	}
	wanted := &v1.Channel{Spec: *c.Spec.DeepCopy(), ObjectMeta: writtenMetadata(c.ObjectMeta)}
	wanted.SetGroupVersionKind(gvr.Channel)
	if platform := wanted.Spec.Platform; platform != nil {
		platform.Values = v1.MergeValues(platform.Values)
	}
	return object.From(wanted)
}

// GetChannel returns a channel. If there is none, the error satisfies apierrors.IsNotFound.
func (d *Driver) GetChannel(ctx context.Context, key Key) (*v1.Channel, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	c := &v1.Channel{}
	if err := d.admin.GetInto(ctx, object.NewRef(gvr.Channel, key.Namespace, key.Name), c); err != nil {
		return nil, err
	}
	return c, nil
}

// ReconcileChannel makes a channel's rollouts and keeps its status, for as long as the channel exists. It is for a controller
// that also runs those rollouts, and that retries after an error.
func (d *Driver) ReconcileChannel(ctx context.Context, key Key) error {
	return channel.Reconcile(d.withLog(ctx, "channel", key), d.admin, d.informer(), key, func(*v1.ChannelStatus) bool { return false })
}

// ForgetChannel deletes the stored state of a channel that was deleted. It does nothing while the channel exists.
func (d *Driver) ForgetChannel(ctx context.Context, key Key) error {
	return channel.Forget(d.withLog(ctx, "channel", key), d.admin, key)
}

// RunChannel does an operator's work on a channel, and runs its rollouts, until it has none under way. A rollout that
// fails is not an error: GetChannel returns the outcome. If one is Blocked, the error satisfies IsInvalid.
func (d *Driver) RunChannel(ctx context.Context, key Key) error {
	defer d.notifyMeanwhile(ctx, object.NewRef(gvr.Channel, key.Namespace, key.Name))()
	var rollouts sync.WaitGroup
	running, cancel := context.WithCancelCause(ctx)
	defer rollouts.Wait()
	defer cancel(nil)
	var last string
	err := channel.Reconcile(d.withLog(running, "channel", key), d.admin, d.informer(), key, func(status *v1.ChannelStatus) bool {
		if name := status.Rollout; name != "" && name != last {
			last = name
			rollouts.Go(func() {
				if err := d.RunRollout(running, Key{Namespace: key.Namespace, Name: name}, RolloutOptions{}); err != nil {
					cancel(err)
				}
			})
		}
		return status.Rollout == ""
	})
	if err == nil {
		rollouts.Wait() // The last one may still be sending its notifications.
	}
	if cause := context.Cause(running); cause != nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}
