package rancherhost

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/pkg/templates"
)

// The objects that register a driver and an extension.
var (
	Driver = object.Ref{APIVersion: "management.cattle.io/v3", Kind: "KontainerDriver", Name: "slipway"}
	Plugin = object.Ref{APIVersion: "catalog.cattle.io/v1", Kind: "UIPlugin", Namespace: "cattle-ui-plugin-system", Name: "slipway"}
)

// Prepare makes a cluster a Rancher's local cluster, with Rancher's namespaces and kinds. The status of a Cluster is a
// subresource from Rancher 2.15 on.
func Prepare(t testing.TB, local *object.Client, statusSubresource bool) {
	text := "{apiVersion: v1, kind: Namespace, metadata: {name: cattle-system}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: cattle-ui-plugin-system}}"
	for _, kind := range []string{"Cluster", "KontainerDriver", "GlobalRole", "GlobalRoleBinding", "UIPlugin"} {
		group, version, scope, subresources := "management.cattle.io", "v3", "Cluster", ""
		if kind == Plugin.Kind {
			group, version, scope = "catalog.cattle.io", "v1", "Namespaced"
		}
		if kind == "Cluster" && statusSubresource {
			subresources = "status: {}"
		}
		text += fmt.Sprintf(`
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s}, spec: {
  group: %[2]s, scope: %[3]s, names: {kind: %[4]s, plural: %[1]ss}, versions: [{name: %[5]s, served: true, storage: true,
    subresources: {%[6]s}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true} } }] } }`,
			strings.ToLower(kind), group, scope, kind, version, subresources)
	}
	objects, err := templates.Objects("rancher", text)
	require.NoError(t, err)
	for _, o := range objects {
		change, err := local.Apply(t.Context(), o, object.Owner{ID: "rancher"})
		require.NoError(t, err)
		require.NoError(t, local.WaitReady(t.Context(), change.Object))
	}
}

func field(o *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}
