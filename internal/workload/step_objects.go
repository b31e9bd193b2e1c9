package workload

import (
	"context"
	"errors"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/consent"
	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/kube/volumes"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// objectsStep applies manifests, and waits until each is ready.
type objectsStep struct {
	stepInput
	// first holds the CRDs and namespaces, which the rest may need. list sets both.
	first, rest []*unstructured.Unstructured
}

// stages splits copies of the manifests into first and rest, and gives the step's namespace to those that name none. A
// kind of unknown scope gets it too, and loses it on apply if it turns out to be cluster-scoped.
func stages(objects *platform.Objects, clusterScoped func(schema.GroupVersionKind) bool) (first, rest []*unstructured.Unstructured) {
	for _, manifest := range objects.Manifests {
		manifest = manifest.DeepCopy()
		if clusterScoped(manifest.GroupVersionKind()) {
			manifest.SetNamespace("")
		} else if manifest.GetNamespace() == "" {
			manifest.SetNamespace(objects.Namespace)
		}
		if isKind(object.RefOf(manifest), gvr.CRD, gvr.Namespace) {
			first = append(first, manifest)
		} else {
			rest = append(rest, manifest)
		}
	}
	return first, rest
}

func (s *objectsStep) manifests() ([]*unstructured.Unstructured, error) {
	return slices.Concat(stages(s.spec.Objects, s.desired.knownClusterScoped)), nil
}

func (s *objectsStep) list(_ context.Context, entry *stepEntry) error {
	s.first, s.rest = stages(s.spec.Objects, s.desired.lookup.clusterScoped)
	for _, manifest := range slices.Concat(s.first, s.rest) {
		entry.Objects = append(entry.Objects, object.RefOf(manifest))
	}
	entry.DriftDetection = &helmv2.DriftDetection{Mode: helmv2.DriftDetectionEnabled}
	return nil
}

func (s *objectsStep) task(_ stepEntries, m *migrations) task {
	plan := func(ctx context.Context) ([]object.Change, error) { return s.plan(ctx, m) }
	return task{timeout: s.spec.Timeout, run: s.apply, plan: plan}
}

func (s *objectsStep) apply(ctx context.Context) error {
	ready, err := readyCheck(s.spec.Objects.Ready)
	if err != nil {
		return err
	}
	if len(s.rest) == 0 {
		return s.applyStage(ctx, s.first, ready)
	}
	// The step's expression is written for its other objects, so a CRD or a namespace would never meet it.
	if err := s.applyStage(ctx, s.first, object.Ready); err != nil {
		return err
	}
	for _, manifest := range s.first {
		if isKind(object.RefOf(manifest), gvr.Namespace) {
			if err := copyPullSecrets(ctx, s.scope, s.desired.pullSecrets, manifest.GetName()); err != nil {
				return err
			}
		}
	}
	return s.applyStage(ctx, s.rest, ready)
}

// applyStage applies all manifests before it waits for any, since one may need another that comes after it.
func (s *objectsStep) applyStage(ctx context.Context, manifests []*unstructured.Unstructured, ready object.Check) error {
	client := s.scope.client
	var applied []*unstructured.Unstructured
	for _, manifest := range manifests {
		if err := s.checkScale(ctx, manifest); err != nil {
			return err
		}
		live, err := s.newerCRD(ctx, manifest)
		if err != nil {
			return err
		}
		if live == nil {
			var change object.Change
			err := release.RetryUnknownField(ctx, manifest, func() (err error) {
				change, err = client.Apply(ctx, manifest, s.scope.owner)
				return err
			})
			if err != nil {
				return err
			}
			live = change.Object
			if change.Drifted != nil || change.Action == object.Create && s.hadApplied(change.Ref) {
				drift.Found(ctx, change.Ref, change.Drifted, live, true)
			}
			if err := release.KeepFromHelm(ctx, client, live); err != nil {
				return err
			}
		}
		applied = append(applied, live)
	}
	for _, live := range applied {
		if done, _, _ := ready(live); done {
			continue
		}
		if err := client.Wait(ctx, object.RefOf(live), ready); err != nil {
			return err
		}
	}
	return nil
}

// hadApplied reports whether a run that succeeded has applied an object for this step.
func (s *objectsStep) hadApplied(ref object.Ref) bool {
	entry := findStep(s.scope.stored.Steps, s.spec.Name)
	return entry != nil && entry.DriftDetection != nil && entry.hasObject(ref)
}

func (s *objectsStep) plan(ctx context.Context, m *migrations) (changes []object.Change, _ error) {
	var problems []error
	for _, manifest := range slices.Concat(s.first, s.rest) {
		change, err := s.planObject(ctx, manifest)
		if ref := object.RefOf(manifest); err != nil && mayPassLater(s.scope, m, ref, err) {
			change, err = unchecked(ctx, ref, err).WithDiff(nil, manifest), nil
		}
		changes, problems = append(changes, change), append(problems, err)
	}
	return changes, errors.Join(problems...)
}

func (s *objectsStep) planObject(ctx context.Context, manifest *unstructured.Unstructured) (object.Change, error) {
	if live, err := s.newerCRD(ctx, manifest); live != nil || err != nil {
		const note = "it may be newer; add ReplaceCRDs to spec.allow to replace it"
		return object.Change{Ref: object.RefOf(manifest), Action: object.Keep, Note: note}, err
	}
	if err := s.checkScale(ctx, manifest); err != nil {
		return object.Change{}, err
	}
	return s.scope.client.Diff(ctx, manifest, s.scope.owner)
}

// checkScale refuses a manifest that scales a StatefulSet down and so deletes its claims.
func (s *objectsStep) checkScale(ctx context.Context, manifest *unstructured.Unstructured) error {
	if !volumes.DeletedByScaling(manifest) {
		return nil
	}
	live, err := s.scope.client.FindAnyVersion(ctx, object.RefOf(manifest))
	if err != nil {
		return err
	}
	return volumes.CheckScale(ctx, live, manifest, s.scope.allows(v1.AllowDeleteVolumes))
}

// newerCRD returns the live CRD when manifest must not replace it, and otherwise nil. A manifest has no version of its
// own. It counts as older while the platform is below its highest version, or if it would remove fields from a CRD that
// no step wrote.
func (s *objectsStep) newerCRD(ctx context.Context, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !isKind(object.RefOf(manifest), gvr.CRD) {
		return nil, nil
	}
	live, err := s.scope.client.FindAnyVersion(ctx, object.RefOf(manifest))
	if err != nil || live == nil {
		return nil, err
	}
	switch narrows := release.Narrows(manifest, live); {
	case !s.scope.transition.keepCRDs && (!narrows || release.WrittenByStep(live)):
	case !s.scope.allows(v1.AllowReplaceCRDs):
		return live, nil
	case narrows:
		consent.Used(ctx, v1.AllowReplaceCRDs, "replace %s", object.RefOf(live))
	}
	return nil, nil
}

func (s *objectsStep) adopts(ctx context.Context, _ delivery) bool {
	return slices.ContainsFunc(s.rest, func(manifest *unstructured.Unstructured) bool {
		live, err := s.scope.client.Get(ctx, object.RefOf(manifest))
		return err == nil && !object.OwnedBy(live, s.scope.owner.ID)
	})
}

// correctDrift creates the listed objects that are gone, and applies again those whose manifest was the last one applied.
func (s *objectsStep) correctDrift(ctx context.Context, listed stepEntry) error {
	var failures []error
	for _, manifest := range slices.Concat(s.first, s.rest) {
		if listed.hasObject(object.RefOf(manifest)) && s.checkScale(ctx, manifest) == nil {
			failures = append(failures, s.scope.client.Restore(ctx, manifest, object.Owner{ID: s.scope.owner.ID}))
		}
	}
	return errors.Join(failures...)
}
