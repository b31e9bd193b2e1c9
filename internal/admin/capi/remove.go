package capi

import (
	"context"
	"errors"
	"slices"
	"strings"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// StartRemoval deletes the Cluster and does not wait. Cluster API then deletes its machines and infrastructure.
func StartRemoval(ctx context.Context, admin *object.Client, owner object.Owner, state State) error {
	_, err := deleteCluster(ctx, admin, owner, state)
	return err
}

// Remove deletes the Cluster, waits until it is gone, and only then deletes the record's other objects. Providers need their
// credentials and templates until then.
func Remove(ctx context.Context, admin *object.Client, owner object.Owner, state State) error {
	change, err := deleteCluster(ctx, admin, owner, state)
	if err != nil {
		return err
	}
	switch change.Action {
	case object.Keep: // The Cluster has another owner now, and still needs the other objects.
		return Orphan(ctx, admin, owner, state)
	case object.Delete:
		if err := waitFor(ctx, admin, object.RefOf(change.Object), readiness.ClusterDeletion); err != nil {
			return err
		}
	}
	if err := deleteAndWait(ctx, admin, owner, filter(state.Objects, holdsCloudResources)); err != nil {
		return err
	}
	for _, ref := range slices.Backward(state.Objects) {
		if _, err := deleteOrDisown(ctx, admin, owner, ref); err != nil {
			return err
		}
	}
	return nil
}

func deleteCluster(ctx context.Context, admin *object.Client, owner object.Owner, state State) (object.Change, error) {
	if state.Cluster == nil {
		return object.Change{}, nil
	}
	live, err := GetCluster(ctx, admin, state.Cluster.Namespace, state.Cluster.Name)
	if err != nil {
		return object.Change{}, object.IgnoreAbsent(err)
	}
	if object.OwnedBy(live, owner.ID) && contract.Paused(live) && live.GetDeletionTimestamp() == nil {
		return object.Change{}, problem.New("%s is paused, and Cluster API would never finish deleting it; "+
			"resume it first, or set deletionPolicy to Orphan", state.Cluster)
	}
	return admin.Delete(ctx, object.RefOf(live), owner)
}

// holdsCloudResources reports whether an object represents something at the provider, which takes credentials to delete.
func holdsCloudResources(ref object.Ref) bool {
	suffixes := []string{"Cluster", "ControlPlane", "MachineDeployment", "MachinePool", "Machine"}
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(ref.Kind, suffix) })
}

// isKept reports whether an object may hold the data of others, in which case it is never deleted.
func isKept(ref object.Ref) bool {
	kind := ref.GroupVersionKind().GroupKind()
	return kind == gvr.Namespace.GroupKind() || kind == gvr.CRD.GroupKind() || kind == gvr.PersistentVolumeClaim.GroupKind()
}

func deleteOrDisown(ctx context.Context, admin *object.Client, owner object.Owner, ref object.Ref) (object.Change, error) {
	needed, err := neededByOrphan(ctx, admin, ref)
	if err != nil {
		return object.Change{}, err
	}
	if needed || isKept(ref) {
		return object.Change{Ref: ref, Action: object.Keep}, admin.Disown(ctx, ref, owner)
	}
	return admin.Delete(ctx, ref, owner)
}

// deleteAndWait deletes objects and waits until they are gone. Cluster API's own kinds go first, because it drains their
// Nodes and then deletes the provider's objects.
func deleteAndWait(ctx context.Context, admin *object.Client, owner object.Owner, refs []object.Ref) error {
	gone := func(o contract.Object) (bool, string, error) { return o == nil, readiness.ObjectDeletion(o), nil }
	for _, core := range []bool{true, false} {
		var deleting []object.Ref
		for _, ref := range refs {
			if (ref.GroupVersionKind().Group == contract.Group) != core {
				continue
			}
			change, err := deleteOrDisown(ctx, admin, owner, ref)
			if err != nil {
				return err
			}
			if change.Action == object.Delete {
				deleting = append(deleting, preferred(object.RefOf(change.Object)))
			}
		}
		for _, ref := range deleting {
			if err := admin.Wait(ctx, ref, gone); err != nil {
				return err
			}
		}
	}
	return nil
}

// orphanPrefix, followed by a former owner's ID, is an annotation on a shared object. Its value is the namespace and
// name of a Cluster that was orphaned and still needs the object.
const orphanPrefix = "orphan.slipway.dev/"

// Orphan removes the owner's annotation from every object and changes no spec, so that another record can adopt the cluster.
func Orphan(ctx context.Context, admin *object.Client, owner object.Owner, state State) error {
	var failures []error
	// The Cluster comes first, because an orphan annotation has effect only while its Cluster has no owner.
	if state.Cluster != nil {
		if err := admin.Disown(ctx, *state.Cluster, owner); err != nil {
			return err
		}
	}
	for _, ref := range state.Objects {
		err := markIfShared(ctx, admin, owner, ref, state.Cluster)
		if err == nil {
			err = admin.Disown(ctx, ref, owner)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// markIfShared adds the orphan annotation to a shared object, so that its last owner does not delete it while the orphaned
// cluster needs it.
func markIfShared(ctx context.Context, admin *object.Client, owner object.Owner, ref object.Ref, cluster *object.Ref) error {
	live, err := admin.FindAnyVersion(ctx, ref)
	if live == nil || cluster == nil || !object.OwnedBy(live, owner.ID) || !isShared(live) {
		return err
	}
	_, err = admin.Merge(ctx, object.RefOf(live), map[string]any{"metadata": map[string]any{
		"annotations": map[string]any{orphanPrefix + owner.ID: cluster.Namespace + "/" + cluster.Name},
	}})
	return err
}

// isShared reports whether several clusters use an object. An orphaned cluster counts, since it may be adopted again and
// then deleted.
func isShared(live contract.Object) bool {
	for key := range live.GetAnnotations() {
		if strings.HasPrefix(key, orphanPrefix) {
			return true
		}
	}
	return len(object.Owners(live)) > 1
}

// neededByOrphan reports whether an object was shared with a Cluster that still exists and that no record has adopted.
func neededByOrphan(ctx context.Context, admin *object.Client, ref object.Ref) (bool, error) {
	live, err := admin.FindAnyVersion(ctx, ref)
	if live == nil {
		return false, err
	}
	for key, value := range live.GetAnnotations() {
		namespace, name, named := strings.Cut(value, "/")
		if !named || !strings.HasPrefix(key, orphanPrefix) {
			continue
		}
		cluster, err := GetCluster(ctx, admin, namespace, name)
		switch {
		case object.IsAbsent(err):
		case err != nil:
			return false, err
		case len(object.Owners(cluster)) == 0:
			return true, nil
		}
	}
	return false, nil
}
