package cluster

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/admin/capi"
	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/registration"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// machinesPhase applies the record's Cluster API objects, and waits until its machines are ready.
type machinesPhase struct {
	scope   *scope
	state   *recordState
	objects *capi.Prepared
	// setsVersion says that the record chooses the cluster's Kubernetes version.
	setsVersion bool
}

// desiredMachines renders the record's template. For an existing cluster it checks that it can be found, and returns nil.
func desiredMachines(ctx context.Context, s *scope, given *v1.ClusterTemplate) (*capi.Desired, error) {
	if s.record.Spec.Template == nil {
		return nil, checkExisting(ctx, s)
	}
	template, templateErr := loadTemplate(ctx, s, given)
	variables, variablesErr := s.secrets.variables(ctx)
	if err := errors.Join(templateErr, variablesErr); err != nil {
		return nil, err
	}
	return renderTemplate(ctx, capi.Input{Record: s.record, Template: template, SecretVariables: variables})
}

// renderTemplate also requires the Cluster to have the record's name. The kubeconfig is found by that name, so under
// another the platform would go to no cluster, or to the wrong one.
func renderTemplate(ctx context.Context, in capi.Input) (*capi.Desired, error) {
	desired, err := capi.Render(ctx, in)
	if err != nil {
		return nil, err
	}
	if name := desired.Cluster.Name; name != in.Record.Name {
		return nil, problem.Field("spec.template", "%s names its Cluster %q, and not after the record; "+
			"give the record that name, or use ${CLUSTER_NAME} in the template", in.Record.Spec.Template, name)
	}
	if err := registration.PreventReimport(in.Record, contract.Set(desired.Objects).Cluster()); err != nil {
		return nil, err
	}
	return desired, nil
}

func checkExisting(ctx context.Context, s *scope) error {
	if name := s.record.ClusterName(); name != "" {
		const field = "spec.existing.cluster"
		_, err := capi.GetCluster(ctx, s.admin, s.record.Namespace, name)
		switch {
		case meta.IsNoMatchError(err):
			return problem.Field(field, "the admin cluster has no Cluster API; use existing.kubeconfigSecret")
		case object.IsAbsent(err):
			return problem.Field(field, "Cluster %s/%s does not exist; name a Cluster in the record's namespace", s.record.Namespace, name)
		}
		return err
	}
	if s.record.HasAgent() {
		return nil // Until its agent has joined, the cluster is only unreachable.
	}
	err := s.api.dial(ctx)
	if object.IsAbsent(err) {
		ref, _ := kubeconfigSecret(s.record)
		err = problem.Field("spec.existing.kubeconfigSecret", "%s does not exist; create it in the record's namespace", ref)
		return problem.InSecret(ref.Namespace, ref.Name, err)
	}
	return err
}

// setsVersion reports whether the record chooses the cluster's Kubernetes version. It does not for an existing cluster,
// or with a template that leaves the version to the provider.
func setsVersion(record *v1.WorkloadCluster, desired *capi.Desired) bool {
	if desired == nil {
		return record.Spec.Template != nil
	}
	return contract.SameRelease(contract.Set(desired.Objects).Version(), record.Spec.KubernetesVersion)
}

func prepareMachines(ctx context.Context, s *scope, state *recordState, desired *capi.Desired) (*machinesPhase, error) {
	stored := state.found.Machines
	stored.Created = stored.Created || state.found.InventoryWritten // The record may have had spec.existing until now.
	objects, err := capi.Prepare(ctx, s.admin, desired, state.owner(), stored)
	if err != nil {
		return nil, err
	}
	return &machinesPhase{scope: s, state: state, objects: objects, setsVersion: setsVersion(s.record, desired)}, nil
}

// paused and plan may be called on nil, which is the phase of an existing cluster.
func (m *machinesPhase) paused() bool { return m != nil && m.objects.Paused() }

func (m *machinesPhase) plan() capi.Plan {
	if m == nil {
		return capi.Plan{}
	}
	return m.objects.Plan()
}

func (m *machinesPhase) steps() (apply, await graph.Step) {
	apply = graph.Step{Name: stepApplyMachines, Run: within(requestsTimeout, func(ctx context.Context) error {
		return m.objects.Apply(withMachinesLog(ctx, m.scope.record), m.stateStore())
	})}
	return apply, graph.Step{Name: stepAwaitMachines, DependsOn: []string{stepApplyMachines}, Run: within(machinesTimeout, m.await)}
}

func (m *machinesPhase) await(ctx context.Context) error {
	record := m.scope.record
	if err := m.objects.Finish(withMachinesLog(ctx, record), m.stateStore(), m.scope.api.newClient); err != nil {
		return err
	}
	err := m.state.store.Update(ctx, func(s *state) {
		advance(&s.Running.Template, &s.Previous.Template, record.Spec.Template)
		if m.setsVersion {
			s.Running.KubernetesVersion = record.Spec.KubernetesVersion
		}
	})
	if note := m.objects.Note(); err == nil && note != "" {
		return graph.Skip("%s", note)
	}
	return err
}

func (m *machinesPhase) stateStore() capi.StateStore {
	return capi.StateStore{State: m.state.store.Get().Machines, Save: func(ctx context.Context, next capi.State) error {
		return m.state.store.Update(ctx, func(s *state) { s.Machines = next })
	}}
}

// withMachinesLog redacts the log of writes to the template's objects, whose names may hold a variable from a Secret.
func withMachinesLog(ctx context.Context, record *v1.WorkloadCluster) context.Context {
	if len(record.Spec.VariablesFrom) == 0 {
		return ctx
	}
	public := []string{record.Namespace, record.Name}
	for _, pool := range record.Spec.NodePools {
		public = append(public, pool.Name)
	}
	return logging.WithSecretInput(ctx, redact.NewWords(public...))
}
