package kubelet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func daemonSet(name, image string, hostNetwork bool, hostPaths ...string) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}}
	spec := &set.Spec.Template.Spec
	spec.HostNetwork, spec.Containers = hostNetwork, []corev1.Container{{Image: image}}
	for _, path := range hostPaths {
		spec.Volumes = append(spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}})
	}
	return set
}

func TestWhatCountsAsANetwork(t *testing.T) {
	envoy := daemonSet("envoy", "envoy:1", true, "/var/run/envoy")
	for name, tc := range map[string]struct {
		sets []*appsv1.DaemonSet
		want []string
	}{
		"any DaemonSet on the host's network": {[]*appsv1.DaemonSet{envoy}, []string{"envoy"}},
		"not one on the pod network":          {[]*appsv1.DaemonSet{daemonSet("logs", "logs:1", false)}, nil},
		"not a cloud controller":              {[]*appsv1.DaemonSet{daemonSet("aws-cloud-controller-manager", "ccm:1", true)}, nil},
		"only the plugin, if there is one":    {[]*appsv1.DaemonSet{envoy, daemonSet("cni", "cni:1", true, "/etc/cni/net.d")}, []string{"cni"}},
		"nothing, if the plugin is broken":    {[]*appsv1.DaemonSet{envoy, daemonSet("cni", "cni:broken@sha256:00", true, "/opt/cni/bin")}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, set := range networkDaemonSets(tc.sets) {
				got = append(got, set.Name)
			}
			assert.Equal(t, tc.want, got)
		})
	}
}

func TestWhichPullSecretsLogIn(t *testing.T) {
	for config, want := range map[string]bool{
		`{"auths":{"registry.sandbox.invalid":{"username":"sandbox","password":"sandbox-password"}}}`:    true,
		`{"auths":{"https://registry.sandbox.invalid/v2/":{"auth":"c2FuZGJveDpzYW5kYm94LXBhc3N3b3Jk"}}}`: true,
		`{"auths":{"registry.sandbox.invalid":{"username":"sandbox","password":"stale"}}}`:               false,
		`{"auths":{"other.invalid":{"username":"sandbox","password":"sandbox-password"}}}`:               false,
		`not JSON`: false,
	} {
		assert.Equal(t, want, hasPrivateLogin([]byte(config)), config)
	}
}

func TestAPodThatStaysAtItsStageIsNotWrittenAgain(t *testing.T) {
	for at := awaitingNetwork; at <= failed; at++ {
		pod := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Name: "init"}}, Containers: []corev1.Container{{Name: "c"}}}}
		node := nodeInfo{address: "172.18.0.1"}
		pod.Status = podStatus(pod, at, node, metav1.Now())
		assert.Equal(t, pod.Status, podStatus(pod, at, node, metav1.NewTime(time.Now().Add(time.Hour))), "stage %d", at)
	}
}
