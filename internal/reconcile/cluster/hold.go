package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/internal/workload"
	"slipway.dev/slipway/pkg/object"
)

// Hold keeps a step as it is, and returns once any HelmRelease of it is suspended. It works while the bundle does
// not render, since that may be the reason for the hold. A caller who may not read the cluster's kubeconfig leaves the
// work to the operator.
func (e *Engine) Hold(ctx context.Context, record *v1.WorkloadCluster, hold v1.Hold) error {
	key := keyOf(record)
	if record.DeletionTimestamp != nil {
		return errHoldsFixed(key)
	}
	hold.By, hold.Since = e.Admin.Username(ctx), new(metav1.Now())
	api := e.newConnection(record, unfenced)
	defer api.close()
	if err := api.connect(ctx); apierrors.IsForbidden(err) {
		return e.holdThroughOperator(ctx, key, hold)
	} else if err != nil {
		return err
	}
	if err := workload.Hold(ctx, api.client, hold.Step); err != nil {
		return err
	}
	options, err := e.editHolds(ctx, key, hold.Step, hold)
	if err != nil {
		return err
	}
	if _, err := e.Converge(ctx, key, options); err == nil {
		return nil
	}
	// A run that began before the hold was stored may have resumed the release. None that begins now will.
	return workload.Hold(ctx, api.client, hold.Step)
}

// operatorTimeout is how long Hold waits for the operator.
const operatorTimeout = 2 * time.Minute

// holdThroughOperator stores a hold, and waits until a run has suspended the step. It lifts a hold on an unknown step.
func (e *Engine) holdThroughOperator(ctx context.Context, key types.NamespacedName, hold v1.Hold) error {
	options, err := e.editHolds(ctx, key, hold.Step, hold)
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, operatorTimeout)
	defer cancel()
	var record v1.WorkloadCluster
	err = e.Admin.Wait(waiting, RecordRef(key), func(live *unstructured.Unstructured) (bool, string, error) {
		record = v1.WorkloadCluster{}
		if live == nil || object.Into(live, &record) != nil {
			return false, "", errors.New("it is gone")
		}
		checking := slices.ContainsFunc(record.Status.Unfinished, func(step v1.StepStatus) bool {
			return (step.Name == stepCheck || step.Name == stepCheckPlatform) && (step.State == v1.StepPending || step.State == v1.StepRunning)
		})
		return record.Status.ObservedGeneration >= options.Author.To && !checking, "the hold is stored, but no operator has acted on it", nil
	})
	unknown := func(step v1.StepStatus) bool { return step.Name == workload.UnknownHoldPrefix+hold.Step }
	if err != nil || !slices.ContainsFunc(record.Status.Unfinished, unknown) {
		return err
	}
	_, err = e.editHolds(ctx, key, hold.Step)
	return cmp.Or(err, problem.New("the cluster has no step %q to hold", hold.Step))
}

// Unhold ends a hold, and brings the step back to what the bundle says.
func (e *Engine) Unhold(ctx context.Context, record *v1.WorkloadCluster, step string) error {
	if !record.Spec.Held(step) {
		var held []string
		for _, hold := range record.Spec.Holds {
			held = append(held, hold.Step)
		}
		return problem.New("step %q is not on hold%s", step, problem.Suggest(step, held))
	}
	options, err := e.editHolds(ctx, keyOf(record), step)
	if err != nil {
		return err
	}
	options.Author.User = e.Admin.Username(ctx)
	_, err = e.Converge(ctx, keyOf(record), options)
	if errors.Is(err, errNoLeaseRights) {
		return nil // The operator applies the step.
	}
	return err
}

// editHolds replaces the holds of one step by add. It patches under a field manager that no apply uses, so that
// applying the record again keeps them. It returns the options of the run that carries the change out.
func (e *Engine) editHolds(ctx context.Context, key types.NamespacedName, step string, add ...v1.Hold) (Options, error) {
	options := Options{Only: []string{step}, skipUnknown: true}
	err := object.OnConflict(func() error {
		record, err := e.Get(ctx, key)
		if err != nil {
			return err
		}
		if record.DeletionTimestamp != nil { // The run that follows would go on with the removal.
			return errHoldsFixed(key)
		}
		options.readyGeneration = 0
		if record.IsReady() {
			options.readyGeneration = record.Generation
		}
		// Concat returns nil for an empty list, which removes the field.
		holds := slices.Concat(slices.DeleteFunc(record.Spec.Holds, func(h v1.Hold) bool { return h.Step == step }), add)
		stored, err := e.Admin.Merge(ctx, RecordRef(key), map[string]any{
			"metadata": map[string]any{"resourceVersion": record.ResourceVersion},
			"spec":     map[string]any{"holds": holds},
		})
		if err == nil {
			options.Author.Span = history.Span{From: record.Generation, To: stored.GetGeneration()}
		}
		return err
	})
	return options, err
}

// expireHolds removes the holds whose time is up. If it changes the record, it returns errStale.
func expireHolds(ctx context.Context, s *scope) error {
	left := slices.DeleteFunc(slices.Clone(s.record.Spec.Holds), func(h v1.Hold) bool { return h.Expired(time.Now()) })
	if len(left) == len(s.record.Spec.Holds) {
		return nil
	}
	return s.stored.editSpec(ctx, map[string]any{"holds": slices.Concat(left)})
}

// onlyHoldChanged reports whether the run is for a hold of a cluster that was ready in the generation before.
func onlyHoldChanged(s *scope) bool {
	return s.options.readyGeneration > 0 && s.options.readyGeneration+1 == s.record.Generation
}

func errHoldsFixed(key types.NamespacedName) error {
	return problem.New("%s is being deleted, so its holds cannot change", RecordRef(key))
}
