package provider

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/kubelet"
)

// poolLabel is on each Node of a LocalMachinePool, and has its name.
const poolLabel = localv1.Group + "/pool"

func (p *simulated) reconcilePool(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	local, pool, owner := &localv1.LocalMachinePool{}, &clusterv1.MachinePool{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, local); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c := p.running(local.Namespace, clusterName(local))
	if !local.DeletionTimestamp.IsZero() {
		if c != nil {
			if err := c.Client.CoreV1().Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, nodesOf(local)); err != nil {
				return ctrl.Result{}, err
			}
		}
		return ctrl.Result{}, p.removeFinalizer(ctx, local)
	}
	if owned, err := p.getOwner(ctx, local, "MachinePool", pool); !owned {
		return ctrl.Result{}, err
	}
	if err := p.Get(ctx, client.ObjectKey{Namespace: pool.Namespace, Name: pool.Spec.ClusterName}, owner); err != nil || paused(owner, local) {
		return ctrl.Result{}, err
	}
	if patch := patchFrom(local); controllerutil.AddFinalizer(local, finalizer) {
		return ctrl.Result{}, p.Patch(ctx, local, patch)
	}
	size := *pool.Spec.Replicas
	if bounds := local.Spec.Scaling; bounds != nil && (size < bounds.MinSize || size > bounds.MaxSize) {
		return ctrl.Result{}, p.setReady(ctx, local, &local.Status.InfrastructureStatus, "InvalidSize",
			fmt.Sprintf("the size %d is not between %d and %d", size, bounds.MinSize, bounds.MaxSize))
	}
	if c == nil {
		return ctrl.Result{RequeueAfter: pollInterval}, nil
	}
	status := local.Status.DeepCopy()
	status.Version = cmp.Or(pool.Spec.Template.Spec.Version, status.Version, p.hostedVersion(ctx, owner))
	ids, err := syncNodes(ctx, c.Client.CoreV1().Nodes(), local, status, int(size))
	if err != nil {
		return ctrl.Result{}, err
	}
	if patch := patchFrom(local); !slices.Equal(ids, local.Spec.ProviderIDList) {
		local.Spec.ProviderIDList = ids
		if err := p.Patch(ctx, local, patch); err != nil {
			return ctrl.Result{}, err
		}
	}
	if status.Ready, status.Replicas = true, size; !equality.Semantic.DeepEqual(*status, local.Status) {
		local.Status = *status
		return ctrl.Result{}, p.Status().Update(ctx, local)
	}
	var result ctrl.Result
	if status.ReplacingSince != nil {
		result.RequeueAfter = max(time.Millisecond, time.Until(status.ReplacingSince.Add(local.Spec.ReplaceTime.Value())))
	}
	return result, p.setReady(ctx, local, &local.Status.InfrastructureStatus, clusterv1.ReadyReason, "")
}

// hostedVersion returns the version of a cluster's LocalControlPlane, or "" if it has none.
func (p *simulated) hostedVersion(ctx context.Context, owner *clusterv1.Cluster) string {
	var hosted localv1.LocalControlPlane
	_ = p.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Spec.ControlPlaneRef.Name}, &hosted)
	return hosted.Spec.Version
}

func nodesOf(local *localv1.LocalMachinePool) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: labels.FormatLabels(map[string]string{poolLabel: local.Name})}
}

// syncNodes gives a pool its number of Nodes, and returns their provider IDs. It replaces one that is out of date when the time
// for that has passed, which it tracks in status.
func syncNodes(
	ctx context.Context, api corev1client.NodeInterface, local *localv1.LocalMachinePool, status *localv1.LocalMachinePoolStatus, size int,
) (ids []string, _ error) {
	list, err := api.List(ctx, nodesOf(local))
	if err != nil {
		return nil, err
	}
	outdated := slices.IndexFunc(list.Items, func(node corev1.Node) bool {
		return node.Status.NodeInfo.KubeletVersion != status.Version || node.Labels[corev1.LabelInstanceTypeStable] != local.Spec.InstanceType
	})
	due := status.ReplacingSince != nil && time.Since(status.ReplacingSince.Time) >= local.Spec.ReplaceTime.Value()
	if outdated < 0 || due {
		status.ReplacingSince = nil
	} else if status.ReplacingSince == nil {
		status.ReplacingSince = new(metav1.NowMicro())
	}
	for i, node := range list.Items {
		switch {
		case i == outdated && due || len(ids) == size:
			err = api.Delete(ctx, node.Name, metav1.DeleteOptions{})
		case !labels.SelectorFromValidatedSet(local.Spec.Labels).Matches(labels.Set(node.Labels)):
			maps.Copy(node.Labels, local.Spec.Labels)
			_, err = api.Update(ctx, &node, metav1.UpdateOptions{})
			fallthrough
		default:
			ids = append(ids, node.Spec.ProviderID)
		}
		if err != nil {
			return nil, err
		}
	}
	for len(ids) < size {
		node := kubelet.NewNode(local.Name+"-"+rand.String(5), status.Version)
		node.Labels = labels.Merge(labels.Merge(node.Labels, local.Spec.Labels),
			labels.Set{poolLabel: local.Name, corev1.LabelInstanceTypeStable: local.Spec.InstanceType})
		node.Spec.ProviderID, node.Spec.Taints = "sandbox://"+local.Namespace+"/"+node.Name, local.Spec.Taints
		if _, err := api.Create(ctx, node, metav1.CreateOptions{}); err != nil {
			return nil, err
		}
		ids = append(ids, node.Spec.ProviderID)
	}
	slices.Sort(ids)
	return ids, nil
}
