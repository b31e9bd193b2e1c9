package yamlfile

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/internal/problem"
)

// DecodeKind is Decode for an object of one kind. It first drops what a server and kubectl add, status included, so
// that the output of "kubectl get" can be applied again.
func (d *Document) DecodeKind(want schema.GroupVersionKind, into any) error {
	for _, header := range [][2]string{{"kind", want.Kind}, {"apiVersion", want.GroupVersion().String()}} {
		switch field, got := header[0], d.Scalar(header[0]); got {
		case header[1]:
		case "":
			return d.Locate(problem.Field(field, `is missing; add "%s: %s"`, field, header[1]))
		default:
			return d.Locate(problem.Field(field, "is %q, but must be %s", got, header[1]))
		}
	}
	d.Remove("status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink",
		"managedFields", "ownerReferences", "annotations[kubectl.kubernetes.io/last-applied-configuration]",
	} {
		d.Remove("metadata." + field)
	}
	return d.Decode(into)
}
