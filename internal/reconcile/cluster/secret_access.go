package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

// Cluster API gives the Secrets that it makes this type. One that a user or a provider supplies in their place has the
// label, and is named after the cluster with one of the suffixes.
const (
	clusterSecretType = "cluster.x-k8s.io/secret"
	clusterNameLabel  = "cluster.x-k8s.io/cluster-name"
)

var clusterSecretSuffixes = []string{"kubeconfig", "admin-kubeconfig", "user-kubeconfig", "ca", "etcd", "sa", "proxy", "apiserver-etcd-client"}

// CheckInputSecret refuses a Secret whose content the record may not use as values, variables or a login.
func CheckInputSecret(record *v1.WorkloadCluster, secret *corev1.Secret) error {
	if isClusterSecret(secret) {
		err := problem.New("Secret %s/%s holds a cluster's credentials for Cluster API, and is never used as values or variables; "+
			"put what the record needs in a Secret of its own", secret.Namespace, secret.Name)
		return problem.InSecret(secret.Namespace, secret.Name, err)
	}
	return checkShared(record, secret)
}

func isClusterSecret(secret *corev1.Secret) bool {
	cluster := secret.Labels[clusterNameLabel]
	return secret.Type == clusterSecretType ||
		slices.ContainsFunc(clusterSecretSuffixes, func(suffix string) bool { return secret.Name == cluster+"-"+suffix })
}

// checkShared refuses a Secret that the record lists as shared and that is not. The admission policy does not ask
// whether the record's author may read a listed Secret, so every read of a record's Secrets must pass through here.
func checkShared(record *v1.WorkloadCluster, secret *corev1.Secret) error {
	if slices.Contains(record.Spec.SharedSecrets, secret.Name) && secret.Labels[v1.SharedLabel] != "true" {
		err := problem.New("Secret %s/%s is in spec.sharedSecrets, but is not shared; ask an administrator to label it %s=true or, "+
			"if you may read it, take it out of that list", secret.Namespace, secret.Name, v1.SharedLabel)
		return problem.InSecret(secret.Namespace, secret.Name, err)
	}
	return nil
}
