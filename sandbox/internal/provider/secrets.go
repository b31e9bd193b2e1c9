package provider

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/pki"
)

// ensureCertificates returns the cluster's certificate authority. A control plane that already runs keeps its own
// if the Secret has been lost.
func (p *simulated) ensureCertificates(ctx context.Context, owner *clusterv1.Cluster, existing *cluster.Cluster) (pki.Pair, error) {
	// KubeadmControlPlane requires these two for an external etcd, and never uses them.
	for _, purpose := range []string{"etcd", "apiserver-etcd-client"} {
		if _, err := p.ensurePair(ctx, owner, purpose, func() (pki.Pair, error) { return pki.NewCA(purpose) }); err != nil {
			return pki.Pair{}, err
		}
	}
	return p.ensurePair(ctx, owner, "ca", func() (pki.Pair, error) {
		if existing != nil {
			return existing.Options.CA, nil
		}
		return pki.NewCA("kubernetes")
	})
}

func (p *simulated) ensurePair(ctx context.Context, owner *clusterv1.Cluster, purpose string, generate func() (pki.Pair, error)) (pki.Pair, error) {
	data, err := p.ensureSecret(ctx, owner, purpose, func() (map[string][]byte, error) {
		pair, err := generate()
		return map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}, err
	})
	return pki.Pair{Cert: data[corev1.TLSCertKey], Key: data[corev1.TLSPrivateKeyKey]}, err
}

func (p *simulated) ensureKubeconfig(ctx context.Context, owner *clusterv1.Cluster, c *cluster.Cluster, purpose string) error {
	_, err := p.ensureSecret(ctx, owner, purpose, func() (map[string][]byte, error) {
		kubeconfig, err := c.Options.CA.Kubeconfig(owner.Name, c.Server(), "kubernetes-admin")
		return map[string][]byte{"value": kubeconfig}, err
	})
	return err
}

// ensureSecret returns the data of the Secret <cluster>-<purpose>, which it makes if there is none.
func (p *simulated) ensureSecret(
	ctx context.Context, owner *clusterv1.Cluster, purpose string, generate func() (map[string][]byte, error),
) (map[string][]byte, error) {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.Namespace, Name: owner.Name + "-" + purpose,
			Labels: map[string]string{clusterv1.ClusterNameLabel: owner.Name},
		},
		Type: clusterv1.ClusterSecretType,
	}
	err := p.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if !apierrors.IsNotFound(err) {
		return secret.Data, err
	}
	secret.Data, err = generate()
	if err != nil {
		return nil, err
	}
	if err := controllerutil.SetOwnerReference(owner, secret, p.Scheme()); err != nil {
		return nil, err
	}
	return secret.Data, p.Create(ctx, secret)
}
