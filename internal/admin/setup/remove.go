package setup

import (
	"context"
	"errors"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// chartSelector selects the objects of the operator's chart. Those that "slipway init" applied have the owner initOwner.
	chartSelector = "app.kubernetes.io/name=slipway"
	initOwner     = "slipway"
)

// chartKinds are the chart's kinds, apart from Deployment.
var chartKinds = []schema.GroupVersionKind{
	rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
	rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), rbacv1.SchemeGroupVersion.WithKind("Role"),
	gvr.Service, gvr.ServiceAccount, gvr.ConfigMap, {Group: "monitoring.coreos.com", Version: "v1", Kind: "PrometheusRule"},
}

// CheckRemove refuses while Rancher needs Slipway, or while Helm has the operator.
func CheckRemove(ctx context.Context, admin *object.Client) error {
	deployments, err := admin.List(ctx, gvr.Deployment, v1.SystemNamespace, "")
	for _, o := range deployments {
		if o.GetLabels()["app.kubernetes.io/component"] == "rancher" {
			return problem.New(`Slipway is a cluster driver of Rancher; run "slipway rancher uninstall" first`)
		}
	}
	for _, o := range deployments {
		if release := o.GetAnnotations()["meta.helm.sh/release-name"]; release != "" && o.GetLabels()["app.kubernetes.io/name"] == "slipway" {
			return problem.New(`Helm installed the operator; run "helm uninstall %s -n %s" first`,
				release, o.GetAnnotations()["meta.helm.sh/release-namespace"])
		}
	}
	return err
}

// StopOperator deletes the operator's Deployments, and waits until their pods have gone.
func StopOperator(ctx context.Context, admin *object.Client) error {
	if err := removeChartObjects(ctx, admin, gvr.Deployment); err != nil {
		return err
	}
	return admin.WaitAll(ctx, gvr.Pod, v1.SystemNamespace, chartSelector, func(pods []*unstructured.Unstructured) (bool, string, error) {
		return len(pods) == 0, "the operator's pod is still there; if something else deploys it, remove it there", nil
	})
}

// DeleteRecordCRD begins to delete the CRD of records, which stays until their finalizers have gone.
func DeleteRecordCRD(ctx context.Context, admin *object.Client) error {
	return remove(ctx, admin, object.NewRef(gvr.CRD, "", "workloadclusters."+v1.GroupVersion.Group))
}

// Remove deletes all that Run and the operator's chart installed, and Slipway's state. No record may be left. The namespace stays
// if it holds anything else, which Remove returns.
func Remove(ctx context.Context, admin *object.Client) (kept []object.Ref, _ error) {
	objects, err := Objects()
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		if o.GroupVersionKind() == gvr.Namespace {
			continue
		}
		if err := remove(ctx, admin, object.RefOf(o)); err != nil {
			return nil, err
		}
		if err := admin.Wait(ctx, object.RefOf(o), object.Gone); err != nil {
			return nil, err
		}
	}
	if err := removeChartObjects(ctx, admin, chartKinds...); err != nil {
		return nil, err
	}
	return removeNamespace(ctx, admin)
}

func removeChartObjects(ctx context.Context, admin *object.Client, kinds ...schema.GroupVersionKind) error {
	var failures []error
	for _, kind := range kinds {
		all, err := admin.List(ctx, kind, "", chartSelector)
		failures = append(failures, object.IgnoreAbsent(err))
		for _, o := range all {
			if object.OwnedBy(o, initOwner) {
				failures = append(failures, remove(ctx, admin, object.RefOf(o)))
			}
		}
	}
	return errors.Join(failures...)
}

// removeNamespace looks at every kind, because a record in Slipway's namespace has its Cluster there, and deleting that would
// destroy the machines.
func removeNamespace(ctx context.Context, admin *object.Client) (kept []object.Ref, _ error) {
	lists, err := admin.Discovery().ServerPreferredNamespacedResources()
	if err != nil {
		return nil, err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		for _, resource := range list.APIResources {
			all, err := admin.List(ctx, schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind), v1.SystemNamespace, "")
			if object.IgnoreAbsent(err) != nil {
				return nil, err
			}
			for _, o := range slices.DeleteFunc(all, goesByItself) {
				if !isState(o) {
					kept = append(kept, object.RefOf(o))
				} else if err := remove(ctx, admin, object.RefOf(o)); err != nil {
					return nil, err
				}
			}
		}
	}
	if len(kept) > 0 {
		slices.SortFunc(kept, func(a, b object.Ref) int { return strings.Compare(a.String(), b.String()) })
		return kept, nil
	}
	return nil, remove(ctx, admin, object.NewRef(gvr.Namespace, "", v1.SystemNamespace))
}

// goesByItself reports whether Kubernetes made an object, or will collect it with its owner.
func goesByItself(o *unstructured.Unstructured) bool {
	kind := o.GetKind()
	return kind == "Event" || kind == "Endpoints" || len(o.GetOwnerReferences()) > 0 && slices.Contains([]string{"ReplicaSet", "EndpointSlice"}, kind) ||
		kind == "ServiceAccount" && o.GetName() == "default" || kind == "ConfigMap" && o.GetName() == "kube-root-ca.crt"
}

// isState is false for the inventory of an admin cluster that a record manages, whose names begin with "slipway-".
func isState(o *unstructured.Unstructured) bool {
	if o.GroupVersionKind() == gvr.Lease || o.GetName() == tunnel.GatewayName && (o.GroupVersionKind() == gvr.Secret || o.GroupVersionKind() == gvr.ConfigMap) {
		return true
	}
	return o.GroupVersionKind() == gvr.ConfigMap && o.GetLabels()[statestore.Label] != "" && !strings.HasPrefix(o.GetName(), "slipway-")
}

func remove(ctx context.Context, admin *object.Client, ref object.Ref) error {
	return object.IgnoreAbsent(admin.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}))
}
