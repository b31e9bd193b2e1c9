package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/internal/entry/rancher/options"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Clusters returns the clusters that use the driver. It fails if Uninstall could not leave one of them in good order.
func Clusters(ctx context.Context, local *object.Client) (clusters []*management.Cluster, err error) {
	all, err := local.List(ctx, management.ClusterKind, "", "")
	problems := []error{err}
	for _, live := range all {
		cluster := &management.Cluster{}
		if err := object.Into(live, cluster); err != nil {
			return nil, err
		}
		switch name := fmt.Sprintf("%s (%s)", cluster.Spec.DisplayName, cluster.Name); {
		case !cluster.UsesDriver():
		case cluster.DeletionTimestamp != nil:
			problems = append(problems, problem.New("Rancher is deleting the cluster %s, which takes the driver; wait for that", name))
		case cluster.Condition("Provisioned").Status != "True":
			problems = append(problems, problem.New("Rancher is still making the cluster %s, which takes the driver; wait for that, or delete it", name))
		default:
			clusters = append(clusters, cluster)
		}
	}
	return clusters, errors.Join(problems...)
}

// Uninstall turns the driver's clusters into imported ones, since Rancher shows an error for a cluster whose driver is missing.
// It then removes the server, the driver and the extension. The records and the operator stay. It can be run again.
func Uninstall(ctx context.Context, local *object.Client, clusters []*management.Cluster) error {
	records, err := rancherRecords(ctx, local)
	if err != nil {
		return err
	}
	// The server stops first, or it would flag each record whose cluster no longer uses the driver.
	if err := remove(ctx, local, object.NewRef(gvr.Deployment, v1.SystemNamespace, serverName)); err != nil {
		return err
	}
	err = local.WaitAll(ctx, gvr.Pod, v1.SystemNamespace, "app.kubernetes.io/name="+serverName, func(pods []*unstructured.Unstructured) (bool, string, error) {
		return len(pods) == 0, "the server's pod is still there", nil
	})
	if err != nil {
		return err
	}
	for _, cluster := range clusters {
		ofOthers := func(r *unstructured.Unstructured) bool {
			return r.GetAnnotations()[v1.RancherAnnotation] != cluster.Name
		}
		if err := makeImported(ctx, local, cluster.Name, slices.DeleteFunc(slices.Clone(records), ofOthers)); err != nil {
			return fmt.Errorf("making %s an imported cluster: %w", cluster.Spec.DisplayName, err)
		}
	}

	failures := []error{remove(ctx, local, management.Driver), remove(ctx, local, management.Plugin)}
	for _, kind := range []schema.GroupVersionKind{
		gvr.Service, management.GroupVersion.WithKind("GlobalRole"), roleBinding, rbacv1.SchemeGroupVersion.WithKind("Role"),
		rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), rbacv1.SchemeGroupVersion.WithKind("ClusterRole"), gvr.ServiceAccount,
	} {
		objects, err := local.List(ctx, kind, "", selector)
		failures = append(failures, err)
		for _, o := range objects {
			failures = append(failures, remove(ctx, local, object.RefOf(o)))
		}
	}
	return errors.Join(failures...)
}

func makeImported(ctx context.Context, local *object.Client, id string, records []*unstructured.Unstructured) error {
	annotate := func(ref object.Ref, annotations map[string]any) error {
		_, err := local.Merge(ctx, ref, map[string]any{"metadata": map[string]any{"annotations": annotations}})
		return object.IgnoreAbsent(err)
	}
	for _, record := range records {
		err := errors.Join(
			// Turtles does not import a Cluster with this annotation a second time.
			annotate(object.NewRef(capiCluster, record.GetNamespace(), record.GetName()), map[string]any{"imported": "true"}),
			annotate(object.RefOf(record), map[string]any{v1.RancherAnnotation: nil, management.UIDAnnotation: nil, options.LastAppliedAnnotation: nil}),
		)
		if err != nil {
			return err
		}
	}
	// The status changes first. Rancher then calls no driver for the cluster, whatever its options are.
	err := object.OnConflict(func() error {
		cluster, err := management.Find(ctx, local, id)
		if cluster == nil {
			return err
		}
		ours := func(c management.Condition) bool { return c.Type == management.ConditionReconciled }
		return management.MergeStatus(ctx, local, cluster, map[string]any{
			"driver": "imported", "conditions": slices.DeleteFunc(cluster.Status.Conditions, ours),
			"appliedSpec": map[string]any{"genericEngineConfig": nil}, "failedSpec": nil,
		})
	})
	if err != nil {
		return err
	}
	if err := remove(ctx, local, management.StateRef(id)); err != nil {
		return err
	}
	_, err = local.Merge(ctx, management.Ref(id), map[string]any{
		"metadata": map[string]any{"annotations": map[string]any{"ui.rancher/provider": nil, management.RecordAnnotation: nil}},
		"spec":     map[string]any{"genericEngineConfig": nil},
	})
	return object.IgnoreAbsent(err)
}
