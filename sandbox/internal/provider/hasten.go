package provider

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
)

// Cluster API has fixed pauses that vanish beside a real machine's boot, and would be most of the sandbox's
// time. The controllers here cut them short, and leave every decision to Cluster API.
const (
	wakeAnnotation = localv1.Group + "/wake"
	drainHook      = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/sandbox"
	// drainHead is how long the hook may hold a machine.
	drainHead = 10 * time.Second
)

// hastenWorkers wakes the MachineSets and KubeadmConfigs that wait for the control plane whenever it changes.
// They do not watch it, and would look again after 15 s and 30 s.
func (p *provider) hastenWorkers(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	owner := &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, owner); err != nil || owner.Spec.InfrastructureRef.APIGroup != localv1.Group ||
		!meta.IsStatusConditionTrue(owner.Status.Conditions, clusterv1.ClusterControlPlaneInitializedCondition) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var (
		controlPlanes controlplanev1.KubeadmControlPlaneList
		sets          clusterv1.MachineSetList
		configs       bootstrapv1.KubeadmConfigList
		waiting       []client.Object
	)
	for _, list := range []client.ObjectList{&controlPlanes, &sets, &configs} {
		if err := p.List(ctx, list, client.InNamespace(owner.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: owner.Name}); err != nil {
			return ctrl.Result{}, err
		}
	}
	seen := owner.ResourceVersion
	for _, controlPlane := range controlPlanes.Items {
		seen += "-" + controlPlane.ResourceVersion
	}
	for _, set := range sets.Items {
		if c := meta.FindStatusCondition(set.Status.Conditions, clusterv1.ScalingUpCondition); c != nil && strings.Contains(c.Message, "preflight check") {
			waiting = append(waiting, &set)
		}
	}
	for _, config := range configs.Items {
		if c := meta.FindStatusCondition(config.Status.Conditions, bootstrapv1.KubeadmConfigDataSecretAvailableCondition); c != nil && c.Status == metav1.ConditionFalse {
			waiting = append(waiting, &config)
		}
	}
	for _, object := range waiting {
		if err := p.annotate(ctx, object, wakeAnnotation, seen); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

// hastenDrain evicts a machine's pods just before Cluster API does, which would then wait 20 s to see that they
// are gone. A pod that a disruption budget protects stays, and holds up Cluster API's drain as it should.
func (p *provider) hastenDrain(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	machine, owner := &clusterv1.Machine{}, &clusterv1.Cluster{}
	if err := p.Get(ctx, req.NamespacedName, machine); err != nil || machine.Spec.InfrastructureRef.APIGroup != localv1.Group {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if machine.DeletionTimestamp.IsZero() {
		if !machine.Status.NodeRef.IsDefined() {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, client.IgnoreNotFound(p.annotate(ctx, machine, drainHook, ""))
	}
	if _, hooked := machine.Annotations[drainHook]; !hooked {
		return ctrl.Result{}, nil
	}
	err := p.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName}, owner)
	c := p.running(machine.Namespace, machine.Spec.ClusterName)
	if err == nil && c != nil && owner.DeletionTimestamp.IsZero() && drainsNow(machine) {
		ctx, cancel := context.WithTimeout(ctx, drainHead)
		defer cancel()
		if leaving, err := evict(ctx, c.Client, machine.Status.NodeRef.Name); leaving && err == nil {
			return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
		}
	}
	before := machine.DeepCopy()
	delete(machine.Annotations, drainHook)
	return ctrl.Result{}, client.IgnoreNotFound(p.Patch(ctx, machine, client.MergeFrom(before)))
}

func drainsNow(machine *clusterv1.Machine) bool {
	for key := range machine.Annotations {
		if key == clusterv1.ExcludeNodeDrainingAnnotation || key != drainHook && strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) {
			return false
		}
	}
	return machine.Status.NodeRef.IsDefined() && time.Since(machine.DeletionTimestamp.Time) < drainHead
}

// evict cordons a node and evicts its pods, and reports whether any is still on its way out.
func evict(ctx context.Context, workload kubernetes.Interface, node string) (leaving bool, err error) {
	core := workload.CoreV1()
	if _, err := core.Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{}); err != nil {
		return false, err
	}
	pods, err := core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node, LabelSelector: "!" + clusterv1.PodDrainLabel,
	})
	if err != nil {
		return false, err
	}
	for _, pod := range pods.Items {
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if controller := metav1.GetControllerOf(&pod); static || controller != nil && controller.Kind == "DaemonSet" {
			continue
		}
		// The client would otherwise sit out the pause that a refusal by a disruption budget asks for.
		err := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}).Do(ctx).Error()
		if client.IgnoreNotFound(err) != nil && !apierrors.IsTooManyRequests(err) {
			return false, err
		}
		leaving = true
	}
	return leaving, nil
}
