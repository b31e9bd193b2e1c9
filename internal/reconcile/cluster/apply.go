package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// Slipway's own steps. Package workload adds one for each part of the platform.
const (
	stepLease          = "record:lease"
	stepCheck          = "record:check"
	stepWarn           = "record:warnings"
	stepApplyMachines  = "machines:apply"
	stepAwaitMachines  = "machines:ready"
	stepConnect        = "cluster:api"
	stepCheckPlatform  = "platform:check"
	stepApplyPlatform  = "platform:apply"
	stepRegisterPrefix = "register:"
	stepUnregister     = "register:prune"
	stepInspect        = "cluster:inspect"
	stepCleanUp        = "cluster:cleanup"
	stepMoveSources    = "cluster:sources"
	stepRemoveAgent    = "agent:remove"
	stepDeleteMachines = "machines:delete"
	stepAwaitDeletion  = "machines:gone"
)

const (
	// requestsTimeout bounds a step that only makes requests.
	requestsTimeout = 5 * time.Minute
	// bootTimeout is how long a new cluster's API may take to answer. Managed control planes need up to 20 minutes.
	bootTimeout = 45 * time.Minute
	// addOnTimeout is how long kubeadm may take from uploading its configuration to making its add-ons.
	addOnTimeout = 30 * time.Second
	// outageTimeout is how long an API that has answered before may be down.
	outageTimeout = time.Minute
	// machinesTimeout bounds one wait for machines to be created, replaced or deleted. A later run resumes the wait.
	machinesTimeout = 3 * time.Hour
	// machinesGrace is how long that wait goes on once the platform has failed: enough to see machines that are ready.
	machinesGrace = 10 * time.Second
)

// apply prepares the record, claims it, and runs its steps. It returns prepare's result even when it fails.
func apply(ctx context.Context, s *scope, t *tracker) (p prepared, err error) {
	assignErr := updateAssignment(ctx, s)
	if err := expireHolds(ctx, s); err != nil || errors.Is(assignErr, errStale) {
		return p, cmp.Or(err, assignErr)
	}
	if s.record.Spec.Suspend {
		t.suspended("the record is suspended; set spec.suspend to false to go on")
		return p, nil
	}
	if assignErr != nil {
		return p, assignErr
	}
	// prepare's problems are about the record, so they are returned without the step's name before them.
	stepErr := graph.Run(ctx, []graph.Step{{Name: stepCheck, Run: within(requestsTimeout, func(ctx context.Context) error {
		p, err = prepare(ctx, s, Sources{})
		t.loaded(p.state, p.machines)
		return err
	})}})
	switch {
	case err != nil || ctx.Err() != nil:
		return p, errors.Join(err, ctx.Err())
	case stepErr != nil: // prepare panicked.
		return p, stepErr
	case p.machines.paused():
		t.suspended("the Cluster is paused; unpause it to go on")
		return p, nil
	case s.partial() && !p.state.expectsAPI():
		return p, problem.New("the cluster is not up yet, so single steps cannot run; apply the whole record first")
	}
	if err := p.state.claim(ctx, p.platform.delivery()); err != nil {
		return p, err
	}
	return p, graph.Run(ctx, applySteps(s, p, t))
}

// order says whether the machines or the platform go first.
type order int

const (
	// together is the usual order, since machines are not ready until the platform's network runs.
	together order = iota
	platformFirst
	machinesFirst
)

// chooseOrder keeps the platform within its Kubernetes range when both versions change at once.
func chooseOrder(s *scope, p prepared) order {
	target := p.platform.platform
	if p.machines == nil || target == nil || !p.platform.setsVersion {
		return together
	}
	running := p.state.store.Get().Running
	from := cmp.Or(p.machines.objects.RunningVersion(), running.KubernetesVersion)
	switch {
	case from == "" || from == s.record.Spec.KubernetesVersion || running.Platform == nil || *running.Platform == target.Ref():
		return together
	case target.Supports(from) == nil:
		return platformFirst
	default:
		return machinesFirst
	}
}

// applySteps returns the graph of an apply.
func applySteps(s *scope, p prepared, t *tracker) []graph.Step {
	order := chooseOrder(s, p)
	connect := graph.Step{Name: stepConnect, Run: func(ctx context.Context) error { return awaitAPI(ctx, s, p.state, t) }}
	checkPlatform, applyPlatform := p.platform.steps(order == machinesFirst, t)
	if s.partial() {
		return []graph.Step{checkPlatform, applyPlatform, connect}
	}
	var steps []graph.Step
	if p.machines != nil {
		applyMachines, awaitMachines := p.machines.steps()
		switch order {
		case together:
			connect.DependsOn = []string{stepApplyMachines}
			cancelOnFailure(&awaitMachines, &connect, &checkPlatform, &applyPlatform)
		case platformFirst:
			applyMachines.DependsOn = []string{stepApplyPlatform}
		case machinesFirst:
			connect.DependsOn = []string{stepAwaitMachines}
		}
		if s.options.NoWait && order != platformFirst {
			return []graph.Step{applyMachines}
		}
		steps = []graph.Step{applyMachines, awaitMachines}
	}
	if s.options.NoWait {
		return nil
	}
	steps = slices.Concat(steps, []graph.Step{connect, checkPlatform, applyPlatform}, p.register.steps(p.platform))
	// This step only shows, in the progress and the status, what the run leaves undone on purpose.
	if warnings := strings.Join(p.machines.plan().Warnings, "; "); warnings != "" {
		steps = append(steps, graph.Step{Name: stepWarn, Run: func(context.Context) error { return graph.Skip("%s", warnings) }})
	}
	return steps
}

// cancelOnFailure cancels step soon after one of the others fails. Machines are not ready without the platform's network,
// so the wait for them would otherwise hide a failure of the platform, and delay its retry, for hours.
func cancelOnFailure(step *graph.Step, others ...*graph.Step) {
	failed, fail := context.WithCancel(context.Background())
	failSoon := func() { time.AfterFunc(machinesGrace, fail) }
	for _, other := range others {
		run := other.Run
		other.Run = func(ctx context.Context) error {
			err := run(ctx)
			if err != nil {
				failSoon()
			}
			return err
		}
	}
	run := step.Run
	step.Run = func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(failed, cancel)()
		return run(ctx)
	}
}

// awaitAPI waits until the cluster's API answers. The status calls it unreachable only if it should answer already.
func awaitAPI(ctx context.Context, s *scope, state *recordState, t *tracker) error {
	timeout, failed := bootTimeout, t.unreachable
	if state.store.Get().InventoryWritten || s.record.ClusterName() == "" {
		timeout = outageTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lastAddOn *object.Ref
	if !state.expectsAPI() {
		failed = func(error) {}
		secret, _ := kubeconfigSecret(s.record)
		if err := s.admin.Wait(ctx, secret, object.Exists); err != nil {
			return err
		}
		var err error
		if lastAddOn, err = capi.WaitForKubeadm(ctx, s.admin, s.record.Namespace, s.record.ClusterName()); err != nil {
			return err
		}
	}
	if err := s.api.keepConnecting(ctx, failed); err != nil {
		return err
	}
	t.connected(s.api.client.Config().Host)
	if lastAddOn != nil {
		ctx, cancel := context.WithTimeout(ctx, addOnTimeout)
		defer cancel()
		_ = s.api.client.Wait(ctx, *lastAddOn, object.Exists) // One of the template's own commands may have deleted it.
	}
	return nil
}

func within(timeout time.Duration, step func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return step(ctx)
	}
}
