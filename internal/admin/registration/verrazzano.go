package registration

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/pkg/object"
)

var managedClusterKind = schema.GroupVersionKind{Group: "clusters.verrazzano.io", Version: "v1alpha1", Kind: "VerrazzanoManagedCluster"}

// verrazzano creates a VerrazzanoManagedCluster in verrazzano-mc, the only namespace in which Verrazzano looks for them.
var verrazzano = system{
	kind: managedClusterKind,
	ref: func(r *Registrar) (object.Ref, error) {
		return object.NewRef(managedClusterKind, "verrazzano-mc", r.sharedName()), nil
	},
	register: func(ctx context.Context, r *Registrar, ref object.Ref, _ Target) error {
		description := fmt.Sprintf("Slipway cluster %s/%s", r.Record.Namespace, r.Record.Name)
		_, err := r.Admin.Apply(ctx, newObject(ref, map[string]any{"description": description}), r.Owner)
		return err
	},
}
