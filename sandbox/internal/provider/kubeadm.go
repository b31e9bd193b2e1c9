package provider

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/kubelet"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// nodeFor returns the Node that kubeadm and the kubelet would register for a machine.
func nodeFor(machine *clusterv1.Machine, local *localv1.LocalMachine, config bootstrapv1.KubeadmConfigSpec, externalCloud bool) *corev1.Node {
	node := kubelet.NewNode(machine.Name, machine.Spec.Version)
	node.Spec.ProviderID = providerID(local)
	node.Status.NodeInfo.OSImage = cmp.Or(local.Spec.Image, node.Status.NodeInfo.OSImage)

	// KubeadmControlPlane gives only a cluster's first machine an init configuration.
	registration := config.JoinConfiguration.NodeRegistration
	if isControlPlane(machine) && config.InitConfiguration.IsDefined() {
		registration = config.InitConfiguration.NodeRegistration
	}
	for _, arg := range registration.KubeletExtraArgs {
		if arg.Name != "node-labels" || arg.Value == nil {
			continue
		}
		for label := range strings.SplitSeq(*arg.Value, ",") {
			if key, value, _ := strings.Cut(strings.TrimSpace(label), "="); key != "" {
				node.Labels[key] = value
			}
		}
	}
	if registration.Taints != nil {
		node.Spec.Taints = slices.Clone(*registration.Taints)
	} else if isControlPlane(machine) {
		node.Spec.Taints = []corev1.Taint{{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}}
	}
	if isControlPlane(machine) {
		node.Labels[controlPlaneRole] = ""
	}
	if externalCloud {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: kubelet.UninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	return node
}

// Join registers a node. For a control plane node it also creates the kubeadm-config ConfigMap and the
// mirror pods, which KubeadmControlPlane checks.
func Join(ctx context.Context, workload kubernetes.Interface, node *corev1.Node) error {
	core := workload.CoreV1()
	live, err := core.Nodes().Create(ctx, node, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		live, err = core.Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	}
	if _, controlPlane := node.Labels[controlPlaneRole]; err != nil || !controlPlane {
		return err
	}
	version := node.Status.NodeInfo.KubeletVersion
	_, err = core.ConfigMaps(metav1.NamespaceSystem).Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"},
		Data: map[string]string{
			"ClusterConfiguration": "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: " + version + "\n",
		},
	}, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		_, err := core.Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Name:            component + "-" + node.Name,
				Labels:          map[string]string{"component": component, "tier": "control-plane"},
				Annotations:     map[string]string{corev1.MirrorPodAnnotationKey: "sandbox"},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: live.Name, UID: live.UID, Controller: new(true)}},
			},
			Spec: corev1.PodSpec{
				NodeName: node.Name, HostNetwork: true,
				Containers: []corev1.Container{{Name: component, Image: component + ":" + version}},
			},
		}, metav1.CreateOptions{})
		if client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}
