package object

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"slipway.dev/slipway/pkg/gvr"
)

const (
	// logLines and logBytes bound what ReadLog returns.
	logLines = 20
	logBytes = 64 << 10
	// logTimeout keeps a kubelet that does not answer from holding up a wait.
	logTimeout = 10 * time.Second
)

// FailedPod is a pod with a container that has exited with an error.
type FailedPod struct {
	// Ref names the pod.
	Ref Ref
	// Container names the container.
	Container string

	client *Client
	// id differs for each failure.
	id string
	// restarted says that the container runs again, so that the failure is in its previous log.
	restarted bool
}

type failedPodKey struct{}

// OnFailedPod returns a context under which a wait calls handle for each new failure among the pods of the object that it
// waits for. The wait may still succeed. Helm and the Job controller delete such pods, so handle should read the log at once.
func OnFailedPod(ctx context.Context, handle func(context.Context, FailedPod)) context.Context {
	var seen sync.Map
	return context.WithValue(ctx, failedPodKey{}, func(ctx context.Context, pod FailedPod) {
		if _, again := seen.LoadOrStore(pod.id, true); !again {
			handle(ctx, pod)
		}
	})
}

// notify passes the failed pod of an object, if it has one, to the context's OnFailedPod.
func (c *Client) notify(ctx context.Context, o *unstructured.Unstructured, related []*unstructured.Unstructured) {
	handle, _ := ctx.Value(failedPodKey{}).(func(context.Context, FailedPod))
	if pod := c.failedPod(o, related); pod != nil && handle != nil {
		handle(ctx, *pod)
	}
}

// FindFailedPod reads a pod, and returns nil if it is absent, is Ready, or has no container that failed.
func (c *Client) FindFailedPod(ctx context.Context, namespace, name string) (*FailedPod, error) {
	live, err := c.Find(ctx, NewRef(gvr.Pod, namespace, name))
	if live == nil {
		return nil, err
	}
	return c.failedPod(live, nil), nil
}

// failedPod returns the newest pod of an object that has a failed container, or nil.
func (c *Client) failedPod(o *unstructured.Unstructured, related []*unstructured.Unstructured) *FailedPod {
	pods, _ := splitRelated(o, related)
	for _, pod := range pods {
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			ended := container.State.Terminated
			if ended == nil && !container.Ready {
				ended = container.LastTerminationState.Terminated
			}
			if ended != nil && ended.ExitCode != 0 {
				return &FailedPod{
					Ref: NewRef(gvr.Pod, pod.Namespace, pod.Name), Container: container.Name,
					client: c, id: fmt.Sprint(pod.UID, ended.ContainerID), restarted: container.State.Running != nil,
				}
			}
		}
	}
	return nil
}

// ReadLog returns the last 20 lines that the container wrote before it failed. They are a program's own output, and may hold a secret.
func (p FailedPod) ReadLog(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	core, err := corev1client.NewForConfigAndClient(p.client.config, p.client.http)
	if err != nil {
		return nil, err
	}
	log, err := core.Pods(p.Ref.Namespace).GetLogs(p.Ref.Name, &corev1.PodLogOptions{
		Container: p.Container, Previous: p.restarted, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
	}).DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the log of %s: %w", p.Ref, err)
	}
	if len(log) == 0 {
		return nil, nil
	}
	return strings.Split(strings.TrimSuffix(string(log), "\n"), "\n"), nil
}
