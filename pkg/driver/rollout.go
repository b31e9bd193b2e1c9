package driver

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/internal/reconcile/gate"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// RolloutOptions configure RunRollout and ReconcileRollout. With the zero value, no operator is needed.
type RolloutOptions struct {
	// WithOperator says that an operator reconciles the records. The call then only assigns versions to them. It also waits
	// for deferred clusters to catch up after the rollout has succeeded.
	WithOperator bool
	// Began is called each time that this process acquires the rollout's Lease.
	Began func()
}

// CreateRollout stores a rollout and returns it. An operator or RunRollout must then run it. If it already exists, the
// error satisfies apierrors.IsAlreadyExists.
func (d *Driver) CreateRollout(ctx context.Context, r *v1.Rollout) (*v1.Rollout, error) {
	if err := ValidateRollout(r); err != nil {
		return nil, err
	}
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	return d.createRollout(d.withLog(ctx, "rollout", Key{Namespace: r.Namespace, Name: r.Name}), r)
}

func (d *Driver) createRollout(ctx context.Context, r *v1.Rollout, dryRun ...string) (*v1.Rollout, error) {
	r = r.DeepCopy()
	r.SetGroupVersionKind(gvr.Rollout)
	manifest, err := object.From(r)
	if err != nil {
		return nil, err
	}
	created := &v1.Rollout{}
	err = d.admin.Do(ctx, object.RefOf(manifest), func(ctx context.Context, rollouts dynamic.ResourceInterface) error {
		stored, err := rollouts.Create(ctx, manifest, metav1.CreateOptions{DryRun: dryRun, FieldManager: d.fieldManager})
		if err != nil {
			return err
		}
		return object.Into(stored, created)
	})
	if apierrors.IsInvalid(err) || apierrors.IsNotFound(err) {
		return nil, problem.New("%v", err)
	}
	if err != nil {
		return nil, err
	}
	return created, nil
}

// ApplyRollout creates a rollout, or updates the fields of a stored one that may change. It does not plan the rollout.
func (d *Driver) ApplyRollout(ctx context.Context, r *v1.Rollout) (*v1.Rollout, error) {
	manifest, err := rolloutManifest(r)
	if err != nil {
		return nil, err
	}
	stored := &v1.Rollout{}
	return stored, d.applyInto(ctx, manifest, stored)
}

func rolloutManifest(r *v1.Rollout) (*unstructured.Unstructured, error) {
	if err := ValidateRollout(r); err != nil {
		return nil, err
	}
	wanted := &v1.Rollout{Spec: r.Spec, ObjectMeta: writtenMetadata(r.ObjectMeta)}
	wanted.SetGroupVersionKind(gvr.Rollout)
	return object.From(wanted)
}

// GetRollout returns a rollout. If there is none, the error satisfies apierrors.IsNotFound.
func (d *Driver) GetRollout(ctx context.Context, key Key) (*v1.Rollout, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	r := &v1.Rollout{}
	if err := d.admin.GetInto(ctx, object.NewRef(gvr.Rollout, key.Namespace, key.Name), r); err != nil {
		return nil, err
	}
	return r, nil
}

// RunRollout acquires a stored rollout's Lease, and works until the rollout has ended, which can take days. A rollout that
// fails is not an error: GetRollout returns its outcome. If it is Blocked, the error satisfies IsInvalid.
func (d *Driver) RunRollout(ctx context.Context, key Key, options RolloutOptions) error {
	if !options.WithOperator {
		defer d.notifyMeanwhile(ctx, object.NewRef(gvr.Rollout, key.Namespace, key.Name))()
	}
	return d.rolloutRunner(options).Run(d.withLog(ctx, "rollout", key), key)
}

// ReconcileRollout is RunRollout for a caller that retries by itself, such as a controller. It returns the first error,
// where RunRollout would try again.
func (d *Driver) ReconcileRollout(ctx context.Context, key Key, options RolloutOptions) error {
	return d.rolloutRunner(options).Reconcile(d.withLog(ctx, "rollout", key), key)
}

func (d *Driver) rolloutRunner(options RolloutOptions) *rollout.Runner {
	return &rollout.Runner{
		Admin: d.engine.Config, Holder: d.engine.Holder, LeaseDuration: d.engine.LeaseDuration, Records: d.informer(),
		Standalone: !options.WithOperator, OnLease: options.Began,
		Probe: d.Probe, Gates: gate.Evaluator{Connect: d.Connect, Test: d.runTest},
		ReconcileCluster: func(ctx context.Context, key Key) error { return d.reconcileForRollout(ctx, key, options) },
	}
}

func (d *Driver) runTest(ctx context.Context, key Key, name, run string) (failure string, err error) {
	defer problem.Recover(&err) // A rollout calls this from goroutines of its own.
	return d.engine.Test(d.withLog(ctx, "cluster", key), key, name, run)
}

// ForgetRollout deletes the stored state of a rollout that was deleted. It does nothing while the rollout exists.
func (d *Driver) ForgetRollout(ctx context.Context, key Key) error {
	return rollout.Forget(d.withLog(ctx, "rollout", key), d.admin, key)
}

func (d *Driver) reconcileForRollout(ctx context.Context, key Key, options RolloutOptions) (err error) {
	defer problem.Recover(&err) // A rollout calls this from goroutines of its own.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var run RunOptions
	// A changed Secret is paced only with an operator. Without one, nothing would apply it to the earlier batches.
	if options.WithOperator {
		run.Peers = func(string) []*v1.WorkloadCluster {
			peers, err := d.shardPeers(ctx, key)
			if err != nil {
				cancel() // Without the peers, this cluster would apply a changed Secret before its batch.
			}
			return peers
		}
	}
	_, err = d.Converge(ctx, key, run)
	return err
}

