package cluster

import (
	"context"
	"errors"
	"slices"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/registration"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/pkg/object"
)

// registerPhase registers the cluster with the systems in spec.register, and unregisters it from the others. It keeps
// the list in the state; package registration knows the systems.
type registerPhase struct {
	scope *scope
	state *recordState
}

func (r registerPhase) registrar() *registration.Registrar {
	record := r.scope.record
	return &registration.Registrar{Admin: r.scope.admin, Owner: r.state.owner(), Record: record, ClusterName: record.ClusterName()}
}

// dropped returns the stored registrations that the record no longer asks for.
func (r registerPhase) dropped() []registration.Entry {
	return slices.DeleteFunc(r.state.store.Get().Registrations, func(entry registration.Entry) bool {
		return slices.Contains(r.scope.record.Spec.Register, entry.System)
	})
}

func unavailable(err error) bool {
	return errors.Is(err, registration.ErrNotInstalled) || errors.Is(err, registration.ErrNotAllowed)
}

// plan lists the registrations that would be made or removed.
func (r registerPhase) plan(ctx context.Context) (changes []object.Change, warnings []string, _ error) {
	for _, system := range r.scope.record.Spec.Register {
		entry, err := r.registrar().Entry(ctx, system)
		switch {
		case unavailable(err):
			warnings = append(warnings, "registration with "+string(system)+" will be skipped: "+err.Error())
		case err != nil:
			return nil, nil, err
		case !r.state.found.registeredWith(system):
			changes = append(changes, entry.Change(true))
		}
	}
	for _, entry := range r.dropped() {
		changes = append(changes, entry.Change(false))
	}
	return changes, warnings, nil
}

func (r registerPhase) steps(applied *platformPhase) (steps []graph.Step) {
	add := func(name, after string, step func(context.Context) error) {
		steps = append(steps, graph.Step{Name: name, DependsOn: []string{after}, Run: within(requestsTimeout, step)})
	}
	for _, system := range r.scope.record.Spec.Register {
		add(stepRegisterPrefix+string(system), stepApplyPlatform, func(ctx context.Context) error {
			return r.register(ctx, system, applied.kubernetesVersion)
		})
	}
	if dropped := r.dropped(); len(dropped) > 0 {
		add(stepUnregister, stepConnect, func(ctx context.Context) error { return r.unregister(ctx, r.scope.api.client, dropped...) })
	}
	return steps
}

func (r registerPhase) register(ctx context.Context, system v1.Registration, kubernetesVersion string) error {
	entry, err := r.registrar().Entry(ctx, system)
	if unavailable(err) {
		return graph.Skip("%v", err)
	}
	if err != nil {
		return err
	}
	err = r.state.store.Update(ctx, func(s *state) {
		if !s.registeredWith(system) {
			s.Registrations = append(s.Registrations, entry)
		}
	})
	if err != nil {
		return err
	}
	target := registration.Target{Client: r.scope.api.client, KubernetesVersion: kubernetesVersion}
	if link := r.scope.api.link; link != nil {
		target.Kubeconfig = link.Kubeconfig()
		target.Secret, target.SecretKey = kubeconfigSecret(r.scope.record)
	}
	return r.registrar().Register(ctx, entry, target)
}

// unregister goes on after a failure, so that one system cannot block the others. cluster may be nil.
func (r registerPhase) unregister(ctx context.Context, cluster *object.Client, entries ...registration.Entry) error {
	var failures []error
	for _, entry := range entries {
		err := r.registrar().Unregister(ctx, entry, cluster)
		if err == nil {
			err = r.state.store.Update(ctx, func(s *state) {
				s.Registrations = slices.DeleteFunc(s.Registrations, func(e registration.Entry) bool { return e == entry })
			})
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// removeDropped removes the dropped registrations after a run that did not reach them. If the cluster does not answer,
// an entry that has an account there stays in the state, so that a later run revokes the account.
func (r registerPhase) removeDropped(ctx context.Context) error {
	var failures []error
	for _, entry := range r.dropped() {
		switch {
		case !entry.GrantsAccess():
			failures = append(failures, r.unregister(ctx, nil, entry))
		case r.scope.api.connect(ctx) == nil:
			failures = append(failures, r.unregister(ctx, r.scope.api.client, entry))
		default:
			failures = append(failures, r.registrar().Unregister(ctx, entry, nil))
		}
	}
	return errors.Join(failures...)
}

// removeAll unregisters a cluster that goes on running, and revokes the accounts that Slipway made in it. If the cluster
// does not answer, they are listed as left behind.
func (r registerPhase) removeAll(ctx context.Context) error {
	s, stored := r.scope, r.state.store.Get()
	accounts := registration.Accounts(s.record, stored.Registrations)
	switch {
	case len(accounts) == 0 || !stored.InventoryWritten:
	case within(requestsTimeout, s.api.connect)(ctx) == nil:
		revoked := adminaccount.Rancher.Revoke(ctx, s.api.client, object.Owner{ID: s.record.Annotations[v1.IDAnnotation]})
		return errors.Join(revoked, r.unregister(ctx, s.api.client, stored.Registrations...))
	default:
		list := graph.Step{Name: stepUnregister, Run: func(ctx context.Context) error { return recordLeftBehind(ctx, s, accounts) }}
		if err := graph.Run(ctx, []graph.Step{list}); err != nil {
			return err
		}
	}
	return r.unregister(ctx, nil, stored.Registrations...)
}
