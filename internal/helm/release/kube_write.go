package release

import (
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/pkg/object"
)

// Create creates hooks, and objects that Helm has found to be absent.
func (k *kubeClient) Create(list kube.ResourceList, _ ...kube.ClientCreateOption) (*kube.Result, error) {
	w := newWriter(k.target, k.method, nil, nil)
	for _, batch := range batchesByKind(list) {
		err := forEach(batch, func(_ int, info *resource.Info) (err error) {
			var live *unstructured.Unstructured
			// Helm deletes other hooks before it runs them again, but not a CRD, so this one may exist.
			if isCRD(objectOf(info)) && isHook(objectOf(info)) {
				live, err = k.target.cluster.find(k.ctx, objectOf(info))
			}
			if err != nil {
				return err
			}
			return k.update(w, info, live)
		})
		if err != nil {
			return nil, err
		}
	}
	return &kube.Result{Created: list}, nil
}

// Update creates or updates the targets, and then prunes the originals that are not among them.
func (k *kubeClient) Update(originals, targets kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	w := newWriter(k.target, k.method, objectsIn(originals), objectsIn(targets))
	result := &kube.Result{}
	dropped := without(objectsIn(originals), objectsIn(targets))
	for _, batch := range batchesByKind(targets) {
		created := make([]bool, len(batch))
		err := forEach(batch, func(i int, info *resource.Info) error {
			live, err := k.target.cluster.find(k.ctx, objectOf(info))
			if err != nil {
				return err
			}
			created[i] = live == nil
			return k.update(w, info, live)
		})
		for i, info := range batch {
			if created[i] {
				result.Created = append(result.Created, info)
			}
		}
		if err != nil {
			return result, err
		}
	}
	return result, k.prune(dropped, hasKeepPolicy)
}

// update writes one object. live is nil if the object is absent.
func (k *kubeClient) update(w writer, info *resource.Info, live *unstructured.Unstructured) error {
	t, desired := k.target, objectOf(info)
	if k.keepCRDs && live != nil && isCRD(live) {
		info.Object = live
		return nil
	}
	keep, err := keepCRDAndReport(k.ctx, t, desired, live)
	if keep || err != nil {
		info.Object = live
		return err
	}
	if err := markTakenOver(k.ctx, t, live); err != nil {
		return err
	}
	annotateCRD(desired, t.Chart)
	// A rollback keeps the replicas that a failed upgrade added, if their claims would be deleted with them.
	if k.remediation != nil && volumes.CheckScale(k.ctx, live, desired, false) != nil {
		copyPath(desired.Object, live.Object, ReplicasPath)
	}
	result, err := w.write(k.ctx, desired, live)
	if err == nil {
		info.Object, info.Name = result, result.GetName()
	}
	return err
}

// Delete is called by Helm for uninstalls, hooks and cleanupOnFail.
func (k *kubeClient) Delete(list kube.ResourceList, propagation metav1.DeletionPropagation) (*kube.Result, []error) {
	// Helm's uninstall looks for the keep policy only in the manifest. KeepFromHelm sets it on the live object.
	keep := func(live *unstructured.Unstructured) bool {
		return hasKeepPolicy(live) && !isHook(live) && !volumes.Is(live)
	}
	for _, batch := range batchesByKind(list) {
		k.deleteErr = forEach(batch, func(_ int, info *resource.Info) error { return k.delete(objectOf(info), propagation, keep) })
		if k.deleteErr != nil {
			return nil, []error{k.deleteErr}
		}
	}
	if k.afterDelete != nil {
		k.deleteErr = k.afterDelete(list)
		if k.deleteErr != nil {
			return nil, []error{k.deleteErr}
		}
	}
	return &kube.Result{Deleted: list}, nil
}

func (k *kubeClient) prune(dropped []*unstructured.Unstructured, keep func(live *unstructured.Unstructured) bool) error {
	return forEach(dropped, func(_ int, o *unstructured.Unstructured) error {
		return k.delete(o, metav1.DeletePropagationBackground, keep)
	})
}

// pruneRevisions deletes the objects of earlier revisions that the current one lacks. Helm compares only two
// revisions, and so misses the objects that only a failed revision had.
func (k *kubeClient) pruneRevisions(earlier []*helmrelease.Release, current *helmrelease.Release) error {
	if len(earlier) == 0 {
		return nil
	}
	wanted, err := k.target.cluster.objectsOf(k.ctx, current)
	if err != nil {
		return err
	}
	had, err := k.target.cluster.objectsOf(k.ctx, earlier...)
	if err != nil {
		return err
	}
	return k.prune(without(had, wanted), func(live *unstructured.Unstructured) bool {
		_, annotated := releaseOf(live) // A revision that failed early may never have applied the object.
		return !annotated || hasKeepPolicy(live)
	})
}

// delete is the only function that deletes a release's objects. Besides those for which keep is true, it keeps the
// objects that are protected, that another release has now, or that a remediation must not delete.
func (k *kubeClient) delete(o *unstructured.Unstructured, propagation metav1.DeletionPropagation,
	keep func(live *unstructured.Unstructured) bool,
) error {
	t := k.target
	live, err := t.cluster.find(k.ctx, o)
	if err != nil || live == nil {
		return err
	}
	ref := object.RefOf(live)
	kept := keep(live) || t.options.protects(live) && !k.forTests || inOtherRelease(live, t.Spec.ReleaseName, k.namespace) ||
		k.remediation != nil && k.remediation.keeps(live)

	k.mu.Lock()
	k.deleted[identityOf(live)] = live.GetUID()
	if kept {
		delete(k.deleted, identityOf(live))
		k.kept = append(k.kept, ref.String())
	}
	k.mu.Unlock()
	if kept {
		return nil
	}
	if !k.forTests {
		if err := volumes.BeforeDelete(k.ctx, t.cluster.client, live, t.options.DeleteVolumes && k.remediation == nil); err != nil {
			return err
		}
	}
	err = t.cluster.client.Do(k.ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: &propagation})
	})
	if err != nil && !object.IsAbsent(err) {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}

// batchesByKind splits a list, which Helm has sorted by kind, into batches whose objects may be written concurrently.
func batchesByKind(list kube.ResourceList) (batches []kube.ResourceList) {
	for len(list) > 0 {
		end := slices.IndexFunc(list, func(info *resource.Info) bool { return objectOf(info).GetKind() != objectOf(list[0]).GetKind() })
		if end < 0 {
			end = len(list)
		}
		batches, list = append(batches, list[:end]), list[end:]
	}
	return batches
}
