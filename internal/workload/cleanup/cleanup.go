// Package cleanup deletes a cluster's load balancers and volumes, whoever created them, before its machines are deleted.
// The controllers that release them at the provider run on those machines, so afterwards they would leak.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Run deletes load balancers and, if asked, volumes, and returns nil only once they are gone. It leaves the cluster
// unfit for further use. The caller sets the deadline.
func Run(ctx context.Context, client *object.Client, deleteVolumes bool) error {
	c := cleanup{client: client, deleteVolumes: deleteVolumes}
	const freeze = "cleanup:freeze"
	steps := []graph.Step{{Name: freeze, Run: c.freeze}}
	for _, kind := range loadBalancerKinds {
		steps = append(steps, graph.Step{Name: kind.step, DependsOn: []string{freeze}, Run: func(ctx context.Context) error {
			return c.deleteAll(ctx, kind.GroupVersionKind, isLoadBalancer)
		}})
	}
	if deleteVolumes {
		steps = append(steps, graph.Step{Name: "cleanup:volumes", DependsOn: []string{freeze}, Run: c.deleteClaims})
	}
	return graph.Run(ctx, steps)
}

// loadBalancerKinds are the kinds for which a controller may make a load balancer at the provider. A kind with no
// version is used at the version that the cluster prefers.
var loadBalancerKinds = []struct {
	schema.GroupVersionKind
	resource, step string
}{
	{gvr.Service, "services", "cleanup:loadbalancers"},
	{schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, "ingresses", "cleanup:ingresses"},
	{schema.GroupVersionKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}, "gateways", "cleanup:gateways"},
}

// isLoadBalancer reports whether an object of one of the loadBalancerKinds may have a load balancer.
func isLoadBalancer(o *unstructured.Unstructured) bool {
	return o.GetKind() != gvr.Service.Kind || stringAt(o, "spec", "type") == string(corev1.ServiceTypeLoadBalancer)
}

type cleanup struct {
	client        *object.Client
	deleteVolumes bool
}

func stringAt(o *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, fields...)
	return value
}

// deleteAll deletes the selected objects of a kind, and any that appear meanwhile, until none is left.
func (c cleanup) deleteAll(ctx context.Context, kind schema.GroupVersionKind, selected func(*unstructured.Unstructured) bool) error {
	mapping, err := c.client.Mapper().Find(kind)
	if err != nil {
		return object.IgnoreAbsent(err)
	}
	return c.client.WaitAll(ctx, mapping.GroupVersionKind, "", "", func(all []*unstructured.Unstructured) (bool, string, error) {
		var left []string
		var failures []error
		for _, o := range all {
			if selected(o) {
				_, state, _ := object.Gone(o)
				left = append(left, fmt.Sprintf("%s/%s (%s)", o.GetNamespace(), o.GetName(), state))
				failures = append(failures, c.delete(ctx, o))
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
	if object.IgnoreAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.RefOf(o), err)
	}
	return nil
}

// deleteClaims deletes every claim and the pods that mount one, and waits for the volumes whose reclaim policy is Delete.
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
			if kind == gvr.PersistentVolumeClaim {
				consent.Used(ctx, v1.AllowDeleteVolumes, "delete %s", object.RefOf(o))
			}
			if err := c.delete(ctx, o); err != nil {
				return err
			}
		}
	}
	if err := c.deleteAll(ctx, gvr.PersistentVolumeClaim, func(*unstructured.Unstructured) bool { return true }); err != nil {
		return err
	}
	return c.client.WaitAll(ctx, gvr.PersistentVolume, "", "", func(all []*unstructured.Unstructured) (bool, string, error) {
		var left []string
		for _, volume := range all {
			reclaimed := stringAt(volume, "spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimDelete)
			phase := corev1.PersistentVolumePhase(stringAt(volume, "status", "phase"))
			if reclaimed && (phase == corev1.VolumeBound || phase == corev1.VolumeReleased) {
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
