// Package adminaccount creates and deletes the service accounts that give other systems cluster-admin in a workload cluster.
package adminaccount

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Account is a ServiceAccount, with a token Secret and a ClusterRoleBinding of the same name.
type Account struct {
	Namespace, Name string
	// User is the system that the account is for, as messages name it.
	User string
}

// Rancher is the account through which Rancher reaches a cluster that it created. It is in kube-system, because every
// cluster has that namespace and no removal of a platform's step deletes it.
var Rancher = Account{Namespace: metav1.NamespaceSystem, Name: "slipway-rancher-access", User: "Rancher"}

// String describes the account for someone who has to delete it by hand.
func (a Account) String() string {
	return fmt.Sprintf("ServiceAccount %s/%s and ClusterRoleBinding %[2]s, which give %s cluster-admin", a.Namespace, a.Name, a.User)
}

// Grant creates the account, binds it to cluster-admin, and returns its Secret once that holds a token.
func (a Account) Grant(ctx context.Context, workload *object.Client, owner object.Owner) (*corev1.Secret, error) {
	account := metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name}
	token := account
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: a.Name}
	for _, typed := range []any{
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: account},
		&rbacv1.ClusterRoleBinding{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding"},
			ObjectMeta: metav1.ObjectMeta{Name: a.Name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}},
		},
		&corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: token, Type: corev1.SecretTypeServiceAccountToken,
		},
	} {
		desired, err := object.From(typed)
		if err != nil {
			return nil, err
		}
		if _, err := workload.Apply(ctx, desired, owner); err != nil {
			return nil, err
		}
	}
	return WaitForToken(ctx, workload, object.NewRef(gvr.Secret, a.Namespace, a.Name))
}

// WaitForToken returns a service account's Secret once the token controller has filled it.
func WaitForToken(ctx context.Context, client *object.Client, ref object.Ref) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := client.Wait(ctx, ref, func(live *unstructured.Unstructured) (bool, string, error) {
		if live == nil {
			return object.Exists(live)
		}
		err := object.Into(live, secret)
		return len(secret.Data[corev1.ServiceAccountTokenKey]) > 0, "has no token yet", err
	})
	return secret, err
}

// Revoke deletes the account, its token and its binding. If one cannot be deleted, it still deletes the others.
func (a Account) Revoke(ctx context.Context, workload *object.Client, owner object.Owner) error {
	var failures []error
	for _, ref := range []object.Ref{
		object.NewRef(rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"), "", a.Name),
		object.NewRef(gvr.Secret, a.Namespace, a.Name),
		object.NewRef(gvr.ServiceAccount, a.Namespace, a.Name),
	} {
		_, err := workload.Delete(ctx, ref, owner)
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