// shardPeers returns the records that share a namespace and a shard with the given one.
func (d *Driver) shardPeers(ctx context.Context, key Key) (peers []*v1.WorkloadCluster, err error) {
	record, err := d.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	records, err := d.List(ctx, key.Namespace, v1.ShardSelector(record.Labels[v1.ShardLabel]).String())
	for i := range records {
		peers = append(peers, &records[i])
	}
	return peers, err
}

// RolloutPlan is what a rollout would do if it started now. "slipway rollout plan -o json" prints it.
type RolloutPlan struct {
	// Stages are in the order in which they would run.
	Stages []PlannedStage `json:"stages"`
	// Clusters are in the order in which they would start.
	Clusters []PlannedCluster `json:"clusters"`
	// Blockers must all be fixed before any cluster changes. Another rollout that holds a cluster is one.
	Blockers []string `json:"blockers,omitempty"`
	// Warnings say what could not be checked.
	Warnings []string `json:"warnings,omitempty"`
}

// PlannedStage is one stage of a RolloutPlan.
type PlannedStage struct {
	// Name is the stage's name.
	Name string `json:"name"`
	// Clusters is how many clusters it has.
	Clusters int `json:"clusters"`
	// MaxConcurrent is how many of them change at once.
	MaxConcurrent int `json:"maxConcurrent"`
	// Soak is how long they must stay healthy, such as "1m0s".
	Soak string `json:"soak"`
	// Approval says that the stage waits to be approved.
	Approval bool `json:"approval"`
}

// PlannedCluster is one cluster of a RolloutPlan.
type PlannedCluster struct {
	// Namespace is the record's namespace.
	Namespace string `json:"namespace"`
	// Name is the record's name.
	Name string `json:"name"`
	// Stage is empty for a cluster that is ready at the target already.
	Stage string `json:"stage,omitempty"`
	// Changed says that From and To differ.
	Changed bool `json:"changed"`
	// From holds the record's current versions, of the kinds that the rollout moves.
	From v1.Versions `json:"from"`
	// To holds the versions that the rollout would assign.
	To v1.Versions `json:"to"`
	// Deferred says why the cluster would have to wait.
	Deferred string `json:"deferred,omitempty"`
	// NoRollback says why the cluster could not be rolled back.
	NoRollback string `json:"noRollback,omitempty"`

	// downgrade says that a channel consents to a lower version.
	downgrade bool
}

// assign returns a copy of the cluster's record as the rollout would write it.
func (c PlannedCluster) assign(record *v1.WorkloadCluster, r *v1.Rollout) *v1.WorkloadCluster {
	return rollout.Assigned(record, Key{Namespace: r.Namespace, Name: r.Name}, c.To, c.downgrade)
}

// Key returns the key of the cluster's record.
func (c PlannedCluster) Key() Key { return Key{Namespace: c.Namespace, Name: c.Name} }

// Err returns the blockers as one error that satisfies IsInvalid, or nil if there are none.
func (p *RolloutPlan) Err() error { return rollout.BlockersError(p.Blockers) }

// ValidateRollout returns the problems in a rollout's name and spec. It contacts no cluster.
func ValidateRollout(r *v1.Rollout) error { return rollout.Validate(r) }

// PlanRollout divides the clusters that a rollout selects into stages, and checks that each can take the new versions. It
// writes nothing. An invalid spec is an error, and a problem with the fleet is in Blockers.
func (d *Driver) PlanRollout(ctx context.Context, r *v1.Rollout) (*RolloutPlan, error) {
	if err := d.checkAdmin(ctx); err != nil {
		return nil, err
	}
	// The dry run applies the CRD's rules. Someone who may not create the rollout may still plan it.
	_, err := d.createRollout(ctx, r, metav1.DryRunAll)
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsForbidden(err) {
		return nil, err
	}
	inner, err := rollout.NewPlan(ctx, r, &gate.Evaluator{Admin: d.admin, Namespace: r.Namespace, Connect: d.Connect})
	if err != nil {
		return nil, err
	}
	return newRolloutPlan(inner), nil
}

func newRolloutPlan(inner *rollout.Plan) *RolloutPlan {
	plan := &RolloutPlan{Stages: []PlannedStage{}, Clusters: []PlannedCluster{}, Blockers: inner.Blockers, Warnings: inner.Warnings}
	if inner.Conflict != nil {
		plan.Blockers = append(plan.Blockers, inner.Conflict.Message)
	}
	for _, stage := range inner.Stages {
		plan.Stages = append(plan.Stages, PlannedStage{
			Name: stage.Name, MaxConcurrent: stage.MaxConcurrent, Soak: stage.Soak.Duration.String(), Approval: stage.Approval,
		})
	}
	for _, c := range inner.Clusters {
		planned := PlannedCluster{
			Namespace: c.Namespace, Name: c.Name, Changed: c.Changes(), From: c.From, To: c.To, NoRollback: c.NoRollback,
			downgrade: c.Downgrade,
		}
		if c.Stage != rollout.NoStage {
			planned.Stage, planned.Deferred = inner.Stages[c.Stage].Name, inner.Deferred[c.Key()]
			plan.Stages[c.Stage].Clusters++
		}
		plan.Clusters = append(plan.Clusters, planned)
	}
	return plan
}

// PlanRolloutCluster returns what a rollout would change in one cluster of its plan. It writes nothing.
func (d *Driver) PlanRolloutCluster(ctx context.Context, r *v1.Rollout, c PlannedCluster) (*Plan, error) {
	record, err := d.Get(ctx, c.Key())
	if err != nil {
		return nil, err
	}
	return d.planWhole(d.withLog(ctx, "cluster", c.Key()), c.assign(record, r), cluster.Sources{})
}
