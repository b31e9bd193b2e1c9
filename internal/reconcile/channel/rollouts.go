package channel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// keptRollouts is how many of a channel's rollouts stay, for people to read.
	keptRollouts = 10
	// appliedAnnotation holds a digest of what the channel last applied to a Rollout.
	appliedAnnotation = "slipway.dev/applied"
)

// writeRollouts applies the active attempt's Rollout, and deletes the oldest of the others.
func (l *loop) writeRollouts(ctx context.Context, active *Attempt, all []*unstructured.Unstructured) error {
	if active != nil {
		return l.applyRollout(ctx, active, all)
	}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b *unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	})
	for _, old := range all[min(len(all), keptRollouts):] {
		err := l.admin.Do(ctx, object.RefOf(old), func(ctx context.Context, rollouts dynamic.ResourceInterface) error {
			return rollouts.Delete(ctx, old.GetName(), metav1.DeleteOptions{})
		})
		if object.IgnoreAbsent(err) != nil {
			return err
		}
	}
	return nil
}

// applyRollout sets only the fields that the channel has, so approvals and a pause of the Rollout itself stay.
func (l *loop) applyRollout(ctx context.Context, a *Attempt, all []*unstructured.Unstructured) error {
	live, err := find[v1.Rollout](all, Key{Namespace: l.channel.Namespace, Name: a.Name})
	if err != nil || live != nil && live.Status.Phase.Finished() {
		return err
	}
	live = cmp.Or(live, &v1.Rollout{})
	wanted := &v1.Rollout{Spec: RolloutSpec(&l.channel.Spec, a), ObjectMeta: metav1.ObjectMeta{
		Namespace: l.channel.Namespace, Name: a.Name, Labels: map[string]string{v1.ChannelLabel: l.channel.Name},
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: v1.GroupVersion.String(), Kind: v1.ChannelKind, Name: l.channel.Name, UID: l.channel.UID, Controller: new(true),
		}},
	}}
	wanted.SetGroupVersionKind(gvr.Rollout)
	if shard := l.channel.Labels[v1.ShardLabel]; shard != "" {
		wanted.Labels[v1.ShardLabel] = shard
	}
	if a.Superseded {
		wanted.Spec.Abort = cmp.Or(live.Spec.Abort, v1.AbortSupersede)
	}
	content, err := json.Marshal(wanted)
	digest := fmt.Sprintf("%.8x", sha256.Sum256(content))
	if err != nil || live.Annotations[appliedAnnotation] == digest {
		return err
	}
	wanted.Annotations, wanted.UID, wanted.ResourceVersion = map[string]string{appliedAnnotation: digest}, live.UID, live.ResourceVersion
	manifest, err := object.From(wanted)
	if err != nil {
		return err
	}
	err = l.admin.Do(ctx, object.RefOf(manifest), func(ctx context.Context, rollouts dynamic.ResourceInterface) error {
		_, err := rollouts.Apply(ctx, a.Name, manifest, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
		return err
	})
	if err != nil && !apierrors.IsConflict(err) { // After a conflict, the watch is about to bring the newer Rollout.
		return fmt.Errorf("writing rollout %s: %w", a.Name, err)
	}
	return nil
}
