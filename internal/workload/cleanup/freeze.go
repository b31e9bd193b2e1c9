package cleanup

import (
	"context"
	"errors"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	// policyName is the name of the admission policy and its binding, and their owner's ID.
	policyName = "slipway-teardown"
	// freezeTimeout leaves the rest of the deadline to the deletions.
	freezeTimeout = 30 * time.Second
)

// freeze keeps the objects that are about to be deleted from being created again. It suspends Flux, whoever installed it,
// and adds an admission policy that stops an upgrade in progress and other operators. If it fails, the deletions still run.
func (c cleanup) freeze(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, freezeTimeout)
	defer cancel()
	err := errors.Join(
		// Kustomizations first, or one could resume a HelmRelease.
		c.suspendAll(ctx, schema.GroupVersionKind{Group: "kustomize.toolkit.fluxcd.io", Kind: "Kustomization"}),
		c.suspendAll(ctx, schema.GroupVersionKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}),
		c.denyCreation(ctx),
	)
	if err != nil {
		return graph.Skip("a load balancer may be made again: %v", err)
	}
	return nil
}

func (c cleanup) suspendAll(ctx context.Context, kind schema.GroupVersionKind) error {
	all, err := listAll(ctx, c.client, kind)
	failures := []error{err}
	for _, o := range all {
		if suspended, _, _ := unstructured.NestedBool(o.Object, "spec", "suspend"); !suspended && o.GetDeletionTimestamp() == nil {
			_, err := c.client.Merge(ctx, object.RefOf(o), map[string]any{"spec": map[string]any{"suspend": true}})
			failures = append(failures, object.IgnoreAbsent(err))
		}
	}
	return errors.Join(failures...)
}

func (c cleanup) denyCreation(ctx context.Context) error {
	var rules []admissionv1.NamedRuleWithOperations
	forbid := func(group, resource string) {
		rules = append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}})
	}
	for _, kind := range loadBalancerKinds {
		forbid(kind.Group, kind.resource)
	}
	if c.deleteVolumes {
		forbid("", "persistentvolumeclaims")
	}
	version, name := admissionv1.SchemeGroupVersion.String(), metav1.ObjectMeta{Name: policyName}
	policy := &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ValidatingAdmissionPolicy"}, ObjectMeta: name,
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: rules},
			Validations: []admissionv1.Validation{{
				Expression: `request.resource.resource == "services" && dyn(object).spec.type != "LoadBalancer"`,
				Message: "Slipway is deleting this cluster, and this object would outlive it; " +
					"if the cluster is to stay, delete ValidatingAdmissionPolicyBinding " + policyName,
			}},
		},
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ValidatingAdmissionPolicyBinding"}, ObjectMeta: name,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: policyName, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	// Kubernetes before 1.30 has no admission policies.
	if _, err := c.client.Mapper().Find(policy.GroupVersionKind()); err != nil {
		return object.IgnoreAbsent(err)
	}
	for _, typed := range []any{policy, binding} {
		manifest, err := object.From(typed)
		if err != nil {
			return err
		}
		if _, err := c.client.Apply(ctx, manifest, object.Owner{ID: policyName}); err != nil {
			return err
		}
	}
	return c.waitUntilDenied(ctx)
}

// waitUntilDenied returns once a dry run of a load balancer is refused. The API server takes about a second to load a policy.
func (c cleanup) waitUntilDenied(ctx context.Context) error {
	service, err := object.From(&corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: gvr.Service.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: policyName, Namespace: metav1.NamespaceDefault},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80}}},
	})
	if err != nil {
		return err
	}
	services, err := c.client.Resource(object.RefOf(service))
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, err := services.Create(ctx, service, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.IsInvalid(err) || apierrors.IsForbidden(err), nil
	})
}
