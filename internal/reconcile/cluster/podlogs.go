package cluster

import (
	"context"
	"slices"
	"strings"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// PodLog is the end of the log of a container that failed. A program may print any Secret that it can read, so a log goes only
// to the caller, who has the cluster's kubeconfig, and is never stored.
type PodLog struct {
	Step, Namespace, Pod, Container string
	Lines                           []string
	Err                             error
	Sensitive                       bool
}

func readLog(ctx context.Context, step string, pod object.FailedPod) PodLog {
	log := PodLog{Step: step, Namespace: pod.Ref.Namespace, Pod: pod.Ref.Name, Container: pod.Container}
	log.Lines, log.Err = pod.ReadLog(ctx)
	return log
}

// podFailed notes the last pod of each step that has failed, and reads its log if the caller wants that.
func (t *tracker) podFailed(ctx context.Context, pod object.FailedPod) {
	step := graph.StepOf(ctx)
	log := PodLog{Namespace: pod.Ref.Namespace, Pod: pod.Ref.Name}
	if t.scope.options.PodFailed != nil {
		log = readLog(ctx, step, pod)
	}
	log.Sensitive = redact.WordsOf(ctx) != nil
	t.mu.Lock()
	defer t.mu.Unlock()
	// The pod may have been deleted since an earlier failure's log was read.
	if log.Err == nil || t.podLogs[step].Lines == nil {
		t.podLogs[step] = log
	}
}

// withFailedPod adds its failed pod to a step that has not succeeded. The caller holds the lock.
func (t *tracker) withFailedPod(step v1.StepStatus) v1.StepStatus {
	if log, failed := t.podLogs[step.Name]; failed && !log.Sensitive && (step.State == v1.StepFailed || step.State == v1.StepRunning) {
		step.FailedPod = log.Namespace + "/" + log.Pod
	}
	return step
}

// reportPodLogs gives the caller the log of each step that has not succeeded, once the run has ended.
func (t *tracker) reportPodLogs() {
	for _, step := range t.seen.steps {
		if log, failed := t.podLogs[step.Name]; failed && step.State != v1.StepReady && t.scope.options.PodFailed != nil {
			t.scope.options.PodFailed(log)
		}
	}
}

// PodLogs reads the logs of the failed pods that a record's status names, as far as they still exist. It writes nothing.
func (e *Engine) PodLogs(ctx context.Context, record *v1.WorkloadCluster) (logs []PodLog, err error) {
	steps := slices.DeleteFunc(slices.Clone(record.Status.Unfinished), func(step v1.StepStatus) bool { return step.FailedPod == "" })
	if len(steps) == 0 {
		return nil, nil
	}
	api := e.newConnection(record, unfenced)
	defer api.close()
	if err := api.connect(ctx); err != nil {
		return nil, err
	}
	for _, step := range steps {
		namespace, name, _ := strings.Cut(step.FailedPod, "/")
		pod, err := api.client.FindFailedPod(ctx, namespace, name)
		if err != nil {
			return nil, err
		}
		if pod != nil {
			logs = append(logs, readLog(ctx, step.Name, *pod))
		}
	}
	return logs, nil
}
