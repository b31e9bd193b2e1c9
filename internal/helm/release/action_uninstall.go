package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmaction "helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/object"
)

// uninstall runs Helm's uninstall, and does nothing if the release is absent. The caller must own the release, and
// passes a nil undo unless it remediates a failure.
//
// It runs the delete hooks, deletes the objects of every live revision and waits for them to go. It keeps namespaces,
// CRDs and volumes. It deletes the history last, unless the spec says keepHistory.
func uninstall(ctx context.Context, t target, undo *remediation) error {
	spec := t.policy().GetUninstall()
	revisions, err := t.history.liveRevisions()
	if err != nil || t.history.newest() == nil || !t.history.installed() && spec.KeepHistory {
		return err
	}
	kube := newKubeClient(ctx, t)
	kube.remediation = undo
	if len(revisions) > 0 {
		kube.namespace = revisions[0].Namespace
		if err := kube.pruneRevisions(revisions[1:], revisions[0]); err != nil {
			return err
		}
	}
	if err := dropSucceededPreDeleteHooks(ctx, t.history); err != nil {
		return err
	}
	helm := helmaction.NewUninstall(kube.helmConfig())
	helm.Timeout = t.timeout(spec.Timeout)
	helm.WaitStrategy = waitStrategy(spec.DisableWait)
	helm.DisableHooks, helm.KeepHistory = spec.DisableHooks, spec.KeepHistory
	helm.DeletionPropagation = spec.GetDeletionPropagation()
	// Helm deletes the history even if its own wait fails, and the next run would not know which objects are left.
	kube.afterDelete = func(list helmkube.ResourceList) error {
		return waiter{kube: kube, hooksOnly: spec.DisableWait}.WaitForDelete(list, helm.Timeout)
	}
	_, err = helm.Run(t.Spec.ReleaseName)
	if err != nil && kube.deleteErr != nil {
		return kube.deleteErr // Helm's error leaves out the cause.
	}
	if err == nil && len(kube.kept) > 0 {
		object.Report(ctx, "kept %s", strings.Join(kube.kept, ", "))
	}
	return err
}

// dropSucceededPreDeleteHooks stops a resumed uninstall from repeating its pre-delete hooks, if all have succeeded.
// What they need, such as their ServiceAccount, has been deleted since, so they would fail on every run.
func dropSucceededPreDeleteHooks(ctx context.Context, h *history) error {
	last, err := h.last()
	if err != nil || last.Info.Deleted.IsZero() {
		return err
	}
	isPreDelete := func(e helmrelease.HookEvent) bool { return e == helmrelease.HookPreDelete }
	updated, changed := *last, false
	updated.Hooks = slices.Clone(last.Hooks)
	for i, hook := range last.Hooks {
		if !slices.ContainsFunc(hook.Events, isPreDelete) {
			continue
		}
		if hook.LastRun.Phase != helmrelease.HookPhaseSucceeded {
			return nil
		}
		updated.Hooks[i], changed = new(*hook), true
		updated.Hooks[i].Events = slices.DeleteFunc(slices.Clone(hook.Events), isPreDelete)
	}
	if !changed {
		return nil
	}
	return h.storage(ctx).Update(&updated)
}

// Remove uninstalls a release. It does nothing to one that is absent, or that another record or step owns.
func (e *Engine) Remove(ctx context.Context, ref Ref) error {
	return e.withRef(ctx, ref, func(t target) error {
		last, err := t.history.last()
		switch step := t.history.label(stepLabel); {
		case err != nil || last == nil:
			return err
		case !t.hasOwnerLabel():
			object.Report(ctx, "leaving release %s: it is not ours", ref)
			return nil
		case step != stepLabelValue(ref.Name):
			object.Report(ctx, "leaving release %s: step %s has it now", ref, step)
			return nil
		case t.options.HasRelease != nil && t.options.HasRelease(ref.ReleaseName, last.Namespace):
			object.Report(ctx, "forgetting release %s: its history is in another namespace now", ref)
			return deleteHistory(ctx, t)
		case pendingTimeLeft(t, last) > 0:
			if err := waitForPending(ctx, t); err != nil {
				return err
			}
		}
		if !t.history.installed() && t.policy().GetUninstall().KeepHistory {
			return nil
		}
		err = uninstall(ctx, t, nil)
		recordEvent(ctx, t, actionEvent(ctx, t.history, actionUninstall, err))
		if err != nil {
			return fmt.Errorf("uninstall failed: %w", err)
		}
		return nil
	})
}

// Forget deletes a release's history, and leaves its objects in the cluster.
func (e *Engine) Forget(ctx context.Context, ref Ref) error {
	return e.withRef(ctx, ref, func(t target) error {
		if t.history.installed() && !t.hasOwnerLabel() && !t.options.Owner.Adopt {
			return problem.New("it was not installed for this record; add Adopt to spec.allow to forget it anyway")
		}
		if err := takeOwnership(ctx, t); err != nil {
			return err
		}
		return deleteHistory(ctx, t)
	})
}

// deleteHistory labels the newest revision and deletes it last, so that a killed run leaves a release that is still
// owned and current.
func deleteHistory(ctx context.Context, t target) error {
	if err := t.history.addLabels(ctx, map[string]string{OwnerLabel: t.options.Owner.ID}); err != nil {
		return err
	}
	for len(t.history.secrets) > 0 {
		name := t.history.secrets[0].Name
		if err := t.history.delete(ctx, name); err != nil {
			return fmt.Errorf("deleting %s: %w", t.history.secretRef(name), err)
		}
	}
	return nil
}
