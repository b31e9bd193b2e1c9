package workload

import (
	"context"
	"errors"
	"fmt"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/redact"
	"slipway.dev/slipway/pkg/object"
)

// CorrectDrift repairs what the cluster already runs, after a run that failed or was refused. It installs, upgrades and
// prunes nothing. Releases are compared with Helm's storage, so the record need not render. The manifests of objects
// steps are stored nowhere, so those are repaired only if prepared is not nil.
func CorrectDrift(ctx context.Context, client *object.Client, id string, holds []v1.Hold, prepared *Prepared) error {
	stored, d, err := readInventory(ctx, client, false)
	if err != nil || stored.Holder != id {
		return err
	}
	var rendered map[string]step
	if prepared != nil && !prepared.scope.transition.changesVersion {
		rendered = prepared.steps
	}
	entries := newStepEntries(stored.Steps, stored.Steps, holds)
	var failures []error
	for _, entry := range stored.Steps {
		if entry.DriftDetection == nil || entries.held(entry.Name) {
			continue
		}
		err := redact.Guard(ctx, storedWords(stored), !entry.Public, func(ctx context.Context) error {
			var errs []error
			for _, ref := range entry.Releases {
				errs = append(errs, d.correctDrift(ctx, ref, *entry.DriftDetection))
			}
			if step, ok := rendered[entry.Name].(*objectsStep); ok {
				errs = append(errs, step.correctDrift(ctx, entry))
			}
			return errors.Join(errs...)
		})
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", entry.Name, err))
		}
	}
	return errors.Join(failures...)
}
