package workload

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/internal/helm/flux"
	"slipway.dev/slipway/internal/kube/secretdiff"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/object"
)

// publicWords returns the words that may appear in the errors and diffs of a task with secret input.
func publicWords(stored inventory, in Input) *redact.Words {
	if in.Platform == nil {
		return storedWords(stored)
	}
	return in.Platform.Words(platform.Input{Selection: *in.Record.Spec.Platform, Cluster: in.Cluster}).With(stored.publicNames)
}

func storedWords(stored inventory) *redact.Words { return redact.NewWords().With(stored.publicNames) }

// publicNames lists the steps and their releases. It leaves out the names of objects, which may derive from a secret.
func (inv inventory) publicNames() []string {
	names := []string{v1.SystemNamespace, flux.Namespace}
	for _, entry := range inv.Steps {
		names = append(names, entry.Name, entry.Chart, fmt.Sprint(entry.Releases))
	}
	return names
}

// maskChanges removes from the changes of a sensitive task all that differs when the secrets are replaced by stand-ins.
// It must run under the task's redact.Guard.
func maskChanges(ctx context.Context, bundle *platform.Bundle, t task, changes []object.Change) {
	words := redact.WordsOf(ctx)
	if words == nil || len(changes) == 0 {
		return
	}
	var renders [][]*unstructured.Unstructured
	for _, style := range secretdiff.Styles() {
		if t.standIns == nil {
			break
		}
		withStandIns := bundle
		if bundle.Sensitive {
			withStandIns = cmp.Or(bundle.StandIns[style], &platform.Bundle{})
		}
		// A template may refuse a stand-in. Less is then known to be public.
		if objects, err := t.standIns(ctx, withStandIns, style); err == nil {
			renders = append(renders, objects)
		}
	}
	masker := secretdiff.NewMasker(words, renders...)
	for i, change := range changes {
		changes[i] = masker.Mask(change)
	}
}
