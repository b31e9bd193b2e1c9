package driver

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/rollout"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// RolloutOptions shape RunRollout. The zero value needs no operator.
type RolloutOptions struct {
	// WithOperator says that an operator reconciles the records. The call then only assigns versions to them, and stays
	// for deferred clusters after the rollout has succeeded.
	WithOperator bool
	// Began is called each time that this process acquires the rollout's Lease.
	Began func()
}

// CreateRollout stores a rollout and returns it. An operator or RunRollout then runs it. If it exists, the error
// satisfies apierrors.IsAlreadyExists.
func (d *Driver) CreateRollout(ctx context.Context, r *v1.Rollout) (*v1.Rollout, error) {
	if err := ValidateRollout(r); err != nil {
		return nil, err
	}
	if err := d.ready(ctx); err != nil {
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

// GetRollout returns a rollout. If there is none, the error satisfies apierrors.IsNotFound.
func (d *Driver) GetRollout(ctx context.Context, key Key) (*v1.Rollout, error) {
	if err := d.ready(ctx); err != nil {
		return nil, err
	}
	r := &v1.Rollout{}
	if err := d.admin.GetInto(ctx, object.NewRef(gvr.Rollout, key.Namespace, key.Name), r); err != nil {
		return nil, err
	}
	return r, nil
}

// RunRollout waits for a stored rollout's Lease, and works until the rollout has ended, which can take days. A rollout
// that fails is no error: the outcome is in its status. One that is blocked gives an error that satisfies IsInvalid.
func (d *Driver) RunRollout(ctx context.Context, key Key, options RolloutOptions) error {
	return d.rolloutRunner(options).Run(d.withLog(ctx, "rollout", key), key)
}

// ReconcileRollout is RunRollout for a caller that retries by itself, such as a controller. It returns the first error,
// where RunRollout would try again.
func (d *Driver) ReconcileRollout(ctx context.Context, key Key, options RolloutOptions) error {
	return d.rolloutRunner(options).Reconcile(d.withLog(ctx, "rollout", key), key)
}

func (d *Driver) rolloutRunner(options RolloutOptions) *rollout.Runner {
	return &rollout.Runner{
		Admin: d.engine.Config, Holder: d.engine.Holder, LeaseDuration: d.engine.LeaseDuration,
		Alone: !options.WithOperator, Began: options.Began,
		Probe: d.Probe, Connect: d.Connect,
		Converge: func(ctx context.Context, key Key) error { return d.convergeForRollout(ctx, key, options) },
	}
}

// ForgetRollout deletes the stored state of a rollout that was deleted. It does nothing while the rollout exists.
func (d *Driver) ForgetRollout(ctx context.Context, key Key) error {
	return rollout.Forget(d.withLog(ctx, "rollout", key), d.admin, key)
}

func (d *Driver) convergeForRollout(ctx context.Context, key Key, options RolloutOptions) (err error) {
	defer problem.Recover(&err) // A rollout calls this from goroutines of its own.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var run RunOptions
	// With no operator, nothing would apply a changed Secret to the clusters that must take it first.
	if options.WithOperator {
		run.Peers = func(string) []*v1.WorkloadCluster {
			peers, err := d.shardPeers(ctx, key)
			if err != nil {
				cancel() // Without the peers, the run would take the change out of turn.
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
