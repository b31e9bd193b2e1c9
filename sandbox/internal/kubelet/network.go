package kubelet

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// networkDaemonSets returns the DaemonSets that give the cluster a working network.
//
// Any DaemonSet with hostNetwork counts, except a cloud controller, so that a tiny test chart can be the network. If some
// mount a CNI folder of the host, as real plugins do, only those count. Otherwise a proxy or an exporter would keep the
// network up while the plugin is broken.
func networkDaemonSets(all []*appsv1.DaemonSet) []*appsv1.DaemonSet {
	var candidates, plugins []*appsv1.DaemonSet
	for _, set := range all {
		spec := &set.Spec.Template.Spec
		if !spec.HostNetwork || set.DeletionTimestamp != nil || namesCloudController(set.Name, spec) {
			continue
		}
		candidates = append(candidates, set)
		if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && slices.Contains(strings.Split(v.HostPath.Path, "/"), "cni")
		}) {
			plugins = append(plugins, set)
		}
	}
	if len(plugins) > 0 {
		candidates = plugins
	}
	return slices.DeleteFunc(candidates, func(set *appsv1.DaemonSet) bool {
		return anyImage(&set.Spec.Template.Spec, broken)
	})
}

// hasNetwork reports whether pods on the node can have addresses. As on a real node, a network that has been
// set up lasts while its pod is replaced.
func hasNetwork(node *corev1.Node, networks []*appsv1.DaemonSet, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(networks, func(set *appsv1.DaemonSet) bool {
		return nodeReady(node) || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == node.Name && metav1.IsControlledBy(pod, set) && podReady(pod)
		})
	})
}

func cloudControllerRuns(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		// A static pod is named after its node, and so after the cluster, which may be called anything.
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		return !static && podReady(pod) && namesCloudController(pod.Name, &pod.Spec)
	})
}

func namesCloudController(name string, spec *corev1.PodSpec) bool {
	matches := func(s string) bool {
		return strings.Contains(s, "cloud-controller") || strings.Contains(s, "cloud-provider")
	}
	return matches(name) || anyImage(spec, matches)
}

func podReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
