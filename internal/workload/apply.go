package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/deadline"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// firstWorkerTimeout is the longest that the tasks' timeouts are postponed for a new cluster's first worker.
const firstWorkerTimeout = 20 * time.Minute

// Checked is a run that may begin to write.
type Checked struct{ prepared *Prepared }

// Started is a run whose inventory lists everything that its tasks will make.
type Started struct{ prepared *Prepared }

// Begin makes the run's first write, which is the inventory, so that a killed run leaves no object unlisted. It then
// suspends the held releases, and records the migrations that the cluster skips.
func (c *Checked) Begin(ctx context.Context) (*Started, error) {
	p := c.prepared
	s, d := p.scope, p.desired
	err := updateInventory(ctx, s, func(inv *inventory) {
		inv.Owner, inv.Holder, inv.Record = s.owner.ID, s.in.ID, s.in.Record.Namespace+"/"+s.in.Record.Name
		inv.Delivery = d.delivery.info().storedAs
		inv.Platform = cmp.Or(p.migrations.history(), inv.Platform)
		inv.Steps = p.entries.merge(inv.Steps)
		// Drift correction would undo what a migration changes before a step is upgraded.
		if len(p.migrations.pending) > 0 {
			for i := range inv.Steps {
				inv.Steps[i].DriftDetection = nil
			}
		}
		inv.Secrets = union(wantedSecrets(d.bundle, inv.Secrets), inv.Secrets, secretEntry.same)
		inv.PullSecrets = pullsecret.Union(inv.PullSecrets, d.pullSecrets.Copies)
	})
	if err != nil {
		return nil, err
	}
	if err := suspendHeld(ctx, d.delivery, p.entries); err != nil {
		return nil, err
	}
	if err := p.migrations.recordSkips(ctx); err != nil {
		return nil, err
	}
	return &Started{prepared: p}, nil
}

// Run runs each task as soon as its dependencies are ready. Only if all succeed, and Input.Only is empty, does it prune
// and record the platform as running.
func (r *Started) Run(ctx context.Context) error {
	p, s := r.prepared, r.prepared.scope
	tasksRunning, tasksEnded := context.WithCancel(ctx)
	defer tasksEnded()
	var background sync.WaitGroup
	if s.in.Record.Spec.Template != nil && s.transition.firstInstall() {
		joined := make(chan struct{})
		ctx = deadline.StartingAt(ctx, joined)
		background.Go(func() {
			defer close(joined)
			awaitWorker(tasksRunning, s.client)
		})
	}
	var accountsErr error
	accounts := accountsOf(p.desired.pullSecrets, p.tasks)
	if len(accounts) > 0 {
		background.Go(func() {
			accountsErr = graph.Run(ctx, []graph.Step{{Name: accountsStep, Run: func(ctx context.Context) error {
				return attachAccounts(ctx, tasksRunning, s.client, accounts)
			}}})
		})
	}
	succeeded, err := runTasks(ctx, s.words, p.tasks)
	tasksEnded()
	background.Wait()
	if ctx.Err() != nil && err != nil {
		return err
	}
	if err := errors.Join(err, accountsErr, recordResults(ctx, s, succeeded)); err != nil || len(s.in.Only) > 0 {
		return err
	}
	final, err := p.pruneTasks(s.store.Get().Steps)
	if err != nil {
		return err
	}
	_, err = runTasks(ctx, s.words, final)
	return err
}

// runTasks runs the tasks as a graph, and returns those that succeeded.
func runTasks(ctx context.Context, words *redact.Words, tasks []task) ([]task, error) {
	var mu sync.Mutex
	var succeeded []task
	steps := make([]graph.Step, len(tasks))
	for i, t := range tasks {
		after := slices.Compact(slices.Sorted(slices.Values(t.after)))
		steps[i] = graph.Step{Name: t.name, DependsOn: after, Run: func(ctx context.Context) error {
			if t.skip != nil {
				return t.skip
			}
			if t.timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = deadline.WithTimeout(ctx, t.timeout)
				defer cancel()
			}
			if patience := cmp.Or(t.patience, t.timeout); patience > 0 {
				ctx = object.WithPatience(ctx, patience)
			}
			if err := redact.Guard(ctx, words, t.sensitive, t.run); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			succeeded = append(succeeded, t)
			return nil
		}}
	}
	err := graph.Run(ctx, steps)
	return succeeded, err
}

// recordResults stores the results of the tasks that have one, in a single write of the inventory.
func recordResults(ctx context.Context, s *scope, succeeded []task) error {
	succeeded = slices.DeleteFunc(succeeded, func(t task) bool { return t.record == nil })
	if len(succeeded) == 0 {
		return nil
	}
	err := updateInventory(ctx, s, func(inv *inventory) {
		for _, t := range succeeded {
			t.record(inv)
		}
	})
	if err != nil {
		return err
	}
	for _, t := range succeeded {
		err = errors.Join(err, t.afterRecord(ctx))
	}
	return err
}

// awaitWorker returns when a Node that takes ordinary pods has registered. The Node need not be Ready, since a step may
// be what makes it Ready. For the same reason the tasks start at once, and only their timeouts wait for the Node.
func awaitWorker(ctx context.Context, client *object.Client) {
	ctx, cancel := context.WithTimeout(object.WithReporter(ctx, nil), firstWorkerTimeout)
	defer cancel()
	// The timeouts start however the wait ends.
	_ = client.WaitAll(ctx, gvr.Node, "", "", func(nodes []*unstructured.Unstructured) (bool, string, error) {
		return slices.ContainsFunc(nodes, isWorker), "no worker has joined", nil
	})
}

func isWorker(o *unstructured.Unstructured) bool {
	var node corev1.Node
	return object.Into(o, &node) == nil && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == "node-role.kubernetes.io/control-plane" && taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
}
