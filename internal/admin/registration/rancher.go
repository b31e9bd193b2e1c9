package registration

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// autoImportLabel tells Rancher Turtles whether to import a Cluster. On the Cluster it overrides the namespace's.
const autoImportLabel = "cluster-api.cattle.io/rancher-auto-import"

// rancher labels the Cluster, so that Rancher Turtles imports it.
var rancher = system{
	kind: schema.GroupVersionKind{Group: "provisioning.cattle.io", Version: "v1", Kind: "Cluster"},
	ref: func(r *Registrar) (object.Ref, error) {
		mapping, err := r.Admin.Mapper().Find(schema.GroupVersionKind{Group: "cluster.x-k8s.io", Kind: "Cluster"})
		if err != nil {
			return object.Ref{}, fmt.Errorf("finding the Cluster to register with Rancher: %w", err)
		}
		return object.NewRef(mapping.GroupVersionKind, r.Record.Namespace, r.ClusterName), nil
	},
	register: func(ctx context.Context, r *Registrar, cluster object.Ref, _ Target) error {
		return setAutoImport(ctx, r.Admin, cluster, true)
	},
	revert: func(ctx context.Context, r *Registrar, cluster object.Ref) error {
		return object.IgnoreAbsent(setAutoImport(ctx, r.Admin, cluster, false))
	},
	validate: func(r *Registrar) error {
		switch {
		case madeByRancher(r.Record):
			return problem.Field("spec.register", "Rancher made this cluster, and would list it twice; remove Rancher")
		case r.ClusterName == "":
			return problem.Field("spec.register",
				"Rancher imports only Cluster API clusters this way; remove Rancher, or use existing.cluster")
		}
		return nil
	},
}

// setAutoImport sets the label to "true", or removes it if it is "true".
func setAutoImport(ctx context.Context, admin *object.Client, cluster object.Ref, on bool) error {
	live, err := admin.Get(ctx, cluster)
	if err != nil || (live.GetLabels()[autoImportLabel] == "true") == on {
		return err
	}
	labels := map[string]any{autoImportLabel: nil}
	if on {
		labels[autoImportLabel] = "true"
	}
	_, err = admin.Merge(ctx, cluster, map[string]any{"metadata": map[string]any{"labels": labels}})
	return err
}

func madeByRancher(record *v1.WorkloadCluster) bool {
	return record.Annotations[v1.RancherAnnotation] != ""
}

// PreventReimport labels the manifest of a Cluster that was created through Rancher, so that Turtles does not import it a
// second time.
func PreventReimport(record *v1.WorkloadCluster, cluster *unstructured.Unstructured) error {
	if !madeByRancher(record) {
		return nil
	}
	return unstructured.SetNestedField(cluster.Object, "false", "metadata", "labels", autoImportLabel)
}
