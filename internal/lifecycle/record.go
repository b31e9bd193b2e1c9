package lifecycle

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/object"
)

// errStale ends a run whose record has changed or gone.
var errStale = errors.New("the record changed")

// reread returns the record as it now is, or errStale if it is no longer the one that the run began with.
func reread(ctx context.Context, admin *object.Client, began *v1.WorkloadCluster) (*unstructured.Unstructured, *v1.WorkloadCluster, error) {
	live, err := admin.Get(ctx, RecordRef(keyOf(began)))
	if object.IsAbsent(err) || (err == nil && changed(began, live)) {
		return nil, nil, errStale
	}
	if err != nil {
		return nil, nil, err
	}
	record := &v1.WorkloadCluster{}
	return live, record, object.Into(live, record)
}

// changed reports whether live is another record than began, or has another spec. Deletion also raises the generation.
func changed(began *v1.WorkloadCluster, live *unstructured.Unstructured) bool {
	return live == nil || live.GetUID() != began.UID || live.GetGeneration() != began.Generation
}

// editMetadata changes the record's finalizers or ID, and writes only if edit changed them.
func (r *run) editMetadata(ctx context.Context, edit func(*metav1.ObjectMeta)) error {
	differs := func(before *metav1.ObjectMeta) (*metav1.ObjectMeta, bool) {
		after := before.DeepCopy()
		edit(after)
		return after, !slices.Equal(before.Finalizers, after.Finalizers) || before.Annotations[v1.IDAnnotation] != after.Annotations[v1.IDAnnotation]
	}
	if _, needed := differs(&r.record.ObjectMeta); !needed {
		return nil
	}
	return object.OnConflict(func() error {
		_, record, err := reread(ctx, r.admin, r.record)
		if err != nil {
			return err
		}
		after, needed := differs(&record.ObjectMeta)
		if !needed {
			return nil
		}
		var id any
		if value, set := after.Annotations[v1.IDAnnotation]; set {
			id = value
		}
		_, err = r.admin.Merge(ctx, RecordRef(keyOf(record)), map[string]any{"metadata": map[string]any{
			"resourceVersion": record.ResourceVersion,
			"finalizers":      after.Finalizers,
			"annotations":     map[string]any{v1.IDAnnotation: id},
		}})
		return err
	})
}

// editStatus stores the status as edit leaves it, if that is a change, and returns the record.
func editStatus(ctx context.Context, admin *object.Client, began *v1.WorkloadCluster, edit func(*v1.WorkloadClusterStatus)) (*v1.WorkloadCluster, error) {
	var result *v1.WorkloadCluster
	err := object.OnConflict(func() error {
		live, record, err := reread(ctx, admin, began)
		if err != nil {
			return err
		}
		result = record.DeepCopy()
		if edit(&result.Status); equality.Semantic.DeepEqual(record.Status, result.Status) {
			return nil
		}
		if live.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&result.Status); err != nil {
			return err
		}
		return admin.Do(ctx, object.RefOf(live), func(ctx context.Context, records dynamic.ResourceInterface) error {
			stored, err := records.UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: object.FieldManager})
			if err == nil {
				result.ResourceVersion = stored.GetResourceVersion()
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}
