package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// channelName is the channel that each fleet's records follow.
const channelName = "bench"

func (b *bench) channelRef() object.Ref { return object.NewRef(gvr.Channel, b.namespace, channelName) }

func (b *bench) createChannel(ctx context.Context, shard string) error {
	return b.create(ctx, b.channelRef(), &v1.Channel{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{v1.ShardLabel: shard}},
		Spec: v1.ChannelSpec{
			Platform: &v1.ChannelPlatform{VersionedRef: v1.VersionedRef{Name: platformName, Version: firstVersion}},
			Strategy: v1.Strategy{Stages: []v1.Stage{
				{Name: "canary", UpTo: new(intstr.FromInt32(1))},
				{Name: "tenth", UpTo: new(intstr.FromString("10%"))},
				{Name: "rest"},
			}},
		},
	})
}

// timeRollout gives the channel a new version, and measures until the channel says that all its clusters are ready at it.
func (b *bench) timeRollout(ctx context.Context, prefix string, clusters int) error {
	version, err := b.publish(ctx)
	if err != nil {
		return err
	}
	name := fmt.Sprint(prefix, "_", clusters)
	b.saveProfile(ctx, name, fmt.Sprint("profile?seconds=", min(clusters/25+1, 120)))
	_, err = b.measure(ctx, name, func() error {
		if err := b.patch(ctx, b.channelRef(), fmt.Sprintf(`{"spec": {"platform": {"version": %q}}}`, version)); err != nil {
			return err
		}
		return b.awaitChannel(ctx, version, clusters)
	})
	if err != nil || b.simulator == nil {
		return err
	}
	return each(0, clusters, func(i int) error { return b.simulator.expect(ctx, i, "version", version) })
}

func (b *bench) awaitChannel(ctx context.Context, version string, clusters int) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	return b.admin.Wait(ctx, b.channelRef(), func(o *unstructured.Unstructured) (bool, string, error) {
		var channel v1.Channel
		if err := object.Into(o, &channel); err != nil {
			return false, "", err
		}
		status := channel.Status
		if status.Phase == v1.RolloutBlocked || status.Phase.Finished() && status.Phase != v1.RolloutSucceeded {
			return false, "", fmt.Errorf("the channel is %s: %s", status.Phase, status.Message)
		}
		return status.Current != nil && status.Current.Versions.Platform.Version == version && int(status.Clusters.Ready) == clusters, status.Message, nil
	})
}

// rollOutToLarge also works out what each cluster has cost.
func (b *bench) rollOutToLarge(ctx context.Context) error {
	if err := b.timeRollout(ctx, "rollout", b.large); err != nil {
		return err
	}
	name, clusters := fmt.Sprint("rollout_", b.large), float64(b.large)
	b.record("rollout_cpu_ms_per_cluster", 1000*b.results[name+"_operator_cpu_s"]/clusters)
	b.record("rollout_admin_requests_per_cluster", b.results[name+"_admin_requests"]/clusters)
	b.recordPeak()
	return nil
}
