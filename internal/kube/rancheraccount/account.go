// Package rancheraccount manages the service account through which Rancher reaches a cluster that it created.
package rancheraccount

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/pkg/object"
)

// Grant creates the account, and returns its Secret once that holds a token.
func Grant(ctx context.Context, workload *object.Client, owner object.Owner) (*corev1.Secret, error) {
	return adminaccount.Rancher.Grant(ctx, workload, owner)
}

// WaitForToken returns a service account's Secret once the token controller has filled it.
func WaitForToken(ctx context.Context, client *object.Client, ref object.Ref) (*corev1.Secret, error) {
	return adminaccount.WaitForToken(ctx, client, ref)
}

// Revoke deletes the account from a record's cluster.
func Revoke(ctx context.Context, cluster *object.Client, record *v1.WorkloadCluster) error {
	return adminaccount.Rancher.Revoke(ctx, cluster, object.Owner{ID: record.Annotations[v1.IDAnnotation]})
}
