package lifecycle

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/chart"
	"slipway.dev/slipway/internal/inventory"
	"slipway.dev/slipway/internal/machines"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/redact"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// run is one pass over one version of a record. Plans and applies share its first half, so they cannot disagree.
type run struct {
	engine  *Engine
	options Options
	// record has the target versions in its spec.
	record *v1.WorkloadCluster
	// written holds the versions that the record's author wrote.
	written v1.Versions
	// fence guards every client of the run with its Lease, if it has one.
	fence   func(*rest.Config) *rest.Config
	admin   *object.Client
	charts  *chart.Fetcher
	hidden  *redact.Set
	secrets *secretReader

	// Set by prepare.
	store    *inventory.Store[state]
	id       string
	platform *platform.Platform
	desired  *machines.Desired
	machines *machines.Work

	// Set once the cluster's API has answered.
	cluster  *cluster
	workload *workload.Work

	// unclaimed says that a removal has only the finalizer left.
	unclaimed bool
}

// newRun returns a run that has read nothing yet. The caller must close it.
func (e *Engine) newRun(record *v1.WorkloadCluster, options Options, fence func(*rest.Config) *rest.Config) (*run, error) {
	admin, err := object.NewClient(fence(e.Config), object.WatchNarrowly(), object.WithMapper(e.Admin.Mapper()))
	if err != nil {
		return nil, err
	}
	r := &run{engine: e, options: options, record: record.Effective(), written: record.Spec.Written(), fence: fence, admin: admin, charts: e.Charts, hidden: &redact.Set{}}
	r.secrets = &secretReader{admin: admin, namespace: record.Namespace, hidden: r.hidden}
	return r, nil
}

func unfenced(cfg *rest.Config) *rest.Config { return cfg }

func (r *run) close() {
	if r.cluster != nil {
		r.cluster.close()
	}
	r.admin.Close()
}

func (r *run) owner() object.Owner {
	return object.Owner{ID: r.id, Adopt: r.record.Spec.Allows(v1.AllowAdopt)}
}

// prepare checks all that can be checked now, and writes nothing. If the cluster already answers, that includes its
// bundle; otherwise the bundle is rendered with stand-ins for the cluster's facts.
func (r *run) prepare(ctx context.Context, sources Sources) (err error) {
	if err := r.openState(ctx); err != nil {
		return err
	}
	machinesErr := r.prepareMachines(ctx, sources.Template)
	if r.platform, err = r.loadPlatform(ctx, sources.Platform); err == nil {
		err = r.prepareBundle(ctx)
	}
	if machinesErr == nil {
		machinesErr = r.prepareRegistration()
	}
	return errors.Join(machinesErr, err)
}

func (r *run) prepareMachines(ctx context.Context, given *v1.ClusterTemplate) error {
	if r.record.Spec.Template == nil {
		return r.checkExisting(ctx)
	}
	template, templateErr := r.loadTemplate(ctx, given)
	variables, variablesErr := r.secretVariables(ctx)
	if err := errors.Join(templateErr, variablesErr); err != nil {
		return err
	}
	desired, err := machines.Render(ctx, machines.Input{Record: r.record, Template: template, SecretVariables: variables})
	if err != nil {
		return err
	}
	if err := fitCluster(r.record, desired); err != nil {
		return err
	}
	r.desired = desired
	r.machines, err = machines.Prepare(ctx, r.admin, desired, r.owner(), r.store.Get().Machines)
	return err
}

func (r *run) prepareBundle(ctx context.Context) error {
	if r.known() && r.connect(ctx) == nil {
		return r.prepareWorkload(ctx)
	}
	_, _, err := workload.Render(ctx, r.workloadInput(standInFacts(r.record, r.desired)))
	if errors.Is(err, platform.ErrNeedsCluster) {
		return nil
	}
	return err
}

func (r *run) prepareWorkload(ctx context.Context) error {
	facts, err := r.facts(ctx)
	if err != nil {
		return err
	}
	r.workload, err = workload.Prepare(ctx, r.cluster.client, r.workloadInput(facts))
	return err
}

// known reports whether the cluster's API is expected to answer already.
func (r *run) known() bool { return r.record.Spec.Existing != nil || r.store.Get().Visited }

func (r *run) workloadInput(facts platform.Cluster) workload.Input {
	return workload.Input{
		Record:     r.record,
		ID:         r.id,
		Platform:   r.platform,
		Cluster:    facts,
		ReadSecret: r.secrets.read,
		Secrets:    r.hidden,
		Charts:     r.charts,
		Only:       r.options.Only,
		Downgrade:  r.mayDowngrade(),
		Visited:    r.store.Get().Visited,
	}
}
