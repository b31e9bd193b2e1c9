package kubelet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// No such registry exists. A pod with an image from it starts only if a pull secret has this login.
const (
	privateRegistry = "registry.sandbox.invalid"
	privateLogin    = "sandbox:sandbox-password"
)

// NewPullSecret returns a Secret that logs in to the private registry.
func NewPullSecret(name string) *corev1.Secret {
	user, password, _ := strings.Cut(privateLogin, ":")
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":%q,"password":%q}}}`, privateRegistry, user, password)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: config},
	}
}

func anyImage(spec *corev1.PodSpec, matches func(image string) bool) bool {
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return matches(c.Image)
	})
}

func broken(image string) bool {
	name, _, _ := strings.Cut(image, "@")
	return strings.HasSuffix(name, ":broken")
}

func private(image string) bool {
	return strings.HasPrefix(image, privateRegistry+"/")
}

func (k *kubelet) mayPull(pod *corev1.Pod) bool {
	if !anyImage(&pod.Spec, private) {
		return true
	}
	refs := pod.Spec.ImagePullSecrets
	if account := find[corev1.ServiceAccount](k.accounts, pod.Namespace, pod.Spec.ServiceAccountName); account != nil && len(refs) == 0 {
		refs = account.ImagePullSecrets
	}
	return slices.ContainsFunc(refs, func(ref corev1.LocalObjectReference) bool {
		secret := find[corev1.Secret](k.pullSecrets, pod.Namespace, ref.Name)
		return secret != nil && hasPrivateLogin(secret.Data[corev1.DockerConfigJsonKey])
	})
}

func hasPrivateLogin(dockerConfig []byte) bool {
	var config struct {
		Auths map[string]struct {
			Username, Password string
			Auth               []byte
		}
	}
	if json.Unmarshal(dockerConfig, &config) != nil {
		return false
	}
	for server, entry := range config.Auths {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
		login := entry.Username + ":" + entry.Password
		if len(entry.Auth) > 0 {
			login = string(entry.Auth)
		}
		if host == privateRegistry && login == privateLogin {
			return true
		}
	}
	return false
}
