package registration

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/object"
)

var clusterProfileKind = schema.GroupVersionKind{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Kind: "ClusterProfile"}

// clusterProfile creates a ClusterProfile of SIG Multicluster's inventory API, next to the record.
var clusterProfile = system{
	kind: clusterProfileKind,
	ref: func(r *Registrar) (object.Ref, error) {
		return object.NewRef(clusterProfileKind, r.Record.Namespace, r.Record.Name), nil
	},
	register: registerProfile,
}

func registerProfile(ctx context.Context, r *Registrar, ref object.Ref, target Target) error {
	profile := newObject(ref, map[string]any{"displayName": r.Record.Name, "clusterManager": map[string]any{"name": "slipway"}})
	labels := r.labels()
	labels["x-k8s.io/cluster-manager"] = "slipway"
	profile.SetLabels(labels)
	change, err := r.Admin.Apply(ctx, profile, r.Owner)
	if err != nil {
		return err
	}
	version, _, _ := unstructured.NestedString(change.Object.Object, "status", "version", "kubernetes")
	if version == target.KubernetesVersion {
		return nil
	}
	patch := map[string]any{"status": map[string]any{"version": map[string]any{"kubernetes": target.KubernetesVersion}}}
	_, err = r.Admin.Merge(ctx, change.Ref, patch, "status")
	return err
}
