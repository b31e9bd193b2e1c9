package pullsecret

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Account is a service account and the pull secrets that it should name. Slipway edits the account, but does not own it.
type Account struct {
	Namespace, Name string
	Secrets         []string
}

type secretRefs = []corev1.LocalObjectReference

// Ref names the ServiceAccount.
func (a Account) Ref() object.Ref { return object.NewRef(gvr.ServiceAccount, a.Namespace, a.Name) }

// Plan says what Attach would do.
func (a Account) Plan(ctx context.Context, client *object.Client) (object.Change, error) {
	change := object.Change{Ref: a.Ref(), Action: object.Unchanged}
	var live corev1.ServiceAccount
	err := client.GetInto(ctx, a.Ref(), &live)
	switch {
	case object.IsAbsent(err):
		change.Action, change.Note = object.Keep, "gets "+strings.Join(a.Secrets, ", ")+" once it exists"
	case err != nil:
		return change, err
	case len(a.withSecrets(live.ImagePullSecrets)) > len(live.ImagePullSecrets):
		change.Action, change.Note = object.Update, "gets "+strings.Join(a.Secrets, ", ")
	}
	return change, nil
}

// Attach adds the secrets to the account's imagePullSecrets. If the account is absent, object.IsAbsent holds for the error.
func (a Account) Attach(ctx context.Context, client *object.Client) error {
	return a.edit(ctx, client, a.withSecrets)
}

func (a Account) withoutSecrets(named secretRefs) secretRefs {
	return slices.DeleteFunc(slices.Clone(named), func(r corev1.LocalObjectReference) bool { return slices.Contains(a.Secrets, r.Name) })
}

func (a Account) withSecrets(named secretRefs) secretRefs {
	all := slices.Clone(named)
	for _, name := range a.Secrets {
		if ref := (corev1.LocalObjectReference{Name: name}); !slices.Contains(all, ref) {
			all = append(all, ref)
		}
	}
	return all
}

// edit replaces the whole of imagePullSecrets, on condition of the resourceVersion. The list is atomic, so server-side apply
// would drop the entries of others.
func (a Account) edit(ctx context.Context, client *object.Client, change func(secretRefs) secretRefs) error {
	return object.OnConflict(func() error {
		var live corev1.ServiceAccount
		if err := client.GetInto(ctx, a.Ref(), &live); err != nil {
			return err
		}
		next := change(live.ImagePullSecrets)
		if slices.Equal(next, live.ImagePullSecrets) {
			return nil
		}
		_, err := client.Merge(ctx, a.Ref(), map[string]any{
			"metadata":         map[string]any{"resourceVersion": live.ResourceVersion},
			"imagePullSecrets": next,
		})
		return err
	})
}

// ReplaceStranded deletes the account's pods that were admitted before the secrets were attached and have not started,
// so that their controllers make new ones. Kubernetes gives a pod its account's secrets only at admission.
//
// Unless the account is new, a pod must also have failed to pull an image.
func (a Account) ReplaceStranded(ctx context.Context, client *object.Client, accountIsNew bool) error {
	pods := object.NewRef(gvr.Pod, a.Namespace, "")
	err := client.Do(ctx, pods, func(ctx context.Context, r dynamic.ResourceInterface) error {
		pending, err := r.List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending,spec.serviceAccountName=" + a.Name})
		if err != nil {
			return err
		}
		for _, item := range pending.Items {
			if !a.needsReplacing(&item, accountIsNew) {
				continue
			}
			if err := r.Delete(ctx, item.GetName(), metav1.DeleteOptions{}); object.IgnoreAbsent(err) != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("replacing the pods that lack the pull secrets of %s: %w", a.Ref(), err)
	}
	return nil
}

func (a Account) needsReplacing(o *unstructured.Unstructured, accountIsNew bool) bool {
	var pod corev1.Pod
	if object.Into(o, &pod) != nil {
		return false
	}
	controller := metav1.GetControllerOf(&pod)
	if controller == nil || pod.DeletionTimestamp != nil || len(a.withSecrets(pod.Spec.ImagePullSecrets)) == len(pod.Spec.ImagePullSecrets) {
		return false
	}
	// A Job counts a deleted pod as a failure, so its pods are left until they are known to be stuck.
	if accountIsNew && controller.Kind != gvr.Job.Kind {
		return true
	}
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	return slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool {
		return s.State.Waiting != nil && pullFailed(s.State.Waiting)
	})
}
