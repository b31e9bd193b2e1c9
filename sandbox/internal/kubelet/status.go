package kubelet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	registry "slipway.dev/slipway/sandbox/internal/image"
)

// longestJobBackoff is the most that the Job controller waits after a pod has failed. Dating a failure that far
// back makes it retry at once, so that a broken Job fails in seconds and not in ten minutes.
const longestJobBackoff = 10 * time.Minute

// podStatus returns what a kubelet would report of a pod at a stage. It is the same each time, so that a pod
// that stays at its stage is not written again.
func podStatus(pod *corev1.Pod, at stage, node nodeInfo, now metav1.Time) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	if status.StartTime == nil {
		status.StartTime = &now
	}
	if status.HostIP == "" && node.address != "" {
		status.HostIP, status.HostIPs = node.address, []corev1.HostIP{{IP: node.address}}
	}
	if status.PodIP == "" && at != awaitingNetwork {
		ip := address("10.244", string(pod.UID))
		if pod.Spec.HostNetwork && status.HostIP != "" {
			ip = status.HostIP
		}
		status.PodIP, status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	}
	switch at {
	case awaitingNetwork, awaitingImage:
		status.Phase = corev1.PodPending
	case succeeded:
		status.Phase = corev1.PodSucceeded
	case failed:
		status.Phase = corev1.PodFailed
	default:
		status.Phase = corev1.PodRunning
	}

	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, container := range pod.Spec.InitContainers {
		initAt := at
		if sidecar := container.RestartPolicy != nil; at >= unready && at != failed && !sidecar {
			initAt = succeeded
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(container, initAt, *status.StartTime))
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(container, at, *status.StartTime))
	}
	setCondition(&status, corev1.PodInitialized, at >= unready || len(pod.Spec.InitContainers) == 0, now)
	setCondition(&status, corev1.ContainersReady, at == ready, now)
	setCondition(&status, corev1.PodReady, at == ready, now)
	return status
}

func containerStatus(container corev1.Container, at stage, since metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: container.Name, Image: container.Image, Ready: at == ready, Started: new(at == ready || at == unready),
	}
	state := &status.State
	switch {
	case at == awaitingImage && private(container.Image):
		state.Waiting = &corev1.ContainerStateWaiting{
			Reason:  "ImagePullBackOff",
			Message: fmt.Sprintf("Back-off pulling image %q: no pull secret logs in to %s", container.Image, registry.Private),
		}
	case at < unready:
		state.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case at == crashing:
		status.RestartCount = 1
		state.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "the pod has an image tagged broken"}
	case at == succeeded:
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: since, FinishedAt: since}
	case at == failed:
		ended := metav1.NewTime(since.Add(-longestJobBackoff))
		state.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 1, StartedAt: ended, FinishedAt: ended}
	default:
		state.Running = &corev1.ContainerStateRunning{StartedAt: since}
	}
	return status
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now metav1.Time) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}
