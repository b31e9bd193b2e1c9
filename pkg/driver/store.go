package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/pkg/object"
)

var recordsResource = v1.GroupVersion.WithResource("workloadclusters").GroupResource()

// recordChange is a write of a record that the API server has accepted in a dry run.
type recordChange struct {
	// manifest is what to send. live is the stored record, or nil.
	manifest, live *unstructured.Unstructured
	// record is what would be stored. It has the CRD's defaults, and the fields that rollouts and holds own.
	record *v1.WorkloadCluster
	diff   string
	// emptied is true if the manifest empties a map within the values. See dropEmptyParts.
	emptied bool
	// revokes is true if live has an entry of spec.allow that the manifest lacks.
	revokes bool
	// conditional is true if the write must not overwrite an edit of the spec made since live was read.
	conditional bool
	// generations are the latest ones that this change's writes have made, with no one else's edit between them.
	generations history.Span
}

// stored notes the result of one of the change's writes, each of which makes at most one generation.
func (change *recordChange) stored(result *unstructured.Unstructured) {
	generation := result.GetGeneration()
	if generation > change.generations.To+1 {
		change.generations.From = generation
	}
	change.generations.To = generation
}

func (change *recordChange) changes() bool { return change.diff != "" }

// summary returns the change as a plan shows it.
func (change *recordChange) summary() object.Change {
	summary := object.Change{Ref: object.RefOf(change.manifest), Action: object.Unchanged, Diff: change.diff}
	if change.live == nil {
		summary.Action = object.Create
	} else if change.changes() {
		summary.Action = object.Update
	}
	return summary
}

// A precondition returns an error if the stored record, which is nil if there is none, must not be replaced.
type precondition func(live *unstructured.Unstructured) error

// prepareRecord works out how a record would be stored, and writes nothing. check may be nil.
func (d *Driver) prepareRecord(ctx context.Context, record *v1.WorkloadCluster, check precondition) (*recordChange, error) {
	manifest, err := recordManifest(record)
	if err == nil {
		err = d.checkAdmin(ctx)
	}
	if err != nil {
		return nil, err
	}
	return d.dryRun(ctx, manifest, check)
}

func recordManifest(record *v1.WorkloadCluster) (*unstructured.Unstructured, error) {
	if record.Name == "" || record.Namespace == "" {
		return nil, problem.Field("metadata", "a record needs a name and a namespace")
	}
	manifest, err := object.From(userFields(record))
	if err == nil {
		dropEmptyParts(manifest.Object)
	}
	return manifest, err
}

// dryRun has the API server merge a manifest with the stored record.
func (d *Driver) dryRun(ctx context.Context, manifest *unstructured.Unstructured, check precondition) (*recordChange, error) {
	live, err := d.admin.Find(ctx, object.RefOf(manifest))
	if err != nil {
		return nil, err
	}
	change := &recordChange{manifest: manifest, live: live, record: &v1.WorkloadCluster{}, conditional: check != nil}
	if change.conditional {
		if err := check(change.live); err != nil {
			return nil, err
		}
	}
	if change.live != nil && change.live.GetDeletionTimestamp() != nil {
		return nil, fmt.Errorf(`%s is being deleted; run "slipway delete %s" to finish that, then apply again`,
			object.RefOf(manifest), manifest.GetName())
	}
	merged, err := d.serverSideApply(ctx, manifest, metav1.DryRunAll)
	if err != nil {
		return nil, err
	}
	change.emptied = restoreEmptyMaps(manifest.Object, merged.Object)
	if err := d.checkDropped(ctx, change, merged); err != nil {
		return nil, err
	}
	if live != nil {
		change.generations = history.Span{From: live.GetGeneration(), To: live.GetGeneration()}
	}
	change.diff = object.DiffObjects(change.live, merged)
	return change, object.Into(merged, change.record)
}

// userFields returns a record without the fields that Slipway writes.
func userFields(record *v1.WorkloadCluster) *v1.WorkloadCluster {
	out := &v1.WorkloadCluster{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.WorkloadClusterKind},
		ObjectMeta: writtenMetadata(record.ObjectMeta),
		Spec:       record.Spec,
	}
	out.Spec.Assigned, out.Spec.Holds = nil, nil
	return out
}

func (d *Driver) serverSideApply(
	ctx context.Context, manifest *unstructured.Unstructured, dryRun ...string,
) (stored *unstructured.Unstructured, err error) {
	ref := object.RefOf(manifest)
	err = d.admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		stored, err = r.Apply(ctx, ref.Name, manifest, metav1.ApplyOptions{FieldManager: d.fieldManager, Force: true, DryRun: dryRun})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, noNamespaceError{problem.Field("metadata.namespace",
			`namespace %[1]q does not exist; create it with "kubectl create namespace %[1]s"`, ref.Namespace)}
	case object.IsRefusal(err):
		return nil, fieldProblems(err)
	case err != nil:
		return nil, fmt.Errorf("storing %s: %w", ref, err)
	}
	return stored, nil
}

// applyInto stores a manifest by server-side apply, and decodes the result.
func (d *Driver) applyInto(ctx context.Context, manifest *unstructured.Unstructured, into any) error {
	if err := d.checkAdmin(ctx); err != nil {
		return err
	}
	live, err := d.admin.Find(ctx, object.RefOf(manifest))
	if err != nil {
		return err
	}
	if manifest, err = withStoredSpelling(manifest, live); err != nil {
		return err
	}
	stored, err := d.serverSideApply(ctx, manifest)
	if err != nil {
		return err
	}
	return object.Into(stored, into)
}

