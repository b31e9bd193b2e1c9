package kubelet

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	registry "slipway.dev/slipway/sandbox/internal/image"
)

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
	return strings.HasPrefix(image, registry.Private+"/")
}

// mayPull asks no registry. A private image can be pulled if a pull secret has the login that real machines would need.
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
		if host == registry.Private && login == registry.User+":"+registry.Password {
			return true
		}
	}
	return false
}
