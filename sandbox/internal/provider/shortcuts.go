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

// Cluster API has fixed requeue delays that are negligible for real machines, but would be most of a test's time. The two
// controllers in this file avoid those delays, and leave every decision to Cluster API.
const (
	requeueAnnotation = localv1.Group + "/wake"
	drainHook         = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/sandbox"
	// drainHookTimeout is how long drainHook may delay a Machine's deletion.
	drainHookTimeout = 10 * time.Second
)

// requeueWorkers annotates the MachineSets and KubeadmConfigs that wait for the control plane whenever that changes.
// Their controllers do not watch it, and would requeue them only after 15 s and 30 s.
func (p *simulated) requeueWorkers(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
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
	ofCluster := client.MatchingLabels{clusterv1.ClusterNameLabel: owner.Name}
	for _, list := range []client.ObjectList{&controlPlanes, &sets, &configs} {
		if err := p.List(ctx, list, client.InNamespace(owner.Namespace), ofCluster); err != nil {
			return ctrl.Result{}, err
		}
	}
	versions := owner.ResourceVersion
	for _, controlPlane := range controlPlanes.Items {
		versions += "-" + controlPlane.ResourceVersion
	}
	for _, set := range sets.Items {
		c := meta.FindStatusCondition(set.Status.Conditions, clusterv1.ScalingUpCondition)
		if c != nil && strings.Contains(c.Message, "preflight check") {
			waiting = append(waiting, &set)
		}
	}
	for _, config := range configs.Items {
		if meta.IsStatusConditionFalse(config.Status.Conditions, bootstrapv1.KubeadmConfigDataSecretAvailableCondition) {
			waiting = append(waiting, &config)
		}
	}
	for _, object := range waiting {
		if err := p.annotate(ctx, object, requeueAnnotation, versions); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{}, nil
}

// drainEarly evicts a machine's pods just before Cluster API does, which would then wait 20 s to see that they
// are gone. A pod that a disruption budget protects stays, and still blocks Cluster API's drain.
func (p *simulated) drainEarly(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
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
	if err == nil && c != nil && owner.DeletionTimestamp.IsZero() && shouldDrain(machine) {
		ctx, cancel := context.WithTimeout(ctx, drainHookTimeout)
		defer cancel()
		if terminating, err := evict(ctx, c.Client, machine.Status.NodeRef.Name); terminating && err == nil {
			return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
		}
	}
	before := machine.DeepCopy()
	delete(machine.Annotations, drainHook)
	return ctrl.Result{}, client.IgnoreNotFound(p.Patch(ctx, machine, client.MergeFrom(before)))
}

func shouldDrain(machine *clusterv1.Machine) bool {
	for key := range machine.Annotations {
		if key == clusterv1.ExcludeNodeDrainingAnnotation || key != drainHook && strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) {
			return false
		}
	}
	return machine.Status.NodeRef.IsDefined() && time.Since(machine.DeletionTimestamp.Time) < drainHookTimeout
}

// evict cordons a node and evicts its pods, and reports whether any remains.
func evict(ctx context.Context, workload kubernetes.Interface, node string) (terminating bool, err error) {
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
		// Without MaxRetries(0), the client would wait for the Retry-After that a disruption budget's refusal has.
		err := core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}).Do(ctx).Error()
		if client.IgnoreNotFound(err) != nil && !apierrors.IsTooManyRequests(err) {
			return false, err
		}
		terminating = true
	}
	return terminating, nil
}
