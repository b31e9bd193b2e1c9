package driver

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
)

// What a file no longer has is removed only by the field manager that set it. So an object that Flux or Argo CD syncs is
// planned as that tool would apply it.
var (
	syncManagers = []string{"kustomize-controller", "argocd-controller"}
	// syncMarks are the labels and annotations that those tools add to what is in Git.
	syncMarks = []string{fluxName, fluxNamespace, argoTrackingID, argoInstance, "argocd.argoproj.io/installation-id"}
)

const (
	fluxName, fluxNamespace      = "kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace"
	argoTrackingID, argoInstance = "argocd.argoproj.io/tracking-id", "app.kubernetes.io/instance"
)

func syncEntries(o *unstructured.Unstructured) []metav1.ManagedFieldsEntry {
	return slices.DeleteFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return !slices.Contains(syncManagers, e.Manager) })
}

// dryRunSync returns what the tool that syncs a stored object would make of a manifest, or nil if no tool does.
func (d *Driver) dryRunSync(ctx context.Context, manifest, live *unstructured.Unstructured) (merged *unstructured.Unstructured, err error) {
	if live == nil {
		return nil, nil
	}
	entries := syncEntries(live)
	if len(entries) == 0 {
		return nil, nil
	}
	manifest = manifest.DeepCopy()
	manifest.SetLabels(withSyncMarks(manifest.GetLabels(), live.GetLabels()))
	manifest.SetAnnotations(withSyncMarks(manifest.GetAnnotations(), live.GetAnnotations()))
	kind, options := types.ApplyPatchType, metav1.PatchOptions{FieldManager: entries[0].Manager, DryRun: []string{metav1.DryRunAll}, Force: new(true)}
	patch, err := json.Marshal(manifest)
	// Argo CD applies on the client's side by default, as kubectl does.
	if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Operation == metav1.ManagedFieldsOperationApply }) {
		kind, options.Force = types.MergePatchType, nil
		patch, err = clientSidePatch(manifest, live)
	}
	if err != nil {
		return nil, err
	}
	err = d.admin.Do(ctx, object.RefOf(live), func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		merged, err = r.Patch(ctx, live.GetName(), kind, patch, options)
		return err
	})
	if object.IsRefusal(err) {
		return nil, fieldProblems(err)
	}
	return merged, err
}

// clientSidePatch returns the patch that "kubectl apply" would send, apart from its own annotation.
func clientSidePatch(manifest, live *unstructured.Unstructured) ([]byte, error) {
	// Without the map, the patch would remove all annotations, and not only those that have left the file.
	if manifest.GetAnnotations() == nil {
		manifest.SetAnnotations(map[string]string{})
	}
	wanted, wantedErr := json.Marshal(manifest)
	current, currentErr := json.Marshal(live)
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), wanted, current)
	return patch, errors.Join(wantedErr, currentErr, err)
}

func withSyncMarks(given, live map[string]string) map[string]string {
	marks := maps.Clone(live)
	maps.DeleteFunc(marks, func(key, _ string) bool { return !slices.Contains(syncMarks, key) })
	if len(marks) == 0 {
		return given
	}
	maps.Copy(marks, given)
	return marks
}

// planObject returns the change that storing a manifest would make, and the object that it would give.
func (d *Driver) planObject(ctx context.Context, manifest *unstructured.Unstructured) (object.Change, *unstructured.Unstructured, error) {
	live, err := d.admin.Find(ctx, object.RefOf(manifest))
	if err != nil {
		return object.Change{}, nil, err
	}
	if manifest, err = withStoredSpelling(manifest, live); err != nil {
		return object.Change{}, nil, err
	}
	merged, err := d.dryRunSync(ctx, manifest, live)
	if merged == nil && err == nil {
		merged, err = d.serverSideApply(ctx, manifest, metav1.DryRunAll)
	}
	if err != nil {
		return object.Change{}, nil, err
	}
	return (&recordChange{manifest: manifest, live: live, diff: object.DiffObjects(live, merged)}).summary(), merged, nil
}

// prepareRecordAsSynced is prepareRecord for a plan. Its result must not be stored.
func (d *Driver) prepareRecordAsSynced(ctx context.Context, record *v1.WorkloadCluster) (*recordChange, error) {
	manifest, err := recordManifest(record)
	if err != nil {
		return nil, err
	}
	live, err := d.admin.Find(ctx, object.RefOf(manifest))
	if err != nil {
		return nil, err
	}
	synced, err := withStoredSpelling(manifest, live)
	if err != nil {
		return nil, err
	}
	merged, err := d.dryRunSync(ctx, synced, live)
	if err != nil {
		return nil, err
	}
	if merged == nil || live.GetDeletionTimestamp() != nil {
		return d.dryRun(ctx, manifest, nil)
	}
	change := &recordChange{manifest: manifest, live: live, record: &v1.WorkloadCluster{}, diff: object.DiffObjects(live, merged)}
	return change, object.Into(merged, change.record)
}
