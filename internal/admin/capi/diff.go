package capi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/pkg/object"
)

// concurrency is how many dry runs of one cluster's objects are in flight at once.
const concurrency = 8

// diff is the result of comparing a record's desired objects with the admin cluster.
type diff struct {
	// live is the cluster as it was read at readAt.
	live   readiness.Snapshot
	readAt time.Time
	// objects are the manifests to apply, in order. They are the desired objects, with the live value of each field that
	// must not change.
	objects  contract.Set
	changes  map[contract.Object]object.Change
	warnings []string
	// recreated are the ClusterResourceSets that must be deleted before they are applied.
	recreated contract.Set
}

// writes reports whether any object needs a write.
func (d diff) writes() bool {
	return slices.ContainsFunc(d.objects, func(o contract.Object) bool { return d.changes[o].Writes() })
}

// after returns o as it will be after the write. If o exists already, the result has the defaults that webhooks give it.
func (d diff) after(o contract.Object) contract.Object {
	change := d.changes[o]
	switch change.Action {
	case object.Unchanged:
		return change.Object
	case object.Update:
		return change.After
	}
	return o
}

// upgrading reports whether the control plane has yet to reach the wanted version. Some control planes never report a
// version, and none does just after a restore. Such a control plane counts as upgrading while any workers are behind.
func (d diff) upgrading() bool {
	controlPlane, wanted := d.live.ControlPlane, d.objects.Version()
	if contract.RunningVersion(controlPlane) != "" {
		return !contract.Reached(controlPlane, wanted)
	}
	return controlPlane != nil && slices.ContainsFunc(slices.Concat(d.live.Deployments, d.live.Pools), func(o contract.Object) bool {
		return contract.Behind(contract.Text(o, "spec.template.spec.version"), wanted)
	})
}

// deferred returns, in order, the objects that must not be written until the control plane has been upgraded. They are
// the workers, and the objects that only workers refer to.
func (d diff) deferred() contract.Set {
	if !d.upgrading() {
		return nil
	}
	workers := d.objects.Reach(d.objects.Where(contract.IsWorker)...).Without(d.objects.Reach(d.objects.Cluster())...)
	return d.objects.Where(func(o contract.Object) bool { return slices.Contains(workers, o) })
}

// applier dry-runs and applies one record's objects as their owner.
type applier struct {
	admin   *object.Client
	owner   object.Owner
	desired *Desired
}

// ownerOf returns the Owner to apply o with. Clusters may share an object, unless it holds cloud resources or is the
// Cluster's infrastructure or control plane.
func (a applier) ownerOf(o contract.Object) object.Owner {
	desired := contract.Set(a.desired.Objects)
	cluster := desired.Cluster()
	parts := contract.Set{desired.Find(contract.Infrastructure(cluster)), desired.Find(contract.ControlPlane(cluster))}.Without(nil)
	owner := a.owner
	owner.KeepFilled, owner.Sole = true, true
	owner.Share = !holdsCloudResources(object.RefOf(o)) && parts.Find(contract.LinkTo(o)) == nil
	return owner
}

