package pullsecret

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

func TestBadSourcesAreAllNamedAndNeverQuoted(t *testing.T) {
	sources := map[string]map[string][]byte{
		"opaque":   {"password": []byte("hunter2")},
		"not-json": {corev1.DockerConfigJsonKey: []byte("hunter2")},
		"no-auths": {corev1.DockerConfigJsonKey: []byte(`{"hunter2": {}}`)},
	}
	_, err := Resolve(t.Context(), Input{
		Wanted: []v1.PullSecret{{Name: "opaque"}, {Name: "not-json"}, {Name: "no-auths", Namespaces: []string{"a/b"}, ServiceAccounts: []string{""}}},
		Read: func(_ context.Context, name string) (*corev1.Secret, error) {
			return &corev1.Secret{Data: sources[name]}, nil
		},
	})
	require.True(t, problem.Is(err))
	for _, text := range []string{"[0]: Secret opaque has no key", "Secret not-json is not JSON", "Secret no-auths is not JSON", `[2].namespaces: "a/b"`, "[2].serviceAccounts"} {
		assert.ErrorContains(t, err, text)
	}
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestASourceWithNoLoginIsRefused(t *testing.T) {
	for content, usable := range map[string]bool{
		`{"auths": {}}`:                  false,
		`{"auths": {"r.example": {}}}`:   false,
		`{"auths": {"r.example": null}}`: false,
		`{"auths": {"r.example": {"username": "user", "password": "", "auth": "dXNlcjo="}}}`: false,
		`{"auths": {"r.example": {"auth": "dXNlcjpwdw=="}, "other.example": {}}}`:            true,
		`{"auths": {"r.example": {"identitytoken": "token"}}}`:                               true,
	} {
		_, err := Resolve(t.Context(), Input{
			Wanted: []v1.PullSecret{{Name: "registry"}},
			Read: func(context.Context, string) (*corev1.Secret, error) {
				return &corev1.Secret{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(content)}}, nil
			},
		})
		if usable {
			assert.NoError(t, err, content)
		} else {
			assert.ErrorContains(t, err, "has no password or token", content)
		}
	}
}

func TestAPullTestTakesImagesFromTheRegistriesWhoseLoginChanged(t *testing.T) {
	before := []byte(`{"auths": {"https://index.docker.io/v1/": {"password": "a"}, "*.corp.example": {"password": "a"},
		"same.example": {"password": "a"}, "dropped.example:5000/team": {"password": "a"}}}`)
	after := []byte(`{"auths": {"https://index.docker.io/v1/": {"password": "b"}, "*.corp.example": {"password": "b"},
		"same.example": {"password": "a"}, "added.example": {"password": "b"}}}`)
	var pods []corev1.Pod
	for _, image := range []string{
		"team/app:1", "team/app:2", "eu.corp.example/app@sha256:00", "same.example/app", "added.example/app", "dropped.example:5000/team/app:1",
		"docker.io/team/second", "third", "fourth",
	} {
		pods = append(pods, corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}})
	}
	images := map[string][]string{}
	for registry, samples := range chooseSamples(pods, changedRegistries(before, after)) {
		for _, s := range samples {
			images[registry] = append(images[registry], s.image)
		}
	}
	assert.Equal(t, map[string][]string{
		"docker.io":            {"team/app:1", "docker.io/team/second", "third"},
		"eu.corp.example":      {"eu.corp.example/app@sha256:00"},
		"dropped.example:5000": {"dropped.example:5000/team/app:1"},
	}, images)
}

func TestSurplusOfTheUnionIsWhatOnlyTheStoredListHas(t *testing.T) {
	stored := []Copy{{"a", "gone", []string{"default"}}, {"a", "stays", []string{"default", "old"}}}
	wanted := []Copy{{"a", "stays", []string{"default", "new"}}, {"b", "gone", nil}}
	surplus := Surplus(Union(stored, wanted), wanted)
	assert.Equal(t, []object.Ref{stored[0].Ref()}, surplus.Secrets)
	assert.ElementsMatch(t, []Account{{"a", "default", []string{"gone"}}, {"a", "old", []string{"stays"}}}, surplus.Accounts)
	assert.True(t, Surplus(wanted, wanted).Empty())
}

func TestOnlyPodsThatAControllerReplacesAreDeleted(t *testing.T) {
	for name, test := range map[string]struct {
		controller, waiting, has string
		accountIsNew, want       bool
	}{
		"cannot pull":                 {controller: "ReplicaSet", waiting: "ImagePullBackOff", want: true},
		"raced its new account":       {controller: "ReplicaSet", accountIsNew: true, want: true},
		"pending for another reason":  {controller: "ReplicaSet", waiting: "ContainerCreating"},
		"has the secret":              {controller: "ReplicaSet", waiting: "ErrImagePull", has: "registry"},
		"has no controller":           {waiting: "ErrImagePull", accountIsNew: true},
		"a Job's, not known to stick": {controller: "Job", accountIsNew: true},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.Pod
			pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: test.has}}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: test.waiting}}}}
			if test.controller != "" {
				pod.OwnerReferences = []metav1.OwnerReference{{Kind: test.controller, Controller: new(true)}}
			}
			content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&pod)
			require.NoError(t, err)
			assert.Equal(t, test.want, Account{Secrets: []string{"registry"}}.needsReplacing(&unstructured.Unstructured{Object: content}, test.accountIsNew))
		})
	}
}
