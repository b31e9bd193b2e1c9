package supervisor

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/sandbox/internal/capi"
	"slipway.dev/slipway/sandbox/internal/image"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/provider"
)

// startClusterAPI installs Cluster API and the provider's CRDs. The caller must stop the managers, after an error too.
func (s sandbox) startClusterAPI(ctx context.Context, admin capi.Admin) ([]*process.Process, error) {
	if err := provider.Install(ctx, admin.Config); err != nil {
		return nil, err
	}
	managers, err := capi.Install(ctx, s.group, admin, s.Programs.ClusterAPI)
	if err != nil {
		return nil, err
	}
	return managers.Start(ctx)
}

// createPullSecret gives an admin cluster the login of the private registry, for records to name.
func createPullSecret(ctx context.Context, admin *rest.Config) error {
	client, err := corev1client.NewForConfig(admin)
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, image.Private, image.User, image.Password)
	_, err = client.Secrets(metav1.NamespaceDefault).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "sandbox-registry"},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: config},
	}, metav1.CreateOptions{})
	return err
}
