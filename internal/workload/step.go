package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// step is what one kind of bundle step does. A kind may also be an adopter or a driftCorrector. The comment of package
// platform says how to add one.
type step interface {
	// manifests returns what the step writes, for an offline render and as the default of task.standIns. It must
	// not use the cluster.
	manifests() ([]*unstructured.Unstructured, error)
	// list adds what the step will make to its inventory entry, which is all that pruning needs to remove it. list
	// writes nothing to the cluster, and is called once, before task.
	list(context.Context, *stepEntry) error
	// task returns how to run and plan the step. The caller adds the name, the dependencies and any hold.
	task(stepEntries, *migrations) task
}

// adopter is a step that can adopt what exists already.
type adopter interface {
	// adopts reports whether the step needs the record's Adopt. It is given a delivery that refuses to adopt.
	adopts(ctx context.Context, withoutAdopt delivery) bool
}

// stepInput is what every kind of step is given.
type stepInput struct {
	spec    platform.Step
	scope   *scope
	desired *desired
}

// newStep lists the kinds of step.
func newStep(spec platform.Step, s *scope, d *desired) step {
	in := stepInput{spec: spec, scope: s, desired: d}
	switch {
	case spec.Release != nil:
		return releaseStep(in)
	case spec.Objects != nil:
		return &objectsStep{stepInput: in}
	case spec.Job != nil:
		return &jobStep{stepInput: in}
	case spec.Secret != nil:
		return secretStep(in)
	default:
		return waitStep(in)
	}
}

// listSteps returns the bundle's steps by name, and their inventory entries.
func listSteps(ctx context.Context, s *scope, d *desired) (map[string]step, stepEntries, error) {
	steps := map[string]step{}
	var wanted []stepEntry
	var problems []error
	for _, spec := range d.bundle.Steps {
		entry := stepEntry{Name: spec.Name, DependsOn: spec.DependsOn, RemoveFirst: spec.RemoveFirst}
		entry.Public = !d.bundle.DependsOnSecret(func(b *platform.Bundle) any { return b.Step(spec.Name) })
		if spec.Timeout > platform.DefaultTimeout {
			entry.TimeoutSeconds = int(spec.Timeout.Seconds())
		}
		steps[spec.Name] = newStep(spec, s, d)
		problems = append(problems, steps[spec.Name].list(ctx, &entry))
		wanted = append(wanted, entry)
	}
	return steps, newStepEntries(s.stored.Steps, wanted, s.in.Record.Spec.Holds), errors.Join(problems...)
}

// stepIn returns a bundle's step, or the zero Step if it has none of that name.
func stepIn(bundle *platform.Bundle, name string) platform.Step {
	return *cmp.Or(bundle.Step(name), &platform.Step{})
}

// mayPassLater reports whether an object whose dry run failed with err may pass once earlier steps have run. A step may
// repair a webhook or upgrade the object's CRD, and a migration may change or delete the object.
func mayPassLater(s *scope, m *migrations, ref object.Ref, err error) bool {
	_, foreign := errors.AsType[*object.ForeignError](err)
	switch {
	case !problem.Is(err), m.touches(ref):
		return true
	case foreign || isBuiltIn(ref):
		return false
	}
	return s.transition.changesVersion || len(s.in.Record.Spec.Platform.Overrides) > 0
}

// unchecked is the plan's entry for an object whose dry run failed and may pass later.
func unchecked(ctx context.Context, ref object.Ref, err error) object.Change {
	return object.Change{Ref: ref, Action: object.Unchecked, Note: redact.Sprintf(ctx, "fails until earlier steps have run: %v", err)}
}

func isKind(ref object.Ref, kinds ...schema.GroupVersionKind) bool {
	return slices.ContainsFunc(kinds, func(k schema.GroupVersionKind) bool { return k.GroupKind() == ref.GroupVersionKind().GroupKind() })
}

// isBuiltIn reports whether a kind is Kubernetes' own, and so has no CRD.
func isBuiltIn(ref object.Ref) bool {
	group := ref.GroupVersionKind().Group
	return scheme.Scheme.IsGroupRegistered(group) || group == gvr.CRD.Group || group == "apiregistration.k8s.io"
}
