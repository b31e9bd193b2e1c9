package release

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmaction "helm.sh/helm/v4/pkg/action"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// install runs Helm's install. The release must be absent or uninstalled, or have only failed revisions.
//
// It tries the objects, applies the chart's CRDs, stores a new revision, runs the install hooks, applies the objects and waits for them.
// A failure after the revision is stored leaves that revision failed.
func install(ctx context.Context, req request) error {
	spec := req.Spec.Install
	return deploy(ctx, req, spec.CRDs, !spec.DisableTakeOwnership, func(next change, takeOwnership bool) error {
		kube := newKubeClient(ctx, req.target)
		kube.method, kube.prefetchNextBuild = next.method, true
		config, placeholder := configForRendered(kube, next.revision)
		config.Releases.MaxHistory = req.policy().GetMaxHistory()

		helm := helmaction.NewInstall(config)
		helm.ReleaseName, helm.Namespace = req.Spec.ReleaseName, req.Spec.TargetNamespace
		helm.Timeout = req.timeout(spec.Timeout)
		helm.WaitStrategy, helm.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
		helm.DisableHooks, helm.TakeOwnership = spec.DisableHooks, takeOwnership
		helm.CreateNamespace, helm.ServerSideApply = spec.CreateNamespace, next.method.serverSide
		helm.Replace, helm.SkipCRDs = true, true
		helm.Labels = revisionLabels(req.target)
		// If its context ended, Helm would return at once and leave a goroutine writing. Its clients hold ctx instead.
		_, err := helm.RunWithContext(context.WithoutCancel(ctx), placeholder, nil)
		return err
	})
}

// deploy does what an install and an upgrade have in common. It renders and tries the change, applies the chart's CRDs,
// calls runHelm, and then prunes the objects that only earlier failed revisions had.
func deploy(ctx context.Context, req request, crds helmv2.CRDsPolicy, mayTakeOwnership bool,
	runHelm func(next change, takeOwnership bool) error,
) error {
	before, err := req.history.liveRevisions()
	if err != nil {
		return err
	}
	next, err := renderWithChartCRDs(ctx, req, crds)
	if err != nil {
		return err
	}
	if err := errors.Join(checkSize(next.revision), checkScaling(ctx, req.target, next.wanted), tryNow(ctx, req, next)); err != nil {
		// If the refused object is someone else's, that is the cause.
		return cmp.Or(checkObjectOwners(ctx, req.target, next.added()), err)
	}
	applied, err := applyChartCRDs(ctx, req, crds)
	if err == nil && applied && next.readsCluster {
		next, err = renderChange(ctx, req) // The templates may ask whether those CRDs exist.
	}
	if err != nil {
		return err
	}
	attempt := func(takeOwnership bool) (final error) {
		created := req.history.created
		// Helm has only read until it stores a revision, so a transient failure before that is safe to retry.
		err := req.history.retry(ctx, func(context.Context) error {
			err := runHelm(next, takeOwnership)
			if req.history.created == created {
				return err
			}
			final = err
			return nil
		})
		return cmp.Or(err, final)
	}
	err = attempt(false)
	if mayTakeOwnership && err != nil && strings.Contains(err.Error(), "cannot be imported into the current release") {
		// Helm found an object that is not the release's. Slipway's ownership check takes more requests, so it runs only now.
		err = checkChange(ctx, req.target, next)
		if err == nil {
			err = attempt(true)
		}
	}
	failed := slices.DeleteFunc(before, func(r *helmrelease.Release) bool { return r.Info.Status == rcommon.StatusDeployed })
	if err != nil || len(failed) == 0 {
		return err
	}
	last, err := req.history.last()
	if err != nil {
		return err
	}
	return newKubeClient(ctx, req.target).pruneRevisions(failed, last)
}
