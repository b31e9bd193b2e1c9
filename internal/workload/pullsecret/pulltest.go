package pullsecret

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// samplesPerRegistry is more than one, because an image that is public, or deleted from its registry, proves nothing.
const samplesPerRegistry = 3

// Test returns nil if the cluster's copies may be replaced. For each login that changes, a node uses the new one to pull
// images that running pods pulled with the old one. Later calls return the result of the first.
func (s *Set) Test(ctx context.Context, client *object.Client) error {
	s.testOnce.Do(func() {
		for _, name := range slices.Sorted(maps.Keys(s.content)) {
			if err := s.test(ctx, client, name); err != nil {
				s.testErr = errors.Join(s.testErr, fmt.Errorf("the changed pull secret %s did not pass its test, so the cluster "+
					"keeps the old one: %w; correct the Secret, or annotate it with %s=true", name, err, v1.SkipPullTestAnnotation))
			}
		}
	})
	return s.testErr
}

func (s *Set) test(ctx context.Context, client *object.Client, name string) error {
	var users []corev1.Pod
	var registries []string
	for _, c := range s.Copies {
		if c.Name != name {
			continue
		}
		// A reconcile that was killed may have left the objects of its test.
		if err := removeCandidate(ctx, client, c.Namespace, name); err != nil {
			return err
		}
		var live corev1.Secret
		if err := client.GetInto(ctx, c.Ref(), &live); object.IgnoreAbsent(err) != nil {
			return err
		}
		changed := changedRegistries(live.Data[corev1.DockerConfigJsonKey], s.content[name])
		if len(changed) == 0 || slices.Contains(s.untested, name) {
			continue
		}
		pods, err := podsUsing(ctx, client, c)
		if err != nil {
			return err
		}
		users, registries = append(users, pods...), append(registries, changed...)
	}
	samples := chooseSamples(users, registries)
	for _, registry := range slices.Sorted(maps.Keys(samples)) {
		if err := s.testRegistry(ctx, client, name, samples[registry]); err != nil {
			return err
		}
	}
	return nil
}

// testRegistry passes if the new login pulls at least one of the images, and every image that the old login still pulls.
func (s *Set) testRegistry(ctx context.Context, client *object.Client, name string, samples []sample) error {
	var failures []error
	for _, sample := range samples {
		err := pullWith(ctx, client, sample, name, s.content[name])
		if err == nil {
			continue
		}
		if !errors.Is(err, errPull) || !errors.Is(pull(ctx, client, sample, name, nil), errPull) {
			return err
		}
		failures = append(failures, err)
	}
	if len(failures) == len(samples) {
		return failures[0]
	}
	return nil
}

// podsUsing returns the pods that name a copy and have pulled their images.
func podsUsing(ctx context.Context, client *object.Client, c Copy) ([]corev1.Pod, error) {
	all, err := client.List(ctx, gvr.Pod, c.Namespace, "")
	if err != nil {
		return nil, err
	}
	var pods []corev1.Pod
	for _, o := range all {
		var pod corev1.Pod
		if err := object.Into(o, &pod); err != nil {
			return nil, err
		}
		started := pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded
		if started && slices.Contains(pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: c.Name}) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// sample is an image, and a pod that has it.
type sample struct {
	image string
	pod   *corev1.Pod
}

// chooseSamples returns a few images of different repositories for each registry that matches one of the patterns.
func chooseSamples(pods []corev1.Pod, patterns []string) map[string][]sample {
	samples, seen := map[string][]sample{}, map[[2]string]bool{}
	for i, pod := range pods {
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			registry, repository := splitImage(container.Image)
			matches := slices.ContainsFunc(patterns, func(pattern string) bool {
				matched, _ := path.Match(pattern, registry) // A malformed pattern matches nothing.
				return matched || pattern == registry
			})
			if matches && !seen[[2]string{registry, repository}] && len(samples[registry]) < samplesPerRegistry {
				seen[[2]string{registry, repository}] = true
				samples[registry] = append(samples[registry], sample{image: container.Image, pod: &pods[i]})
			}
		}
	}
	return samples
}

const (
	// pullTimeout bounds one pull, with the scheduling of its pod.
	pullTimeout   = 3 * time.Minute
	testContainer = "pull-test"
	nobody        = 65534
)

// errPull says that a node tried to pull an image and failed.
var errPull = errors.New("a node could not pull")

// candidateName names the Secret that holds a pull secret's new content during a test.
func candidateName(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("slipway-pull-test-%x", sum[:4])
}

// pullWith pulls a sample with a temporary Secret that holds content, in place of the named pull secret.
func pullWith(ctx context.Context, client *object.Client, s sample, name string, content []byte) error {
	candidate, err := create(ctx, client, &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: gvr.Secret.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.pod.Namespace, Name: candidateName(name)},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: content},
	})
	if err != nil {
		return err
	}
	return errors.Join(pull(ctx, client, s, name, candidate), remove(ctx, client, object.RefOf(candidate)))
}