// writtenMetadata returns the part of an object's metadata that its author writes.
func writtenMetadata(m metav1.ObjectMeta) metav1.ObjectMeta {
	annotations := maps.Clone(m.Annotations)
	delete(annotations, v1.IDAnnotation)
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Annotations: annotations}
}

type noNamespaceError struct{ error }

func (e noNamespaceError) Unwrap() error { return e.error }

// fieldProblems turns the API server's refusal into one problem for each field.
func fieldProblems(err error) error {
	var problems []error
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.Status().Details != nil {
		for _, cause := range status.Status().Details.Causes {
			if cause.Field != "" && cause.Field != "<nil>" {
				problems = append(problems, problem.Field(cause.Field, "%s", cause.Message))
			}
		}
	}
	if len(problems) == 0 {
		return problem.New("%v", err)
	}
	return errors.Join(problems...)
}

// unusedResourceVersion is one that no record can have, since the CRD was stored before any of them. A server-side apply
// with it creates a missing record, and conflicts with an existing one.
const unusedResourceVersion = "1"

// storeRecord writes the record. If that empties a map, it first removes the map, and then writes it back empty.
func (d *Driver) storeRecord(ctx context.Context, change *recordChange) error {
	if err := d.revokeConsents(ctx, change); err != nil {
		return err
	}
	if change.emptied {
		first := change.manifest.DeepCopy()
		dropEmptyMaps(first.Object)
		if err := d.write(ctx, change, first); err != nil {
			return err
		}
	}
	if err := d.write(ctx, change, change.manifest); err != nil || len(change.record.Spec.Allow) == 0 {
		return err
	}
	return d.disownConsents(ctx, object.RefOf(change.manifest))
}

// write applies a manifest. It retries a conditional write after a conflict, unless someone has edited the spec.
func (d *Driver) write(ctx context.Context, change *recordChange, manifest *unstructured.Unstructured) error {
	if !change.conditional {
		stored, err := d.serverSideApply(ctx, manifest)
		if err == nil {
			change.stored(stored)
		}
		return err
	}
	var editedErr error
	err := object.OnConflict(func() error {
		stored, conflict := d.serverSideApply(ctx, withResourceVersion(manifest, change.live))
		if conflict == nil {
			change.stored(stored)
		}
		if !apierrors.IsConflict(conflict) {
			change.live = stored
			return conflict
		}
		check := mustNotExist
		if change.live != nil {
			check = mustBeUneditedSince(change.live)
		}
		now, err := d.dryRun(ctx, manifest, nil)
		if err != nil {
			return err
		}
		change.live = now.live
		if !now.changes() {
			return nil // An earlier request may have succeeded, with its response lost.
		}
		editedErr = check(now.live)
		if editedErr != nil {
			return nil
		}
		return conflict
	})
	return cmp.Or(editedErr, err)
}

// withResourceVersion returns a manifest that the API server accepts only if the stored record has not changed since
// live was read. If live is nil, no record may be stored.
func withResourceVersion(manifest, live *unstructured.Unstructured) *unstructured.Unstructured {
	out := manifest.DeepCopy()
	out.SetResourceVersion(unusedResourceVersion)
	if live != nil {
		out.SetUID(live.GetUID())
		out.SetResourceVersion(live.GetResourceVersion())
	}
	return out
}

func mustNotExist(live *unstructured.Unstructured) error {
	if live != nil {
		return apierrors.NewAlreadyExists(recordsResource, live.GetName())
	}
	return nil
}

// mustBeUneditedSince refuses a record that is gone, or whose spec has changed since it was read. It compares generations,
// because each write of the status changes the resourceVersion. If read has no UID, any spec passes.
func mustBeUneditedSince(read metav1.Object) precondition {
	return func(live *unstructured.Unstructured) error {
		switch {
		case live == nil:
			return apierrors.NewNotFound(recordsResource, read.GetName())
		case read.GetUID() != "" && (live.GetUID() != read.GetUID() || live.GetGeneration() != read.GetGeneration()):
			return apierrors.NewConflict(recordsResource, read.GetName(),
				errors.New("it was edited since it was read; read it again, and repeat your change"))
		}
		return nil
	}
}

// dropEmptyParts removes from a record's manifest the empty maps that mean the same when they are absent.
//
// If a server-side apply sends an empty map whose keys the same manager set before, the API server makes it null. A typed
// field then refuses the record, and within values the null would replace the platform's default.
func dropEmptyParts(record map[string]any) {
	spec := mapAt(record, "spec")
	platform := mapAt(spec, "platform")
	overrides := mapAt(platform, "overrides")
	for step := range overrides {
		dropIfEmpty(mapAt(overrides, step), "values")
		dropIfEmpty(overrides, step)
	}
	dropIfEmpty(platform, "overrides")
	dropIfEmpty(platform, "values")
	dropIfEmpty(spec, "controlPlane")
}

// dropEmptyMaps removes every map that holds nothing but empty maps.
func dropEmptyMaps(m map[string]any) {
	for key := range m {
		dropEmptyMaps(mapAt(m, key))
		dropIfEmpty(m, key)
	}
}

// restoreEmptyMaps puts back in merged each empty map of sent that became null, and reports whether there was one.
func restoreEmptyMaps(sent, merged map[string]any) (found bool) {
	for key, value := range merged {
		switch given := mapAt(sent, key); {
		case given == nil:
		case value == nil && len(given) == 0:
			merged[key], found = map[string]any{}, true
		default:
			found = restoreEmptyMaps(given, mapAt(merged, key)) || found
		}
	}
	return found
}

func dropIfEmpty(m map[string]any, key string) {
	if child := mapAt(m, key); child != nil && len(child) == 0 {
		delete(m, key)
	}
}

func mapAt(m map[string]any, key string) map[string]any {
	child, _ := m[key].(map[string]any)
	return child
}
