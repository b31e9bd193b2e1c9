// Package records reads and watches the WorkloadClusters of a whole fleet, in memory and time that suit many thousands.
package records

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// pageSize bounds the memory that a list takes while it is decoded.
const pageSize = 500

// List returns the records that match a label selector, sorted by namespace and name. An empty namespace or selector means all.
func List(ctx context.Context, admin *object.Client, namespace, selector string) ([]v1.WorkloadCluster, error) {
	all := []v1.WorkloadCluster{}
	err := each(ctx, admin, namespace, selector, func(o *unstructured.Unstructured) error {
		all = append(all, v1.WorkloadCluster{})
		return object.Into(o, &all[len(all)-1])
	})
	return all, err
}

// ListLean is like List, but leaves out managedFields, which are half of a record.
func ListLean(ctx context.Context, admin *object.Client, namespace, selector string) (all []*v1.WorkloadCluster, err error) {
	err = each(ctx, admin, namespace, selector, func(o *unstructured.Unstructured) error {
		record, err := lean(o)
		all = append(all, record)
		return err
	})
	return all, err
}

func lean(o *unstructured.Unstructured) (*v1.WorkloadCluster, error) {
	unstructured.RemoveNestedField(o.Object, "metadata", "managedFields")
	record := &v1.WorkloadCluster{}
	return record, object.Into(o, record)
}

func each(ctx context.Context, admin *object.Client, namespace, selector string, do func(*unstructured.Unstructured) error) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
	for {
		var page *unstructured.UnstructuredList
		err := admin.Do(ctx, object.NewRef(gvr.WorkloadCluster, namespace, ""), func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
			page, err = r.List(ctx, options)
			return err
		})
		if err != nil {
			return fmt.Errorf("listing %s objects: %w", v1.WorkloadClusterKind, err)
		}
		for i := range page.Items {
			if err := do(&page.Items[i]); err != nil {
				return err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}