// diff dry-runs the objects in parallel, and joins their errors.
func (a applier) diff(ctx context.Context, objects contract.Set, live readiness.Snapshot) (diff, error) {
	results, errs := make([]dryRunResult, len(objects)), make([]error, len(objects))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, o := range objects {
		group.Go(func() error {
			results[i], errs[i] = a.dryRun(ctx, o, live.Cluster != nil)
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.

	d := diff{live: live, changes: map[contract.Object]object.Change{}}
	classChanges := false
	for i, r := range results {
		// The server validates a topology against the stored ClusterClass, whose change comes earlier in the list and is not
		// written yet. It lets only a new Cluster name a class that does not exist.
		unwritten := r.change.Action == object.Update || r.change.Action == object.Create && live.Cluster != nil
		classChanges = classChanges || contract.Is(r.manifest, contract.ClusterClass) && unwritten
		if classChanges && contract.Is(r.manifest, contract.Cluster) && object.IsRefusal(errs[i]) {
			const note = "it depends on the change to its ClusterClass"
			r.change, errs[i] = object.Change{Ref: a.desired.Cluster, Action: object.Unchecked, Note: note}, nil
		}
		if len(r.keptFields) > 0 {
			d.warnings = append(d.warnings, fmt.Sprintf("%s keeps its old %s: a changed Secret replaces no machines by itself; "+
				"give the variable MACHINE_REVISION a new value to replace them",
				contract.LinkTo(r.manifest), strings.Join(r.keptFields, ", ")))
		}
		d.objects, d.changes[r.manifest] = append(d.objects, r.manifest), r.change
		errs[i] = a.withRenameHint(errs[i])
	}
	return d, errors.Join(errs...)
}

type dryRunResult struct {
	manifest contract.Object
	change   object.Change
	// keptFields are the fields from a Secret that keep their live value in manifest, so that no machine is replaced.
	keptFields []string
}

func (a applier) dryRun(ctx context.Context, o contract.Object, clusterExists bool) (r dryRunResult, err error) {
	r.manifest = o
	if render.MakesMachines(o) {
		live, err := a.admin.Find(ctx, object.RefOf(o))
		if err != nil {
			return r, err
		}
		// Values are copied only from this cluster's own objects, since another's hold other secrets. Those of an
		// orphaned cluster that is being adopted have no owner.
		if live != nil && (object.OwnedBy(live, a.owner.ID) || clusterExists && len(object.Owners(live)) == 0) {
			r.manifest, r.keptFields = render.KeepSecretFields(o, live)
		}
		r.manifest = keepScaledReplicas(r.manifest, live)
	}
	if r.manifest, err = a.withStrategy(ctx, r.manifest); err != nil {
		return r, err
	}
	if err := a.checkAdoption(ctx, o); err != nil {
		return r, err
	}
	r.change, err = a.admin.Diff(ctx, r.manifest, a.ownerOf(o))
	return r, redactRefusal(a.desired, r.manifest, err)
}

// apply writes an object if its dry run showed a change, and reports whether that waits for other clusters.
func (a applier) apply(ctx context.Context, o contract.Object, change object.Change) (pending bool, err error) {
	if !change.Writes() {
		return false, nil
	}
	change, err = a.admin.Apply(ctx, o, a.ownerOf(o))
	// The machines would change later, with another cluster's run, so this run must not end as if they had.
	if change.Pending && (contract.Is(o, contract.ClusterClass) || render.MakesMachines(o)) {
		err = &sharedError{change.Ref}
	}
	return change.Pending, a.withRenameHint(redactRefusal(a.desired, o, err))
}

// sharedError stops a run until the other clusters that use an object want the same change to it.
type sharedError struct{ ref object.Ref }

func (e *sharedError) Error() string {
	return e.ref.String() + " is shared, and changes when the last cluster that uses it wants the same; " +
		"apply the others and then this one again, or give each cluster's copy its own name"
}

// withRenameHint extends the error for an object that another cluster owns with the template patch that would rename it.
func (a applier) withRenameHint(err error) error {
	var ref object.Ref
	if foreign, ok := errors.AsType[*object.ForeignError](err); ok && foreign.Owned {
		ref = foreign.Ref
	} else if shared, ok := errors.AsType[*sharedError](err); ok {
		ref = shared.ref
	}
	if ref.Name == "" || strings.HasPrefix(ref.Name+"-", a.desired.Cluster.Name+"-") {
		return err
	}
	name := ref.Name
	if contract.IsTemplate(ref.GroupVersionKind().GroupKind()) {
		name = render.WithoutDigest(name)
	}
	const hint = `%w, with this in the template's spec.patches: {target: {kind: %s, name: %s}, rename: "${CLUSTER_NAME}-%s"}`
	return fmt.Errorf(hint, err, ref.Kind, name, name)
}
