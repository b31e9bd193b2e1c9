package cluster

import (
	"context"
	"errors"

	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// apply checks the record and then runs its graph.
func (r *run) apply(ctx context.Context, t *tracker) error {
	if err := r.lapseAssignment(ctx); err != nil {
		return err
	}
	if r.record.Spec.Suspend {
		t.suspend("the record is suspended; set spec.suspend to false to go on")
		return nil
	}
	// The check's problems are about the record, so they come back without the step's name before them.
	var checked error
	ended := graph.Run(ctx, []graph.Step{{Name: stepCheck, Run: within(requestsTimeout, func(ctx context.Context) error {
		checked = r.prepare(ctx, Sources{})
		return checked
	})}})
	switch {
	case checked != nil || ctx.Err() != nil:
		return errors.Join(checked, ctx.Err())
	case ended != nil: // The check panicked, and a half-read record looks like one with no machines or no platform.
		return ended
	case r.machines != nil && r.machines.Paused():
		t.suspend("the Cluster is paused; unpause it to go on")
		return nil
	case len(r.options.Only) > 0 && !r.known():
		return problem.New("the cluster is not up yet, so single steps cannot run; apply the whole record first")
	}
	if err := r.claim(ctx); err != nil {
		return err
	}
	r.order = r.chooseOrder()
	return graph.Run(ctx, r.steps(t))
}

// machinesLog returns the context for writes to the template's objects, whose names may hold a variable from a Secret.
func (r *run) machinesLog(ctx context.Context) context.Context {
	if len(r.record.Spec.VariablesFrom) == 0 {
		return ctx
	}
	public := []string{r.record.Namespace, r.record.Name}
	for _, pool := range r.record.Spec.NodePools {
		public = append(public, pool.Name)
	}
	return logging.WithSecretInput(ctx, redact.NewWords(public...))
}

func (r *run) ledger() capi.Ledger {
	return capi.Ledger{State: r.store.Get().Machines, Save: func(ctx context.Context, next capi.State) error {
		return r.store.Update(ctx, func(s *state) { s.Machines = next })
	}}
}

func (r *run) awaitMachines(ctx context.Context) error {
	if err := r.machines.Finish(r.machinesLog(ctx), r.ledger(), r.askVersion); err != nil {
		return err
	}
	err := r.store.Update(ctx, func(s *state) {
		advance(&s.Running.Template, &s.Previous.Template, r.record.Spec.Template)
		if r.setsVersion() {
			s.Running.KubernetesVersion = r.record.Spec.KubernetesVersion
		}
	})
	if note := r.machines.Note(); err == nil && note != "" {
		return graph.Skip("%s", note)
	}
	return err
}

func (r *run) awaitAPI(ctx context.Context, t *tracker) error {
	timeout, failed := bootTimeout, func(error) {}
	if r.known() {
		failed = t.reached
	}
	if r.store.Get().Visited || r.record.ClusterName() == "" {
		timeout = outageTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if r.cluster == nil && !r.known() {
		secret, _ := kubeconfigSecret(r.record)
		if err := r.admin.Wait(ctx, secret, object.Exists); err != nil {
			return err
		}
	}
	if err := r.keepConnecting(ctx, failed); err != nil {
		return err
	}
	t.connected(r.cluster.client.Config().Host)
	return nil
}

func (r *run) checkPlatform(ctx context.Context) (err error) {
	// What was read before an upgrade of the machines is too old to act on.
	if r.workload == nil || r.order == machinesFirst {
		if err := r.prepareWorkload(ctx); err != nil {
			return err
		}
	} else if r.options.Checked.covers(r) {
		r.consents.Add(r.options.Checked.consents...)
		r.checked = r.workload.SkipCheck()
		return nil
	}
	r.checked, err = r.workload.Check(ctx)
	return err
}

func (r *run) applyPlatform(ctx context.Context) error {
	started, err := r.checked.Begin(ctx)
	if err != nil {
		return err
	}
	if err := r.store.Update(ctx, func(s *state) { s.Visited, s.Delivery = true, r.workload.Delivery() }); err != nil {
		return err
	}
	if err := started.Run(ctx); err != nil || len(r.options.Only) > 0 {
		return err
	}
	return r.store.Update(ctx, func(s *state) {
		s.Delivery = r.workload.Delivery()
		advance(&s.Running.Platform, &s.Previous.Platform, r.record.Spec.Written().Platform)
		if r.connection != nil {
			s.Cluster = r.connection.Target().Digest
		}
		if !r.setsVersion() {
			s.Running.KubernetesVersion = r.cluster.version
		}
	})
}
