package main

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// numberLabel holds a cluster's number, so that selectors can pick any part of the fleet.
const numberLabel = "number"

func (b *bench) recordRef(i int) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, b.namespace, fmt.Sprintf("c%05d", i))
}

// each calls do for each number in [from, to), four at a time.
func each(from, to int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for i := from; i < to; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (b *bench) create(ctx context.Context, ref object.Ref, typed runtime.Object) error {
	typed.GetObjectKind().SetGroupVersionKind(ref.GroupVersionKind())
	o, err := object.From(typed)
	if err != nil {
		return err
	}
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return b.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Create(ctx, o, metav1.CreateOptions{})
		return err
	})
}

func (b *bench) patch(ctx context.Context, ref object.Ref, patch string) error {
	return b.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		_, err := r.Patch(ctx, ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}

// newFleet creates the namespace that later records go in, and publishes the platform if that has not been done.
func (b *bench) newFleet(ctx context.Context, namespace string) error {
	if b.published == 0 {
		if _, err := b.publish(ctx); err != nil {
			return err
		}
	}
	b.namespace = namespace
	return b.create(ctx, object.NewRef(gvr.Namespace, "", namespace), &corev1.Namespace{})
}

// adopt stores the record of a cluster that exists, with its kubeconfig. It follows the fleet's channel.
func (b *bench) adopt(ctx context.Context, i int, shard string, kubeconfig []byte) error {
	ref := b.recordRef(i)
	secret := &corev1.Secret{Data: map[string][]byte{"value": kubeconfig}}
	if err := b.create(ctx, object.NewRef(gvr.Secret, ref.Namespace, ref.Name), secret); err != nil {
		return err
	}
	return b.create(ctx, ref, &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{numberLabel: strconv.Itoa(i), v1.ShardLabel: shard}},
		Spec: v1.WorkloadClusterSpec{
			Existing: &v1.Existing{KubeconfigSecret: &v1.SecretKeyRef{Name: ref.Name}},
			Channel:  &v1.ChannelRef{Name: channelName},
			Platform: &v1.PlatformSelection{Bundle: "full", Delivery: v1.DeliveryDirect},
		},
	})
}

// awaitReady waits for the clusters numbered [from, to) to be ready at their records' generations.
func (b *bench) awaitReady(ctx context.Context, from, to int) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if to == from+1 { // A selector would make the server look at every record.
		return b.admin.Wait(ctx, b.recordRef(from), func(o *unstructured.Unstructured) (bool, string, error) {
			record := &v1.WorkloadCluster{}
			err := object.Into(o, record)
			return record.IsReady(), "it is not ready", err
		})
	}
	selector := fmt.Sprintf("%s<%d", numberLabel, to)
	if from > 0 {
		selector += fmt.Sprintf(",%s>%d", numberLabel, from-1)
	}
	return b.admin.WaitAll(ctx, gvr.WorkloadCluster, b.namespace, selector, func(all []*unstructured.Unstructured) (bool, string, error) {
		for _, o := range all {
			record := &v1.WorkloadCluster{}
			if err := object.Into(o, record); err != nil || !record.IsReady() {
				return false, o.GetName() + " is not ready", err
			}
		}
		return len(all) == to-from, "records are missing", nil
	})
}
