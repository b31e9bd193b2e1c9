package flux

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/pkg/object"
)

// maxInterruptions is how often Flux is asked to retry an action that it cancelled itself.
const maxInterruptions = 3

// findHelmRelease returns the HelmRelease that has the step's name, or nil. It refuses another owner's that targets a
// different release.
func (d *Delivery) findHelmRelease(ctx context.Context, ref release.Ref) (*unstructured.Unstructured, error) {
	live, err := d.client.Find(ctx, helmReleaseRef(ref))
	if live != nil && !d.owns(live) && !targets(live, ref) {
		theirs, _ := release.TargetOf(live)
		return nil, problem.New("%s is someone else's, and runs release %s; "+
			"rename the step, or set its releaseName to %s and add Adopt to spec.allow", object.RefOf(live), theirs, theirs.ReleaseName)
	}
	return live, err
}

func helmReleaseRef(ref release.Ref) object.Ref {
	return object.NewRef(helmReleaseKind, ref.Namespace, ref.Name)
}

// manages reports whether hr, which may be nil, is the owner's HelmRelease for this release.
func (d *Delivery) manages(hr *unstructured.Unstructured, ref release.Ref) bool {
	return d.owns(hr) && targets(hr, ref)
}

func targets(hr *unstructured.Unstructured, ref release.Ref) bool {
	target, local := release.TargetOf(hr)
	return local && target.String() == ref.String()
}

func suspended(hr *unstructured.Unstructured) bool { return specOf(hr)["suspend"] == true }

func specOf(o *unstructured.Unstructured) map[string]any {
	spec, _ := o.Object["spec"].(map[string]any)
	return spec
}

// applyHelmRelease applies the Secret with the release's values, if it has one, and then the HelmRelease.
func (d *Delivery) applyHelmRelease(
	ctx context.Context, r release.Release, live *unstructured.Unstructured, l limits,
) (object.Change, error) {
	hr, err := newHelmRelease(r, l, d.options.Owner)
	if secret := valuesSecret(r, l.integers, d.options.Owner); err == nil && secret != nil {
		_, err = d.client.Apply(ctx, secret, d.ownerWithoutAdopt())
	}
	if err == nil && live != nil {
		err = d.removeEmptiedValues(ctx, live, hr)
	}
	if err != nil {
		return object.Change{}, err
	}
	return d.client.Apply(ctx, hr, d.ownerWithoutAdopt())
}

// removeEmptiedValues removes each map that has fields in live and none in want, so that applying want adds it as {}.
// Server-side apply alone would leave null, which makes Helm delete the chart's defaults under that key.
// It also suspends the HelmRelease until want is applied, so that Flux does not act on half of the change.
func (d *Delivery) removeEmptiedValues(ctx context.Context, live, want *unstructured.Unstructured) error {
	patch := emptiedMapsPatch(specOf(live), specOf(want))
	if len(patch) == 0 {
		return nil
	}
	patch["suspend"] = true
	_, err := d.client.Merge(ctx, object.RefOf(live), map[string]any{"spec": patch})
	return object.IgnoreAbsent(err)
}

func emptiedMapsPatch(live, want map[string]any) map[string]any {
	patch := map[string]any{}
	for key, value := range want {
		wanted, isMap := value.(map[string]any)
		had, _ := live[key].(map[string]any)
		if !isMap || len(had) == 0 {
			continue
		}
		if len(wanted) == 0 {
			patch[key] = nil
		} else if inner := emptiedMapsPatch(had, wanted); len(inner) > 0 {
			patch[key] = inner
		}
	}
	return patch
}

// waitForRelease returns when the HelmRelease that was just applied is Ready and its objects are healthy, or has failed.
func (d *Delivery) waitForRelease(ctx context.Context, r release.Release, applied object.Change) (err error) {
	token := ""
	if applied.Action == object.Unchanged {
		var inSync bool
		inSync, token, err = d.recheckUnchanged(ctx, r, applied.Object)
		if inSync || err != nil {
			return err
		}
	}
	err = d.waitUntilReady(ctx, applied.Ref, token)
	if errors.Is(err, errHelmFailed) {
		// Flux's message does not say why the pods do not run.
		if why := d.forFlux.Trouble(ctx, r); why != "" {
			return fmt.Errorf("%w; %s", err, why)
		}
	}
	if err != nil {
		return err
	}
	// If Flux had nothing to upgrade, it set Ready without checking the objects' health. Both calls check it.
	if inSync, err := d.forFlux.Verify(ctx, r); inSync || err != nil {
		return err
	}
	return d.forFlux.MarkDelivered(ctx, r)
}

// recheckUnchanged handles a HelmRelease whose spec needed no write, so that Flux has no event to act on. It requests a
// reconcile, and returns the request's token, if Ready is False or if the release was changed by hand.
func (d *Delivery) recheckUnchanged(
	ctx context.Context, r release.Release, live *unstructured.Unstructured,
) (inSync bool, token string, err error) {
	status, err := statusOf(live)
	if err != nil {
		return false, "", err
	}
	if isReady(live) {
		inSync, err = d.forFlux.Verify(ctx, r)
		if inSync || err != nil {
			return inSync, "", err
		}
		if err := d.forFlux.HandToFlux(ctx, r); err != nil {
			return false, "", err
		}
	} else if status.condition(fluxmeta.ReadyCondition, metav1.ConditionFalse) == nil {
		return false, "", nil // Flux is running an action, which a request would cancel.
	}
	token, err = d.requestReconcile(ctx, object.RefOf(live))
	return false, token, err
}

// waitUntilReady waits for a HelmRelease. Any event for it, such as its HelmChart becoming ready again after a restart,
// makes Flux cancel its health checks and count a failure. Such a failure is reset, and the wait starts again.
func (d *Delivery) waitUntilReady(ctx context.Context, ref object.Ref, token string) error {
	for interruptions := 0; ; interruptions++ {
		err := d.client.Wait(ctx, ref, releaseReady(token))
		if !errors.Is(err, errInterrupted) || interruptions == maxInterruptions {
			return err
		}
		token, err = d.requestReconcile(ctx, ref)
		if err != nil {
			return err
		}
	}
}

// requestReconcile asks Flux to reconcile a source or a HelmRelease now, and to reset a HelmRelease's failure counts.
// Flux copies the returned token to status.lastHandledReconcileAt when it has done so.
func (d *Delivery) requestReconcile(ctx context.Context, ref object.Ref) (token string, err error) {
	token = time.Now().UTC().Format(time.RFC3339Nano)
	annotations := map[string]string{fluxmeta.ReconcileRequestAnnotation: token}
	if ref.Kind == helmv2.HelmReleaseKind {
		annotations[helmv2.ResetRequestAnnotation] = token
	}
	return token, d.patchMetadata(ctx, ref, map[string]any{"annotations": annotations})
}

func (d *Delivery) patchMetadata(ctx context.Context, ref object.Ref, metadata map[string]any) error {
	_, err := d.client.Merge(ctx, ref, map[string]any{"metadata": metadata})
	return err
}
