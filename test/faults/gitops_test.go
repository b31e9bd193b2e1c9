package faults

import (
	"context"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

func (sc *scenario) parse(manifests string) []*unstructured.Unstructured {
	objects, err := templates.Objects("manifests", manifests)
	require.NoError(sc, err)
	return objects
}

// apply applies objects as a GitOps controller does.
func (sc *scenario) apply(client *object.Client, objects ...*unstructured.Unstructured) {
	for _, o := range objects {
		require.NoError(sc, client.Do(sc.Context(), object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) error {
			_, err := r.Apply(ctx, o.GetName(), o, metav1.ApplyOptions{FieldManager: "gitops", Force: true})
			return err
		}))
	}
}

// delete begins the deletion of an object in the admin cluster, if it is there. It may be called in a clean-up.
func (sc *scenario) delete(ref object.Ref) {
	require.NoError(sc, object.IgnoreAbsent(sc.onAdmin.Do(context.Background(), ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
	})))
}

func (sc *scenario) recordRef() object.Ref {
	return object.NewRef(gvr.WorkloadCluster, sc.namespace, "shop")
}

// record returns nil if there is none.
func (sc *scenario) record() *v1.WorkloadCluster {
	record := &v1.WorkloadCluster{}
	err := sc.onAdmin.GetInto(sc.Context(), sc.recordRef(), record)
	if object.IsAbsent(err) {
		return nil
	}
	require.NoError(sc, err)
	return record
}

// runs reports whether the record is ready at a version or, for none, is gone.
func (sc *scenario) runs(version string) bool {
	record := sc.record()
	if record == nil {
		return version == ""
	}
	running := record.Status.Running.Platform
	return record.IsReady() && running != nil && running.Version == version
}
