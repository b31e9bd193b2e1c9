package capi

import (
	"context"
	"errors"
	"slices"

	"slipway.dev/slipway/internal/admin/capi/contract"
	"slipway.dev/slipway/internal/admin/capi/readiness"
	"slipway.dev/slipway/internal/admin/capi/render"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// checkWorkers finds the live workers that the record neither has nor had. No upgrade would reach them, so it refuses to adopt
// a cluster that has any. For one that is the record's already it returns warnings.
func (a applier) checkWorkers(live readiness.Snapshot, state State) (warnings []string, _ error) {
	var problems []error
	for _, worker := range slices.Concat(live.Deployments, live.Pools) {
		if slices.ContainsFunc(slices.Concat(state.Objects, refsOf(a.desired.Objects)), object.RefOf(worker).Same) ||
			contract.EntryName(worker) != "" || worker.GetDeletionTimestamp() != nil {
			continue
		}
		const text = " belongs to the cluster and not to the record, so upgrades would leave it behind; "
		switch link := contract.LinkTo(worker).String(); {
		case object.OwnedBy(live.Cluster, a.owner.ID):
			warnings = append(warnings, link+text+"add it to the template, or delete it")
		case a.owner.Adopt:
			problems = append(problems, problem.Field("spec.nodePools", "%s"+text+
				`add a pool named %q if its name starts with the cluster's, or use the template that "slipway import" prints`,
				link, render.WorkerName(worker)))
		}
	}
	return warnings, errors.Join(problems...)
}

// adoptableAnnotation, on an object outside a record's namespace, names the namespace whose records may adopt it.
const adoptableAnnotation = "slipway.dev/adoptable-from"

// checkAdoption refuses to adopt an object outside the record's namespace. A team sets Adopt and chooses the names, so it
// could otherwise overwrite, and then delete, an administrator's cloud identity or Secret.
func (a applier) checkAdoption(ctx context.Context, o contract.Object) error {
	namespace := a.desired.Cluster.Namespace
	if !a.owner.Adopt || o.GetNamespace() == namespace {
		return nil
	}
	owner := a.ownerOf(o)
	owner.Adopt = false
	_, err := a.admin.Diff(ctx, o, owner)
	if foreign, ok := errors.AsType[*object.ForeignError](err); !ok || foreign.Owned {
		if problem.Is(err) {
			return nil // The caller's own dry run reports it, with secrets redacted.
		}
		return err
	}
	live, err := a.admin.Find(ctx, object.RefOf(o))
	if live == nil || live.GetAnnotations()[adoptableAnnotation] == namespace {
		return err
	}
	return problem.New("%s exists outside the record's namespace, where Adopt does not reach; "+
		"an administrator can allow it with the annotation %s=%s", object.RefOf(o), adoptableAnnotation, namespace)
}
