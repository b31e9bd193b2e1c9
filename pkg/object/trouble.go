package object

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"slipway.dev/slipway/pkg/gvr"
)

// PodTrouble returns the root cause for a workload, a claim or a Service that is not ready, which its own status omits: a pod
// that is refused, unschedulable or crashing, a claim that is not bound, or a load balancer that is not made. It returns ""
// for any other kind, and if it finds no cause. It passes a pod that has failed to the context's OnFailedPod.
func (c *Client) PodTrouble(ctx context.Context, o *unstructured.Unstructured) string {
	var related []*unstructured.Unstructured
	for _, key := range troubleSources(o) {
		found, _ := c.List(ctx, key.gvk, key.namespace, key.selector) // The caller has a failure to report already.
		related = append(related, found...)
	}
	c.notify(ctx, o, related)
	return troubleOf(o, related)
}

// troubleSources returns the keys of the pods and Events that may explain why an object is not ready.
func troubleSources(o *unstructured.Unstructured) []watchKey {
	events := watchKey{gvk: gvr.Event, namespace: o.GetNamespace()}
	switch o.GroupVersionKind().GroupKind().String() {
	case "PersistentVolumeClaim", "Service", "Pod":
		return []watchKey{events}
	case "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "Job.batch":
		var written metav1.LabelSelector
		content, _, _ := unstructured.NestedMap(o.Object, "spec", "selector")
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &written) != nil {
			return nil
		}
		if selector, err := metav1.LabelSelectorAsSelector(&written); err == nil && !selector.Empty() {
			return []watchKey{events, {gvk: gvr.Pod, namespace: o.GetNamespace(), selector: selector.String()}}
		}
	}
	return nil
}

// troubleOf explains an object from the objects of its troubleSources. Newer pods come first, because older ones may be of
// the version that is being replaced.
func troubleOf(o *unstructured.Unstructured, related []*unstructured.Unstructured) string {
	pods, events := splitRelated(o, related)
	// A Deployment's ReplicaSet creates its pods, so the Deployment has a condition where the other kinds have an Event.
	if refused, why := condition(o, "ReplicaFailure"); refused {
		return why
	}
	var newestPod time.Time
	if len(pods) > 0 {
		newestPod = pods[0].CreationTimestamp.Time
	}
	if o.GetKind() == gvr.Pod.Kind && len(pods) > 0 {
		return podTrouble(pods[0], events)
	}
	own := events.newest(o.GetKind(), o.GetName(), o.GetCreationTimestamp().Time)
	if own != nil && seenAt(own).After(newestPod) {
		return own.Message
	}
	for _, pod := range pods {
		if why := podTrouble(pod, events); why != "" {
			return fmt.Sprintf("pod %s: %s", pod.Name, why)
		}
	}
	// Timestamps have whole seconds, so the refusal of one pod may tie with the creation of the one before.
	if own != nil && seenAt(own).Equal(newestPod) {
		return own.Message
	}
	return ""
}

// causeReasons are the reasons of the Events that name a cause. Others, such as a failed probe's, may quote a program's output.
var causeReasons = []string{
	"FailedCreate", "FailedCreatePodSandBox", "FailedMount", "FailedAttachVolume",
	"FailedBinding", "ProvisioningFailed", "ExternalProvisioning", "SyncLoadBalancerFailed",
}

// causeEvents holds Events with one of the causeReasons, newest first.
type causeEvents []*corev1.Event

// splitRelated returns the pods that are not being deleted, and the causeEvents, each newest first. The subject may be
// a pod itself.
func splitRelated(subject *unstructured.Unstructured, related []*unstructured.Unstructured) (pods []*corev1.Pod, events causeEvents) {
	for _, o := range slices.Concat(related, []*unstructured.Unstructured{subject}) {
		reason, _ := o.Object["reason"].(string)
		pod, event := &corev1.Pod{}, &corev1.Event{}
		switch {
		case o.GetKind() == gvr.Pod.Kind && o.GetDeletionTimestamp() == nil && Into(o, pod) == nil:
			pods = append(pods, pod)
		case slices.Contains(causeReasons, reason) && Into(o, event) == nil:
			events = append(events, event)
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	slices.SortStableFunc(events, func(a, b *corev1.Event) int { return seenAt(b).Compare(seenAt(a)) })
	return pods, events
}

// newest returns the newest Event about an object that is not older than since, or nil.
func (events causeEvents) newest(kind, name string, since time.Time) *corev1.Event {
	for _, event := range events {
		if event.InvolvedObject.Kind == kind && event.InvolvedObject.Name == name && !seenAt(event).Before(since) {
			return event
		}
	}
	return nil
}

func seenAt(event *corev1.Event) time.Time {
	return cmp.Or(event.LastTimestamp, event.CreationTimestamp).Time
}

func podTrouble(pod *corev1.Pod, events causeEvents) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return joinReason(c.Reason, c.Message) + claimTrouble(pod, c.Message, events)
		}
	}
	creating := false
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, ended := c.State.Waiting, c.State.Terminated
		container := fmt.Sprintf("container %s, image %s: ", c.Name, c.Image)
		switch {
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return container + joinReason(waiting.Reason, waiting.Message)
		case waiting != nil:
			creating = true
		case ended != nil && ended.ExitCode != 0:
			// The termination message is left out, because it is the program's own output and may hold a secret.
			return fmt.Sprintf("%s%s, exit code %d", container, cmp.Or(ended.Reason, "ended"), ended.ExitCode)
		}
	}
	if event := events.newest(gvr.Pod.Kind, pod.Name, pod.CreationTimestamp.Time); creating && event != nil {
		return joinReason(event.Reason, event.Message)
	}
	return ""
}

// claimTrouble says why a pod's claim is not bound, if the scheduler's message blames one.
func claimTrouble(pod *corev1.Pod, message string, events causeEvents) string {
	for _, volume := range pod.Spec.Volumes {
		claim := volume.PersistentVolumeClaim
		if claim == nil || !strings.Contains(message, "PersistentVolumeClaim") {
			continue
		}
		if event := events.newest("PersistentVolumeClaim", claim.ClaimName, time.Time{}); event != nil {
			return fmt.Sprintf("; PersistentVolumeClaim %s/%s: %s", pod.Namespace, claim.ClaimName, event.Message)
		}
	}
	return ""
}

func joinReason(reason, message string) string {
	return strings.TrimSuffix(reason+": "+message, ": ")
}
