// Package job runs a Kubernetes Job to completion, once for each version of its spec. A Job's spec is immutable, so a changed
// one deletes the Job and creates it again.
package job

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"slipway.dev/slipway/pkg/object"
)

const (
	digestAnnotation = "slipway.dev/job"
	ttlField         = "ttlSecondsAfterFinished"
)

// Job is one version of a Kubernetes Job.
type Job struct {
	// Digest changes with the Job's name, namespace, spec and trigger.
	Digest string

	manifest *unstructured.Unstructured
	ttl      any
}

// New returns the Job for a manifest. A completed Job runs again when trigger changes, even if the manifest does not.
func New(manifest *unstructured.Unstructured, trigger string) (*Job, error) {
	content, err := json.Marshal([]any{trigger, manifest.GetNamespace(), manifest.GetName(), manifest.Object["spec"]})
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", object.RefOf(manifest), err)
	}
	sum := sha256.Sum256(content)
	j := &Job{Digest: hex.EncodeToString(sum[:12]), manifest: manifest.DeepCopy()}
	// Until its completion is stored, the Job is the only evidence that it ran, so it must not expire. Expire restores the field.
	if spec, ok := j.manifest.Object["spec"].(map[string]any); ok {
		j.ttl = spec[ttlField]
		delete(spec, ttlField)
	}
	if err := unstructured.SetNestedField(j.manifest.Object, j.Digest, "metadata", "annotations", digestAnnotation); err != nil {
		j.manifest.SetAnnotations(map[string]string{digestAnnotation: j.Digest}) // The annotations were null.
	}
	return j, nil
}

// Ref names the Job.
func (j *Job) Ref() object.Ref { return object.RefOf(j.manifest) }

// observe returns the live Job, or nil. current is true if it has this digest, has not failed and is not being deleted.
func (j *Job) observe(ctx context.Context, client *object.Client,
	owner object.Owner) (live *unstructured.Unstructured, current bool, err error) {
	live, err = client.Find(ctx, j.Ref())
	if live == nil {
		return nil, false, err
	}
	if !object.OwnedBy(live, owner.ID) {
		// Diff checks that the owner may adopt the Job. The server's refusal to change its immutable spec does not matter.
		if _, err := client.Diff(ctx, j.manifest, owner); err != nil && !object.IsRefusal(err) {
			return nil, false, err
		}
	}
	_, _, failure := object.Ready(live)
	return live, failure == nil && live.GetDeletionTimestamp() == nil && live.GetAnnotations()[digestAnnotation] == j.Digest, nil
}

// Plan returns the change that Run would make, and validates the Job in a dry run.
func (j *Job) Plan(ctx context.Context, client *object.Client, owner object.Owner) (object.Change, error) {
	live, current, err := j.observe(ctx, client, owner)
	switch {
	case err != nil || current:
		return object.Change{Ref: j.Ref(), Action: object.Unchanged}, err
	case live == nil:
		return client.Diff(ctx, j.manifest, owner)
	}
	// The server would refuse this as an edit of the live Job, so it is tried as a new one.
	renamed := j.manifest.DeepCopy()
	renamed.SetName("trial-" + j.Digest)
	if _, err := client.Diff(ctx, renamed, owner); err != nil {
		return object.Change{}, fmt.Errorf("trying %s under another name: %w", j.Ref(), err)
	}
	return object.Change{Ref: j.Ref(), Action: object.Update, Note: "runs again"}.WithDiff(nil, j.manifest), nil
}

// Run returns when the Job has completed. It waits for a Job that an earlier reconcile started, and replaces one that failed
// or has another digest.
func (j *Job) Run(ctx context.Context, client *object.Client, owner object.Owner) error {
	live, current, err := j.observe(ctx, client, owner)
	if err != nil {
		return err
	}
	if !current {
		if err := remove(ctx, client, live); err != nil {
			return err
		}
		change, err := client.Apply(ctx, j.manifest, owner)
		if err != nil {
			return err
		}
		live = change.Object
	}
	if err := client.WaitReady(ctx, live); err != nil {
		return fmt.Errorf("%w; see kubectl logs -n %s job/%s", err, live.GetNamespace(), live.GetName())
	}
	return nil
}

// Outcome runs the Job unless this version of it has run or is running, and returns why it failed, or "". Unlike Run, it
// gives a Job that has failed no second try.
func (j *Job) Outcome(ctx context.Context, client *object.Client, owner object.Owner) (failure string, _ error) {
	live, _, err := j.observe(ctx, client, owner)
	if err != nil {
		return "", err
	}
	if live == nil || live.GetDeletionTimestamp() != nil || live.GetAnnotations()[digestAnnotation] != j.Digest {
		if err := remove(ctx, client, live); err != nil {
			return "", err
		}
		change, err := client.Apply(ctx, j.manifest, owner)
		if err != nil {
			return "", err
		}
		live = change.Object
	}
	err = client.WaitFrom(ctx, live, func(o *unstructured.Unstructured) (bool, string, error) {
		if o == nil {
			return false, "", errors.New("it was deleted")
		}
		done, state, failed := object.Ready(o)
		if failed != nil {
			failure = fmt.Sprintf("%s %v", j.Ref(), failed)
		}
		return done || failed != nil, state, nil
	})
	if err != nil {
		return "", err
	}
	return failure, j.Expire(ctx, client)
}

// remove deletes a Job and waits until its pods are gone too, so that two versions never run at once.
func remove(ctx context.Context, client *object.Client, live *unstructured.Unstructured) error {
	if live == nil {
		return nil
	}
	ref := object.RefOf(live)
	err := client.Do(ctx, ref, func(ctx context.Context, r dynamic.ResourceInterface) error {
		return r.Delete(ctx, ref.Name, metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationForeground),
			Preconditions:     &metav1.Preconditions{UID: new(live.GetUID())},
		})
	})
	if object.IgnoreAbsent(err) != nil {
		return fmt.Errorf("deleting the earlier %s: %w", ref, err)
	}
	return client.Wait(ctx, ref, object.Gone)
}

// Expire gives a completed Job the time to live that its manifest asks for. Call it once the completion is stored.
func (j *Job) Expire(ctx context.Context, client *object.Client) error {
	if j.ttl == nil {
		return nil
	}
	_, err := client.Merge(ctx, j.Ref(), map[string]any{"spec": map[string]any{ttlField: j.ttl}})
	return object.IgnoreAbsent(err)
}
