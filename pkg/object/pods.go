package object

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/pkg/gvr"
)

// PodTrouble returns the reason why a pod of a Deployment, StatefulSet, DaemonSet or Job does not run, which the workload's
// own status omits. It returns "" for any other kind, and if it finds no reason.
func (c *Client) PodTrouble(ctx context.Context, o *unstructured.Unstructured) string {
	key, runsPods := podWatchKey(o)
	if !runsPods {
		return ""
	}
	pods, _ := c.List(ctx, key.gvk, key.namespace, key.selector) // The caller has a failure to report already.
	return newestPodTrouble(pods)
}

// podWatchKey returns the key that selects a workload's pods.
func podWatchKey(o *unstructured.Unstructured) (key watchKey, runsPods bool) {
	kind := o.GroupVersionKind().GroupKind().String()
	if !slices.Contains([]string{"Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch"}, kind) {
		return key, false
	}
	var written metav1.LabelSelector
	content, _, _ := unstructured.NestedMap(o.Object, "spec", "selector")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &written) != nil {
		return key, false
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil || selector.Empty() {
		return key, false
	}
	return watchKey{gvk: gvr.Pod, namespace: o.GetNamespace(), selector: selector.String()}, true
}

// newestPodTrouble describes the newest pod that does not run. Older ones may be of the version that is being replaced.
func newestPodTrouble(pods []*unstructured.Unstructured) string {
	newestFirst := slices.SortedStableFunc(slices.Values(pods), func(a, b *unstructured.Unstructured) int {
		return b.GetCreationTimestamp().Compare(a.GetCreationTimestamp().Time)
	})
	for _, o := range newestFirst {
		var pod corev1.Pod
		if o.GetDeletionTimestamp() != nil || Into(o, &pod) != nil {
			continue
		}
		if why := podTrouble(&pod); why != "" {
			return fmt.Sprintf("pod %s: %s", pod.Name, why)
		}
	}
	return ""
}

func podTrouble(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return joinReason(c.Reason, c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := c.State.Waiting, c.State.Terminated
		container := fmt.Sprintf("container %s, image %s: ", c.Name, c.Image)
		switch {
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return container + joinReason(waiting.Reason, waiting.Message)
		case ended != nil && ended.ExitCode != 0:
			// The termination message is left out, because it is the program's own output and may hold a secret.
			return fmt.Sprintf("%s%s, exit code %d", container, cmp.Or(ended.Reason, "ended"), ended.ExitCode)
		}
	}
	return ""
}

func joinReason(reason, message string) string {
	return strings.TrimSuffix(reason+": "+message, ": ")
}
