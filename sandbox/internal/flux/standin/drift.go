package standin

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/ssa/jsondiff"
	"github.com/fluxcd/pkg/ssa/normalize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// driftCorrection sets the Drifted condition. It returns an action if objects have drifted and spec.driftDetection is enabled.
func (r releaseReconciler) driftCorrection(ctx context.Context, deployed *releasev1.Release) (*releaseAction, error) {
	detection := r.hr.GetDriftDetection()
	if !detection.MustDetectChanges() {
		return nil, nil
	}
	diffs, err := detectDrift(ctx, r.client, deployed, detection.Ignore)
	if !diffs.HasChanges() {
		if err == nil {
			conditions.MarkFalse(r.hr, helmv2.DriftedCondition, helmv2.NoDriftDetectedReason, "The objects match the manifest")
		}
		return nil, err
	}
	conditions.MarkTrue(r.hr, helmv2.DriftedCondition, helmv2.DriftDetectedReason, "The objects differ from the manifest")
	if detection.GetMode() != helmv2.DriftDetectionEnabled {
		return nil, nil
	}
	return &releaseAction{kind: correctingDrift, name: "correct cluster drift", timeout: r.hr.GetTimeout().Duration, run: func() error {
		// As in Flux, a failure here is not the release's. The drift is found again, which requeues the HelmRelease.
		if err := correctDrift(ctx, r.client, diffs); err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "correcting drift")
		}
		return nil
	}}, nil
}

// detectDrift compares a revision's manifest with the live objects, by a server-side dry run.
func detectDrift(ctx context.Context, c client.Client, deployed *releasev1.Release, ignore []helmv2.IgnoreRule) (jsondiff.DiffSet, error) {
	objects, err := ssautils.ReadObjects(strings.NewReader(deployed.Manifest))
	if err != nil {
		return nil, err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return nil, err
	}
	for _, o := range objects {
		// Helm adds this metadata when it applies an object, so the manifest lacks it.
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{
			"meta.helm.sh/release-name": deployed.Name, "meta.helm.sh/release-namespace": deployed.Namespace,
		}))
		namespaced, err := c.IsObjectNamespaced(o)
		if err != nil {
			return nil, err
		}
		if namespaced && o.GetNamespace() == "" {
			o.SetNamespace(deployed.Namespace)
		}
	}
	rules := make(jsondiff.IgnoreRules, len(ignore))
	for i, rule := range ignore {
		rules[i].Paths = rule.Paths
		if t := rule.Target; t != nil {
			rules[i].Selector = &jsondiff.Selector{
				Group: t.Group, Version: t.Version, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name,
				LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
			}
		}
	}
	optedOut := jsondiff.ExclusionSelector{helmv2.DriftDetectionMetadataKey: helmv2.DriftDetectionDisabledValue}
	return jsondiff.UnstructuredList(ctx, c, objects,
		jsondiff.FieldOwner(fieldManager), jsondiff.Graceful(true), jsondiff.Rationalize(true), optedOut, rules)
}

// correctDrift creates the missing objects and patches the changed ones, in the manifest's order.
func correctDrift(ctx context.Context, c client.Client, diffs jsondiff.DiffSet) error {
	c = client.WithFieldOwner(c, fieldManager)
	var errs []error
	for _, diff := range diffs {
		switch diff.Type {
		case jsondiff.DiffTypeCreate:
			errs = append(errs, c.Create(ctx, diff.DesiredObject))
		case jsondiff.DiffTypeUpdate:
			patch, err := json.Marshal(diff.Patch)
			if err == nil {
				err = c.Patch(ctx, diff.DesiredObject, client.RawPatch(types.JSONPatchType, patch))
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
