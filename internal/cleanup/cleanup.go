// Package cleanup deletes what stands for something in a cloud, whoever made it, from a cluster whose machines are about
// to go. Load balancers and volumes would outlive the controllers that delete them.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Run deletes load balancers and, if asked, volumes, and names the volumes that stay. It leaves the cluster unfit for
// further use. The caller sets the deadline.
func Run(ctx context.Context, client *object.Client, deleteVolumes bool) error {
	c := cleanup{client: client, deleteVolumes: deleteVolumes}
	const freeze = "cleanup:freeze"
	return graph.Run(ctx, []graph.Step{
		{Name: freeze, Run: c.freeze},
		{Name: "cleanup:loadbalancers", DependsOn: []string{freeze}, Run: c.loadBalancers},
		{Name: "cleanup:volumes", DependsOn: []string{freeze}, Run: c.volumes},
	})
}

type cleanup struct {
	client        *object.Client
	deleteVolumes bool
}

func text(o *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, fields...)
	return value
}

func (c cleanup) loadBalancers(ctx context.Context) error {
	return c.drain(ctx, gvr.Service, func(service *unstructured.Unstructured) bool {
		return text(service, "spec", "type") == string(corev1.ServiceTypeLoadBalancer)
	})
}

// drain deletes the picked objects of a kind, and any that appear meanwhile, until none is left.
func (c cleanup) drain(ctx context.Context, kind schema.GroupVersionKind, picked func(*unstructured.Unstructured) bool) error {
	return c.client.WaitAll(ctx, kind, "", "", func(all []*unstructured.Unstructured) (bool, string, error) {
		var left []string
		var failures []error
		for _, o := range all {
			if picked(o) {
				_, state, _ := object.Gone(o)
				left, failures = append(left, fmt.Sprintf("%s/%s (%s)", o.GetNamespace(), o.GetName(), state)), append(failures, c.delete(ctx, o))
			}
		}
		return len(left) == 0, graph.Some(left), errors.Join(failures...)
	})
}

func (c cleanup) delete(ctx context.Context, o *unstructured.Unstructured) error {
	if o.GetDeletionTimestamp() != nil {
		return nil
	}
	err := c.client.Do(ctx, object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, o.GetName(), metav1.DeleteOptions{})
	})
	if unlessAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.RefOf(o), err)
	}
	return nil
}

// volumes lists the volumes that stay, after deleting the others if asked to.
func (c cleanup) volumes(ctx context.Context) error {
	if c.deleteVolumes {
		if err := c.deleteClaims(ctx); err != nil {
			return err
		}
	}
	claims, err := c.client.List(ctx, gvr.PersistentVolumeClaim, "", "")
	if err != nil {
		return err
	}
	volumes, err := c.client.List(ctx, gvr.PersistentVolume, "", "")
	if err != nil {
		return err
	}
	if kept := keptVolumes(claims, volumes); len(kept) > 0 {
		// All are named, because this is the last chance to learn which disks were the cluster's.
		return graph.Skip("kept %s", strings.Join(kept, ", "))
	}
	return nil
}

func keptVolumes(claims, volumes []*unstructured.Unstructured) []string {
	var kept []string
	for _, volume := range volumes {
		name := "volume " + volume.GetName()
		if handle := text(volume, "spec", "csi", "volumeHandle"); handle != "" {
			name += " (" + handle + ")"
		}
		if claim := text(volume, "spec", "claimRef", "name"); claim != "" {
			name += " of claim " + text(volume, "spec", "claimRef", "namespace") + "/" + claim
		}
		kept = append(kept, name)
	}
	for _, claim := range claims {
		if !slices.ContainsFunc(volumes, func(v *unstructured.Unstructured) bool { return v.GetName() == text(claim, "spec", "volumeName") }) {
			kept = append(kept, "claim "+claim.GetNamespace()+"/"+claim.GetName())
		}
	}
	return kept
}

// deleteClaims deletes every claim and the pods that hold it, and waits for the volumes that go with their claims.
func (c cleanup) deleteClaims(ctx context.Context) error {
	// Claims go first: a pod that replaces a deleted one is not scheduled while its claim is being deleted.
	for _, kind := range []schema.GroupVersionKind{gvr.PersistentVolumeClaim, gvr.Pod} {
		all, err := c.client.List(ctx, kind, "", "")
		if err != nil {
			return err
		}
		for _, o := range all {
			if kind == gvr.Pod && !usesClaim(o) {
				continue
			}
			if err := c.delete(ctx, o); err != nil {
				return err
			}
		}
	}
	if err := c.drain(ctx, gvr.PersistentVolumeClaim, func(*unstructured.Unstructured) bool { return true }); err != nil {
		return err
	}
	return c.client.WaitAll(ctx, gvr.PersistentVolume, "", "", func(all []*unstructured.Unstructured) (bool, string, error) {
		var left []string
		for _, volume := range all {
			reclaimed := text(volume, "spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimDelete)
			if phase := corev1.PersistentVolumePhase(text(volume, "status", "phase")); reclaimed && (phase == corev1.VolumeBound || phase == corev1.VolumeReleased) {
				left = append(left, volume.GetName())
			}
		}
		return len(left) == 0, "not deleted yet: " + graph.Some(left), nil
	})
}

func usesClaim(o *unstructured.Unstructured) bool {
	var pod corev1.Pod
	return object.Into(o, &pod) == nil && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil
	})
}
