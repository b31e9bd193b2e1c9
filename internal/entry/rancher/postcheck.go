package rancher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rancher/kontainer-engine/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
)

// statusRunning is the only status that the driver returns. Rancher does not show it, and reads any other value
// as its own marker of an unfinished call.
const statusRunning = "Running"

// PostCheck reconciles the cluster for at most waitSeconds. Until the cluster is provisioned, an error makes Rancher call
// again. After that PostCheck never fails (worker.go says why), and the record's status says what is left to do.
func (a *adapter) PostCheck(ctx context.Context, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	if !provisioned(info) {
		return a.postCheck(ctx, info)
	}
	m, _ := readMetadata(info) // The worker reports damaged metadata.
	reply, err := a.callWorker(ctx, m.waitTimeout()+storeTimeout, workerCall{Method: methodPostCheck, Info: info})
	if err == nil {
		return reply, nil
	}
	a.log.Warn("the work is unfinished; the operator or the next save goes on with it", "cluster", m.ClusterID, "error", err)
	stored := *info
	stored.Status = statusRunning
	return &stored, nil
}

// postCheck returns the endpoint, CA and token with which Rancher connects.
func (a *adapter) postCheck(ctx context.Context, info *types.ClusterInfo) (*types.ClusterInfo, error) {
	var reply *types.ClusterInfo
	err := a.withRecord(ctx, info, func(bounded context.Context, s *session, record *v1.WorkloadCluster) error {
		record, err := a.reconcile(bounded, s, keyOf(record))
		if err != nil {
			return err
		}
		// The token has a timeout of its own, because the cluster may have become ready just before waitSeconds passed.
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		reply = s.metadata.addedTo(info)
		reply.Status, reply.Version = statusRunning, record.Status.Running.KubernetesVersion
		return s.grantAccess(ctx, record, reply)
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// reconcile runs the driver on a stored record. If ctx's deadline passes, the error says how far the steps have come.
func (a *adapter) reconcile(ctx context.Context, s *session, key driver.Key) (*v1.WorkloadCluster, error) {
	steps := &progress{}
	record, err := s.driver.Converge(ctx, key, driver.RunOptions{Progress: func(event driver.Event) {
		// After the deadline, steps only report that they were cancelled.
		if ctx.Err() == nil {
			steps.add(event)
			a.logStep(key, event)
		}
	}})
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, errors.New(steps.summary(key, s.metadata.waitTimeout()))
	case err == nil && record == nil:
		return nil, fmt.Errorf("this cluster's record, %s, %w", key, errGone)
	}
	return record, err
}

// logStep writes to Rancher's own log, which is the only place for progress during a call.
func (a *adapter) logStep(key driver.Key, event driver.Event) {
	if event.State != v1.StepPending {
		a.log.Info("step", "cluster", key.String(), "name", event.Step, "state", event.State, "message", event.Message)
	}
}

// maxStepsNamed keeps the message short enough for the banner that Rancher shows it in.
const maxStepsNamed = 3

// progress holds the latest event of each step, in the order that the steps first appeared.
type progress struct{ steps []driver.Event }

func (p *progress) add(event driver.Event) {
	if i := slices.IndexFunc(p.steps, func(e driver.Event) bool { return e.Step == event.Step }); i >= 0 {
		p.steps[i] = event
		return
	}
	p.steps = append(p.steps, event)
}

// summary counts the finished steps, and names the first few that failed or are running.
func (p *progress) summary(key driver.Key, waited time.Duration) string {
	var done int
	var failed, waiting, silent []string
	for _, step := range p.steps {
		message := strings.TrimSuffix(strings.Join(strings.Fields(step.Message), " "), ".")
		switch step.State {
		case v1.StepReady, v1.StepHeld, v1.StepSkipped:
			done++
		case v1.StepFailed:
			failed = append(failed, fmt.Sprintf("Step %s failed: %s.", step.Step, message))
		case v1.StepRunning:
			if message == "" {
				silent = append(silent, fmt.Sprintf("Step %s is under way.", step.Step))
			} else {
				waiting = append(waiting, fmt.Sprintf("Step %s: %s.", step.Step, message))
			}
		}
	}

	opening := fmt.Sprintf("Cluster %s is not ready after %s", key, waited)
	if len(p.steps) > 0 {
		opening += fmt.Sprintf(", with %d of %d steps done", done, len(p.steps))
	}
	unfinished := slices.Concat(failed, waiting)
	// A running step with no message is usually the parent of other steps, so it is named only if no other is.
	if len(unfinished) == 0 {
		unfinished = silent
	}
	if more := len(unfinished) - maxStepsNamed; more > 0 {
		unfinished = append(unfinished[:maxStepsNamed], fmt.Sprintf("And %d more.", more))
	}
	return strings.Join(slices.Concat([]string{opening + "."}, unfinished), " ")
}
