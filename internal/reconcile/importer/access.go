package importer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/adminaccount"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// kubeconfigKey is the key of a Secret that holds a kubeconfig.
const kubeconfigKey = "value"

// account gives Slipway access to a cluster whose own kubeconfig works only on its user's machine.
var account = adminaccount.Account{Namespace: metav1.NamespaceSystem, Name: "slipway-access", User: "Slipway"}

// tokenTimeout bounds the wait for a controller to fill in the account's token.
const tokenTimeout = time.Minute

// grantAccess makes the account in the cluster that a client reaches with cfg, and returns a kubeconfig that has only the cluster's
// address and that account's token.
func grantAccess(ctx context.Context, client *object.Client, cfg *rest.Config) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	cfg = rest.CopyConfig(cfg)
	if err := rest.LoadTLSFiles(cfg); err != nil {
		return nil, err
	}
	token, err := account.Grant(ctx, client, object.Owner{ID: account.Name})
	if err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{Server: cfg.Host, CertificateAuthorityData: cfg.CAData, TLSServerName: cfg.ServerName, InsecureSkipTLSVerify: cfg.Insecure}
	if proxy := remote.Proxy(cfg); proxy != nil {
		cluster.ProxyURL = proxy.String()
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{account.Name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{account.Name: {Token: string(token.Data[corev1.ServiceAccountTokenKey])}},
		Contexts:       map[string]*clientcmdapi.Context{account.Name: {Cluster: account.Name, AuthInfo: account.Name}},
		CurrentContext: account.Name,
	})
	if err != nil {
		return nil, err
	}
	own, err := remote.Parse(kubeconfig)
	if err == nil {
		err = remote.Ping(ctx, own)
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster does not take the token of a service account at this address, as a proxy such as Rancher's "+
			"does not; use a kubeconfig with the API server's own address, or delete %s: %w", account, err)
	}
	return kubeconfig, nil
}

// checkSecret refuses a Secret that exists, since a record may depend on what it holds.
func checkSecret(ctx context.Context, admin *object.Client, namespace, name string) error {
	ref := object.NewRef(gvr.Secret, namespace, name)
	live, err := admin.Find(ctx, ref)
	if live != nil {
		return problem.New("%s exists; delete it if no record uses it, and import again", ref)
	}
	return err
}

// createSecret makes a Secret with one key. It is the user's, and no record owns it.
func createSecret(ctx context.Context, admin *object.Client, namespace, name, key string, data []byte) error {
	secret, err := object.From(&corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{key: data},
	})
	if err != nil {
		return err
	}
	return admin.Do(ctx, object.RefOf(secret), func(ctx context.Context, secrets dynamic.ResourceInterface) error {
		_, err := secrets.Create(ctx, secret, metav1.CreateOptions{})
		return err
	})
}
