package workload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/site"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/internal/workload/pullsecret"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

const (
	agentStep, agentPullSecretStep = "agent:upgrade", "agent:pull-secret"
	// revertTimeout bounds putting the former image back, which must outlast the step's own deadline.
	revertTimeout = 30 * time.Second
)

var agentRef = object.NewRef(gvr.Deployment, tunnel.Namespace, tunnel.Name)

// agentTasks returns the task that gives the cluster's agent the image that the platform names, if it has both.
//
// The agent is in no inventory, so nothing prunes it. Only its image changes, and its Deployment keeps the old pod until the new
// one has carried a request. So no platform can cut the cluster off.
func agentTasks(s *scope, entries stepEntries) []task {
	if !s.in.Record.HasAgent() || s.in.Platform == nil {
		return nil
	}
	image, timeout := s.in.Platform.Agent()
	if image == "" {
		return nil
	}
	image = site.Image(s.site(), image)
	return []task{unlessHeld(task{
		name: agentStep, timeout: timeout,
		run: func(ctx context.Context) error { return upgradeAgent(ctx, s.client, image) },
		plan: func(ctx context.Context) ([]object.Change, error) {
			live, running, err := findAgent(ctx, s.client)
			if err != nil || running == image {
				return nil, err
			}
			next, err := setAgentImage(ctx, s.client, image, metav1.DryRunAll)
			return []object.Change{object.Change{Ref: agentRef, Action: object.Update}.WithDiff(live, next)}, err
		},
	}, entries)}
}

func findAgent(ctx context.Context, client *object.Client) (live *unstructured.Unstructured, image string, err error) {
	if live, err = client.Find(ctx, agentRef); err != nil {
		return nil, "", err
	}
	if images := site.Images(live); len(images) == 1 {
		return live, images[0], nil
	}
	return nil, "", problem.New(`%s is not as "slipway join" printed it, so its image cannot be set; restore it, or hold the step %s`, agentRef, agentStep)
}

func upgradeAgent(ctx context.Context, client *object.Client, image string) error {
	_, former, err := findAgent(ctx, client)
	if err != nil {
		return err
	}
	if former != image {
		if _, err := setAgentImage(ctx, client, image); err != nil {
			return err
		}
	}
	// A run that was cancelled has not found the new image at fault, and the next one goes on waiting for it.
	if err = client.Wait(ctx, agentRef, object.Ready); err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), revertTimeout)
	defer cancel()
	return errors.Join(err, revertAgent(ctx, client, image))
}

// revertAgent puts back the image of the pod that still runs, and returns an error that names it. An earlier run may have
// replaced it in the Deployment.
func revertAgent(ctx context.Context, client *object.Client, failed string) error {
	sets, err := client.List(ctx, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), tunnel.Namespace, "app.kubernetes.io/name="+tunnel.Name)
	for _, set := range sets {
		ready, _, _ := unstructured.NestedInt64(set.Object, "status", "readyReplicas")
		if images := site.Images(set); ready > 0 && len(images) == 1 && images[0] != failed {
			_, err := setAgentImage(ctx, client, images[0])
			return cmp.Or(err, fmt.Errorf("the agent stays at %s", images[0]))
		}
	}
	return err
}

// agentPullSecretTasks returns the task that keeps the pull secret of the agent's manifest current, if it may have one.
func agentPullSecretTasks(s *scope, secrets *pullsecret.Set) []task {
	if !s.in.Record.HasAgent() || len(s.in.Record.Spec.ImagePullSecrets) == 0 {
		return nil
	}
	ref := object.NewRef(gvr.Secret, tunnel.Namespace, tunnel.PullSecretName)
	// outdated returns the content that the copy lacks, or nil.
	outdated := func(ctx context.Context) ([]byte, error) {
		var live corev1.Secret
		err := s.client.GetInto(ctx, ref, &live)
		if content := secrets.Content(live.Annotations[tunnel.CopyOfAnnotation]); err == nil && !bytes.Equal(content, live.Data[corev1.DockerConfigJsonKey]) {
			return content, nil
		}
		return nil, object.IgnoreAbsent(err)
	}
	return []task{{
		name: agentPullSecretStep, timeout: revertTimeout,
		run: func(ctx context.Context) error {
			content, err := outdated(ctx)
			if content != nil {
				_, err = s.client.Merge(ctx, ref, map[string]any{"data": map[string][]byte{corev1.DockerConfigJsonKey: content}})
			}
			return err
		},
		plan: func(ctx context.Context) ([]object.Change, error) {
			if content, err := outdated(ctx); content == nil {
				return nil, err
			}
			return []object.Change{{Ref: ref, Action: object.Update, Note: "its login changes"}}, nil
		},
	}}
}

func setAgentImage(ctx context.Context, client *object.Client, image string, dryRun ...string) (next *unstructured.Unstructured, err error) {
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": %q}]`, image)
	err = client.Do(ctx, agentRef, func(ctx context.Context, deployments dynamic.ResourceInterface) (err error) {
		next, err = deployments.Patch(ctx, agentRef.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: object.FieldManager, DryRun: dryRun})
		return err
	})
	return next, err
}
