package kubelet

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// startupAnnotation sets how long one pod takes to become ready or to complete, as a Go duration.
const startupAnnotation = "sandbox.slipway.dev/startup"

// nodeInfo is what a pod's status depends on in its node.
type nodeInfo struct {
	address string
	network bool
}

// stage is a step in a pod's lifecycle. The order matters: from unready on, its containers have started.
type stage int

const (
	awaitingNetwork stage = iota
	awaitingImage
	unready
	ready
	crashing
	succeeded
	failed
)

// podEnvironment is what decides a pod's stage, besides the pod.
type podEnvironment struct {
	network, mayPull, startupElapsed bool
}

func stageOf(pod *corev1.Pod, f podEnvironment) stage {
	connected := f.network || pod.Spec.HostNetwork
	pending := pod.Status.Phase != corev1.PodRunning
	runsOnce := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	isBroken := anyImage(&pod.Spec, broken)
	switch {
	case pending && !connected:
		return awaitingNetwork
	case pending && !f.mayPull:
		return awaitingImage
	case isBroken && !runsOnce:
		return crashing
	case !f.startupElapsed || !connected:
		return unready
	case isBroken:
		return failed
	case runsOnce:
		return succeeded
	default:
		return ready
	}
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod, nodeInfos map[string]nodeInfo, started map[types.UID]time.Time) error {
	node, hasNode := nodeInfos[pod.Spec.NodeName]
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.DeletionTimestamp != nil && !finished && len(pod.Finalizers) > 0:
		// The Job controller removes its finalizer only from a pod that has ended.
		return k.updateStatus(ctx, pod, failed, node)
	case pod.DeletionTimestamp != nil:
		if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil
		}
		return k.remove(ctx, pod)
	case !hasNode && k.seen[pod.Spec.NodeName]:
		// The controller manager would do this too, after a minute.
		return k.remove(ctx, pod)
	case finished || !hasNode:
		return nil
	}

	since, known := k.started[pod.UID]
	if !known && !podReady(pod) {
		since = time.Now()
	}
	remaining := time.Until(since.Add(k.startup(pod)))
	next := stageOf(pod, podEnvironment{network: node.network, mayPull: k.mayPull(pod), startupElapsed: remaining <= 0})
	if next >= unready {
		started[pod.UID] = since
		if remaining > 0 {
			k.queue.AddAfter(struct{}{}, remaining)
		}
	}
	return k.updateStatus(ctx, pod, next, node)
}

func (k *kubelet) startup(pod *corev1.Pod) time.Duration {
	if d, err := time.ParseDuration(pod.Annotations[startupAnnotation]); err == nil {
		return d
	}
	return time.Duration(k.settings.podStartup.Load())
}

func (k *kubelet) updateStatus(ctx context.Context, pod *corev1.Pod, next stage, node nodeInfo) error {
	status := podStatus(pod, next, node, metav1.Now().Rfc3339Copy())
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = status
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *kubelet) remove(ctx context.Context, pod *corev1.Pod) error {
	return k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
}
