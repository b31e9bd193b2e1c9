package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/internal/workload/cleanup"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Teardown removes what would outlive the cluster's machines: the removeFirst steps, then load balancers and, if asked,
// volumes. It renders nothing, and leaves the cluster unfit for further use. The caller sets the deadline.
func Teardown(ctx context.Context, client *object.Client, options TeardownOptions) error {
	// Load balancers cost money, so they go even if the steps fail or hang.
	return errors.Join(removeFirst(ctx, client, options), cleanup.Run(ctx, client, options.DeleteVolumes))
}

// TeardownOptions say whose cluster is about to be destroyed, and what goes with it.
type TeardownOptions struct {
	// ID is the record's.
	ID string
	// DeleteVolumes deletes the volume claims.
	DeleteVolumes bool
}

// removeFirst removes the steps that have removeFirst set, dependants first. It takes at most two thirds of the time left.
func removeFirst(ctx context.Context, client *object.Client, options TeardownOptions) error {
	if end, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(end)*2/3)
		defer cancel()
	}
	stored, d, err := readInventory(ctx, client, options.DeleteVolumes)
	if err != nil {
		return err
	}
	r := remover{client: client, owner: object.Owner{ID: stored.Owner}, delivery: d, deleteVolumes: options.DeleteVolumes}
	tasks := r.tasks("remove:", stored.Steps, func(e stepEntry) bool { return e.RemoveFirst })
	if stored.Holder != options.ID {
		for i := range tasks {
			tasks[i].skip = graph.Skip("the step belongs to another record, %s", stored.Record)
		}
	}
	_, err = runTasks(ctx, storedWords(stored), tasks)
	return err
}

// remover removes steps from a cluster, for pruning and for Teardown. It needs only their inventory entries.
type remover struct {
	client        *object.Client
	owner         object.Owner
	delivery      delivery
	deleteVolumes bool
	// staying are the releases that the cluster keeps.
	staying []release.Ref
}

// tasks returns a task for each chosen entry. Each comes after the tasks of the step's dependants.
func (r remover) tasks(prefix string, entries []stepEntry, chosen func(stepEntry) bool) (tasks []task) {
	order := removalOrder(entries, chosen)
	for _, entry := range entries {
		if !chosen(entry) {
			continue
		}
		t := task{
			name: prefix + entry.Name, sensitive: !entry.Public,
			run:  func(ctx context.Context) error { return r.remove(ctx, entry) },
			plan: func(ctx context.Context) ([]object.Change, error) { return r.plan(ctx, entry) },
		}
		for _, dependant := range order[entry.Name] {
			t.after = append(t.after, prefix+dependant)
		}
		tasks = append(tasks, t)
	}
	return tasks
}

// removalOrder gives, for each chosen entry, the chosen entries that depend on it, directly or not.
func removalOrder(entries []stepEntry, chosen func(stepEntry) bool) map[string][]string {
	dependants, keep := map[string][]string{}, map[string]bool{}
	for _, entry := range entries {
		keep[entry.Name] = chosen(entry)
		for _, needed := range entry.DependsOn {
			dependants[needed] = append(dependants[needed], entry.Name)
		}
	}
	return narrow(dependants, func(name string) bool { return keep[name] })
}

// whyKept says why an object stays although its step goes, or returns "".
func (r remover) whyKept(live *unstructured.Unstructured) string {
	ref := object.RefOf(live)
	switch {
	case !object.OwnedBy(live, r.owner.ID):
		return "it is not ours"
	case isKind(ref, gvr.Namespace, gvr.CRD):
		return "namespaces and CRDs are never pruned"
	case isKind(ref, gvr.PersistentVolumeClaim, gvr.PersistentVolume) && !r.deleteVolumes:
		return "volumes are kept unless spec.allow has DeleteVolumes"
	case slices.ContainsFunc(r.staying, func(staying release.Ref) bool { return inRelease(live, staying) }):
		return "a release has taken it over"
	}
	return ""
}

// planObjects returns a Delete or a Keep for each of the entry's objects that exists, last applied first.
func (r remover) planObjects(ctx context.Context, entry stepEntry) ([]object.Change, error) {
	var changes []object.Change
	for _, ref := range slices.Backward(entry.Objects) {
		live, err := r.client.FindAnyVersion(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil {
			continue
		}
		change := object.Change{Ref: object.RefOf(live), Action: object.Delete, Note: r.whyKept(live), Object: live}
		if change.Note != "" {
			change.Action = object.Keep
		} else if r.deleteVolumes {
			if err := volumes.NoteDelete(ctx, r.client, live); err != nil {
				return nil, err
			}
		}
		changes = append(changes, change)
	}
	return changes, nil
}

func (r remover) plan(ctx context.Context, entry stepEntry) ([]object.Change, error) {
	changes, err := r.planObjects(ctx, entry)
	for _, ref := range entry.Releases {
		changes = append(changes, object.Change{Ref: releaseAsRef(ref), Action: object.Delete, Note: "uninstalled"})
	}
	return changes, err
}

// remove returns when the entry's releases and objects are gone, so that an operator's finalizers have run before the
// operator is removed.
func (r remover) remove(ctx context.Context, entry stepEntry) error {
	if err := eachRelease(ctx, entry.Releases, r.delivery.Remove); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, max(time.Duration(entry.TimeoutSeconds)*time.Second, platform.DefaultTimeout))
	defer cancel()
	changes, err := r.planObjects(ctx, entry)
	if err != nil {
		return err
	}
	// Custom resources go first and are waited for, because the operator that finalises them may be in the same step.
	for _, builtIn := range []bool{false, true} {
		others := func(c object.Change) bool { return c.Action != object.Delete || isBuiltIn(c.Ref) != builtIn }
		if err := r.deleteAll(ctx, slices.DeleteFunc(slices.Clone(changes), others)); err != nil {
			return err
		}
	}
	return nil
}

func (r remover) deleteAll(ctx context.Context, changes []object.Change) error {
	// An object that cannot be deleted does not stop the deletion of the others.
	var failures []error
	for _, change := range changes {
		err := volumes.BeforeDelete(ctx, r.client, change.Object, r.deleteVolumes)
		if err == nil {
			_, err = r.client.Delete(ctx, change.Ref, r.owner)
		}
		failures = append(failures, err)
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	for _, change := range changes {
		err := r.client.Wait(ctx, change.Ref, func(o *unstructured.Unstructured) (bool, string, error) {
			// An object that is not ours is a new one, which a controller has made under the same name.
			if o != nil && !object.OwnedBy(o, r.owner.ID) {
				return true, "", nil
			}
			return object.Gone(o)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
