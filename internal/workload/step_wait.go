package workload

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// waitStep waits until an object that something else makes is ready.
type waitStep stepInput

func (waitStep) manifests() ([]*unstructured.Unstructured, error) { return nil, nil }
func (waitStep) list(context.Context, *stepEntry) error           { return nil }

func (s waitStep) task(stepEntries, *migrations) task {
	return task{timeout: s.spec.Timeout, run: func(ctx context.Context) error {
		ready, err := readyCheck(s.spec.Wait.Ready)
		if err != nil {
			return err
		}
		return s.scope.client.Wait(ctx, waitTarget(s.spec), ready)
	}}
}

func waitTarget(spec platform.Step) object.Ref {
	t := spec.Wait.Target
	return object.Ref{APIVersion: t.APIVersion, Kind: t.Kind, Namespace: t.Namespace, Name: t.Name}
}

// readyCheck returns kstatus for an empty expression. An expression is evaluated only once status.observedGeneration
// has caught up with the object's generation.
func readyCheck(expression string) (object.Check, error) {
	if expression == "" {
		return object.Ready, nil
	}
	met, err := object.Expression(expression)
	return func(o *unstructured.Unstructured) (bool, string, error) {
		if o != nil {
			if seen, found, _ := unstructured.NestedInt64(o.Object, "status", "observedGeneration"); found && seen < o.GetGeneration() {
				return false, fmt.Sprintf("its status is of generation %d, not %d", seen, o.GetGeneration()), nil
			}
		}
		return met(o)
	}, err
}