// pull has a node pull a sample with its pod's pull secrets. If candidate is not nil, it replaces the named one.
func pull(ctx context.Context, client *object.Client, s sample, name string, candidate *unstructured.Unstructured) error {
	pod := testPod(s)
	pod.GenerateName = candidateName(name) + "-"
	// Kubernetes deletes the pod with its owner, if this process is killed before it can.
	owner := metav1.OwnerReference{APIVersion: "v1", Kind: gvr.Pod.Kind, Name: s.pod.Name, UID: s.pod.UID}
	if candidate != nil {
		owner.Kind, owner.Name, owner.UID = gvr.Secret.Kind, candidate.GetName(), candidate.GetUID()
		for i, ref := range pod.Spec.ImagePullSecrets {
			if ref.Name == name {
				pod.Spec.ImagePullSecrets[i].Name = candidate.GetName()
			}
		}
	}
	pod.OwnerReferences = []metav1.OwnerReference{owner}
	live, err := create(ctx, client, pod)
	if err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	return errors.Join(client.WaitFrom(bounded, live, pulled), remove(ctx, client, object.RefOf(live)))
}

// testPod may run where the sample's pod does, and meets the restricted level of Pod Security unless that pod uses the
// host's network. Its command does not exist, so nothing in the image runs.
func testPod(s sample) *corev1.Pod {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
	// The sample's node has the image's layers, so it only has to log in and fetch the manifest.
	sameNode := []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
		MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{s.pod.Spec.NodeName}},
		},
	}}}
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: gvr.Pod.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.pod.Namespace},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:         new(int64(pullTimeout.Seconds())),
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			ImagePullSecrets:              slices.Clone(s.pod.Spec.ImagePullSecrets),
			HostNetwork:                   s.pod.Spec.HostNetwork,
			NodeSelector:                  s.pod.Spec.NodeSelector,
			Tolerations:                   s.pod.Spec.Tolerations,
			Affinity: &corev1.Affinity{
				NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: sameNode},
			},
			Containers: []corev1.Container{{
				Name: testContainer, Image: s.image, ImagePullPolicy: corev1.PullAlways, Command: []string{"/slipway-pull-test"},
				Resources: corev1.ResourceRequirements{Requests: small, Limits: small},
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), RunAsUser: new(int64(nobody)),
					AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// reasonsAfterPull are the reasons for a container to wait that the kubelet gives only after it has pulled the image.
var reasonsAfterPull = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}

// pulled is a Check that is done once the kubelet has pulled the image, whether or not the container then starts.
func pulled(o *unstructured.Unstructured) (bool, string, error) {
	if o == nil {
		return false, "", errors.New("its pod was deleted")
	}
	var pod corev1.Pod
	if err := object.Into(o, &pod); err != nil {
		return false, "", err
	}
	for _, status := range pod.Status.ContainerStatuses {
		waiting, ended := status.State.Waiting, status.State.Terminated
		switch {
		case status.Name != testContainer:
		case waiting != nil && pullFailed(waiting):
			return false, "", fmt.Errorf("%w %s: %s", errPull, status.Image, waiting.Message)
		case status.State.Running != nil, ended != nil && ended.Reason != "ContainerStatusUnknown",
			waiting != nil && slices.Contains(reasonsAfterPull, waiting.Reason):
			return true, "", nil
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return false, "", fmt.Errorf("its pod ended before the pull: %s", pod.Status.Reason)
	}
	return false, "testing the changed pull secret", nil
}

func pullFailed(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
}

// removeCandidate reads first, so that a reconcile which finds no candidate writes nothing.
func removeCandidate(ctx context.Context, client *object.Client, namespace, name string) error {
	ref := object.NewRef(gvr.Secret, namespace, candidateName(name))
	live, err := client.Find(ctx, ref)
	if live == nil {
		return err
	}
	return remove(ctx, client, ref)
}

func create(ctx context.Context, client *object.Client, typed any) (live *unstructured.Unstructured, err error) {
	o, err := object.From(typed)
	if err != nil {
		return nil, err
	}
	err = client.Do(ctx, object.RefOf(o), func(ctx context.Context, r dynamic.ResourceInterface) (err error) {
		live, err = r.Create(ctx, o, metav1.CreateOptions{FieldManager: object.FieldManager})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating a %s in namespace %s: %w", o.GetKind(), o.GetNamespace(), err)
	}
	return live, nil
}

func remove(ctx context.Context, client *object.Client, ref object.Ref) error {
	err := client.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{})
	})
	if object.IgnoreAbsent(err) != nil {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}
