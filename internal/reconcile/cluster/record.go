package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// RecordRef names a record.
func RecordRef(key types.NamespacedName) object.Ref {
	return object.NewRef(gvr.WorkloadCluster, key.Namespace, key.Name)
}

// Get reads a record.
func (e *Engine) Get(ctx context.Context, key types.NamespacedName) (*v1.WorkloadCluster, error) {
	record := &v1.WorkloadCluster{}
	if err := e.Admin.GetInto(ctx, RecordRef(key), record); err != nil {
		return nil, err
	}
	return record, nil
}

// getRecent is like Get, but prefers the Cache's record, which may be out of date and must not be modified.
func (e *Engine) getRecent(ctx context.Context, key types.NamespacedName) (*v1.WorkloadCluster, error) {
	if record := e.Cache.record(key); record != nil {
		return record, nil
	}
	return e.Get(ctx, key)
}

func keyOf(record *v1.WorkloadCluster) types.NamespacedName {
	return types.NamespacedName{Namespace: record.Namespace, Name: record.Name}
}

// errStale ends a run whose record has changed or gone.
var errStale = errors.New("the record changed")

// changed reports whether live is gone, is another record of the same name, or has another spec. Deletion also raises the generation.
func changed(record *v1.WorkloadCluster, live *unstructured.Unstructured) bool {
	return live == nil || live.GetUID() != record.UID || live.GetGeneration() != record.Generation
}

// storedRecord edits one generation of a record, and returns errStale once there is another. Each write is conditional
// on the copy that it was made from, so none needs a read before it.
type storedRecord struct {
	admin *object.Client

	mu   sync.Mutex
	last *v1.WorkloadCluster
}

// latest returns the record as it was last read or written.
func (s *storedRecord) latest() *v1.WorkloadCluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last.DeepCopy()
}

// refresh reads the record again.
func (s *storedRecord) refresh(ctx context.Context) error {
	live, err := s.admin.Find(ctx, RecordRef(keyOf(s.latest())))
	if err != nil {
		return err
	}
	return s.setLatest(live)
}

func (s *storedRecord) setLatest(live *unstructured.Unstructured) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if changed(s.last, live) {
		return errStale
	}
	record := &v1.WorkloadCluster{}
	if err := object.Into(live, record); err != nil {
		return err
	}
	s.last = record
	return nil
}

// edit gives write a copy of the record. write returns the server's answer, or nil if it has nothing to change. After
// nil or a conflict, edit reads the record again and calls write once more.
func (s *storedRecord) edit(ctx context.Context, write func(*v1.WorkloadCluster) (*unstructured.Unstructured, error)) error {
	written, err := write(s.latest())
	if (written == nil && err == nil) || apierrors.IsConflict(err) || object.IsAbsent(err) {
		err = object.OnConflict(func() (err error) {
			err = s.refresh(ctx)
			if err == nil {
				written, err = write(s.latest())
			}
			return err
		})
	}
	if err != nil || written == nil {
		return err
	}
	return s.setLatest(written)
}

// editMetadata stores the changes that edit makes to the record's finalizers or ID. If there are none, it makes no request.
func (s *storedRecord) editMetadata(ctx context.Context, edit func(*metav1.ObjectMeta)) error {
	changes := func(record *v1.WorkloadCluster) bool {
		before := record.ObjectMeta.DeepCopy()
		edit(&record.ObjectMeta)
		return !slices.Equal(before.Finalizers, record.Finalizers) ||
			before.Annotations[v1.IDAnnotation] != record.Annotations[v1.IDAnnotation]
	}
	if !changes(s.latest()) {
		return nil
	}
	return s.edit(ctx, func(record *v1.WorkloadCluster) (*unstructured.Unstructured, error) {
		if !changes(record) {
			return nil, nil
		}
		var id any
		if value, set := record.Annotations[v1.IDAnnotation]; set {
			id = value
		}
		return s.admin.Merge(ctx, RecordRef(keyOf(record)), map[string]any{"metadata": map[string]any{
			"resourceVersion": record.ResourceVersion,
			"finalizers":      record.Finalizers,
			"annotations":     map[string]any{v1.IDAnnotation: id},
		}})
	})
}

// editStatus stores the changes that edit makes to the status, if there are any, and returns the record.
func (s *storedRecord) editStatus(ctx context.Context, edit func(*v1.WorkloadClusterStatus)) (*v1.WorkloadCluster, error) {
	err := s.edit(ctx, func(record *v1.WorkloadCluster) (written *unstructured.Unstructured, err error) {
		before := record.Status.DeepCopy()
		edit(&record.Status)
		if equality.Semantic.DeepEqual(*before, record.Status) {
			return nil, nil
		}
		record.SetGroupVersionKind(gvr.WorkloadCluster) // An informer's record has none.
		next := &unstructured.Unstructured{}
		next.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(record)
		if err != nil {
			return nil, err
		}
		err = s.admin.Do(ctx, RecordRef(keyOf(record)), func(ctx context.Context, records dynamic.ResourceInterface) (err error) {
			written, err = records.UpdateStatus(ctx, next, metav1.UpdateOptions{FieldManager: object.FieldManager})
			return err
		})
		return written, err
	})
	if err != nil {
		return nil, err
	}
	return s.latest(), nil
}

// editSpec merges a patch into the spec. That makes a new generation, so it returns errStale.
func (s *storedRecord) editSpec(ctx context.Context, patch map[string]any) error {
	return s.edit(ctx, func(record *v1.WorkloadCluster) (*unstructured.Unstructured, error) {
		return s.admin.Merge(ctx, RecordRef(keyOf(record)), map[string]any{
			"metadata": map[string]any{"resourceVersion": record.ResourceVersion}, "spec": patch,
		})
	})
}
