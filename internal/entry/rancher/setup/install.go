// Package setup installs Slipway in Rancher, checks that installation, and removes it. The objects are the Helm chart's.
package setup

import (
	"context"
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/entry/rancher/management"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	defaultNamespace = "rancher-clusters"
	// selector matches the chart's objects for Rancher.
	selector = "app.kubernetes.io/name=slipway,app.kubernetes.io/component=rancher"
	// serverName is the name of the server's Deployment and of its service account.
	serverName = "slipway-rancher"
	userRole   = "slipway-user"
)

var roleBinding = rbacv1.SchemeGroupVersion.WithKind("RoleBinding")

// RequireRancher fails unless the cluster is a Rancher's local cluster.
func RequireRancher(local *object.Client) error {
	_, err := local.Mapper().Find(management.Driver.GroupVersionKind())
	if object.IsAbsent(err) {
		return problem.New("the cluster at %s does not run Rancher; choose Rancher's local cluster with --kubeconfig or --context", local.Config().Host)
	}
	return err
}

// Namespaces returns the namespaces to open to Rancher: the wanted ones, or else those that are open already, or else the
// default. It refuses to close one that has the record of a cluster in Rancher.
func Namespaces(ctx context.Context, local *object.Client, wanted []string) ([]string, error) {
	driver, err := local.Find(ctx, management.Driver)
	if err != nil {
		return nil, err
	}
	open := []string{defaultNamespace}
	if driver != nil && driver.GetAnnotations()[management.NamespacesAnnotation] != "" {
		open = strings.Split(driver.GetAnnotations()[management.NamespacesAnnotation], ",")
	}
	if len(wanted) == 0 {
		return open, nil
	}
	records, err := rancherRecords(ctx, local)
	for _, record := range records {
		if namespace := record.GetNamespace(); slices.Contains(open, namespace) && !slices.Contains(wanted, namespace) {
			return nil, problem.New("namespace %s has the record of a cluster in Rancher, %s; keep it in the list", namespace, record.GetName())
		}
	}
	return wanted, err
}

// CreateNamespaces makes those that are missing. Nothing here ever deletes one, which would destroy its clusters.
func CreateNamespaces(ctx context.Context, local *object.Client, namespaces []string) error {
	for _, name := range namespaces {
		ref := object.NewRef(gvr.Namespace, "", name)
		err := local.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
			namespace := map[string]any{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": map[string]any{"name": name}}
			_, err := r.Create(ctx, &unstructured.Unstructured{Object: namespace}, metav1.CreateOptions{})
			return err
		})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// Prune deletes the server's bindings that are not among the installed objects. It also deletes the token that never expired,
// which v0.1.0 made for the same service account.
func Prune(ctx context.Context, local *object.Client, installed []*unstructured.Unstructured) error {
	bindings, err := local.List(ctx, roleBinding, "", selector)
	failures := []error{err, remove(ctx, local, object.NewRef(gvr.Secret, v1.SystemNamespace, serverName))}
	for _, binding := range bindings {
		if ref := object.RefOf(binding); !slices.ContainsFunc(installed, func(o *unstructured.Unstructured) bool { return ref.Same(object.RefOf(o)) }) {
			failures = append(failures, remove(ctx, local, ref))
		}
	}
	return errors.Join(failures...)
}

// rancherRecords lists the records that were made for Rancher.
func rancherRecords(ctx context.Context, local *object.Client) ([]*unstructured.Unstructured, error) {
	records, err := local.List(ctx, gvr.WorkloadCluster, "", "")
	others := func(record *unstructured.Unstructured) bool {
		return record.GetAnnotations()[v1.RancherAnnotation] == ""
	}
	return slices.DeleteFunc(records, others), object.IgnoreAbsent(err)
}

// remove deletes an object, whichever tool made it.
func remove(ctx context.Context, local *object.Client, ref object.Ref) error {
	return object.IgnoreAbsent(local.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
	}))
}
