package provider

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"slipway.dev/slipway/sandbox/internal/cluster"
)

// tokenNamespace has a ServiceAccount for each token. An API server issues no token for less than 10 minutes, so one expires
// here by the deletion of its account.
const tokenNamespace = "sandbox-tokens"

// rotateToken puts a new token in a cluster's kubeconfig if the last one has had half of its lifetime, and revokes those that
// have had all of it.
func (p *simulated) rotateToken(ctx context.Context, owner *clusterv1.Cluster, c *cluster.Cluster, lifetime time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	accounts := c.Client.CoreV1().ServiceAccounts(tokenNamespace)
	list, err := accounts.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name!=default"})
	if err != nil {
		return err
	}
	fresh := false
	for _, account := range list.Items {
		age := time.Since(account.CreationTimestamp.Time)
		fresh = fresh || age < lifetime/2
		if age > lifetime {
			if err := accounts.Delete(ctx, account.Name, metav1.DeleteOptions{}); err != nil {
				return err
			}
		}
	}
	if fresh {
		return nil
	}
	token, err := issueToken(ctx, c)
	if err != nil {
		return err
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{owner.Name: {Server: c.Server(), CertificateAuthorityData: c.Options.CA.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{owner.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{owner.Name: {Cluster: owner.Name, AuthInfo: owner.Name}},
		CurrentContext: owner.Name,
	})
	if err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: owner.Namespace, Name: owner.Name + "-kubeconfig"}}
	patch := client.MergeFrom(secret.DeepCopy())
	secret.Data = map[string][]byte{"value": kubeconfig}
	return p.Patch(ctx, secret, patch)
}

// issueToken returns the token of a new account that has cluster-admin.
func issueToken(ctx context.Context, c *cluster.Cluster) (string, error) {
	named, create := metav1.ObjectMeta{Name: tokenNamespace}, metav1.CreateOptions{}
	if _, err := c.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: named}, create); client.IgnoreAlreadyExists(err) != nil {
		return "", err
	}
	_, err := c.Client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + tokenNamespace}},
	}, create)
	if client.IgnoreAlreadyExists(err) != nil {
		return "", err
	}
	accounts := c.Client.CoreV1().ServiceAccounts(tokenNamespace)
	account, err := accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{GenerateName: "token-"}}, create)
	if err != nil {
		return "", err
	}
	request, err := accounts.CreateToken(ctx, account.Name, &authenticationv1.TokenRequest{}, create)
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}
