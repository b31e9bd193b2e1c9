package release

import (
	"context"
	"strconv"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	helmaction "helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// upgrade runs Helm's upgrade. The release must be installed, and its newest revision must not be pending.
//
// It applies the chart's CRDs, stores a new revision, runs the upgrade hooks, applies and prunes the objects, and waits
// for them. A failure after the revision is stored leaves that revision failed.
func upgrade(ctx context.Context, req request) error {
	spec := req.Spec.Upgrade
	return deploy(ctx, req, spec.CRDs, !spec.DisableTakeOwnership, func(c *helmchart.Chart, takeOwnership bool) error {
		last, err := req.history.last()
		if err != nil {
			return err
		}
		rendered, err := renderUpgrade(ctx, req, c, last)
		if err != nil {
			return err
		}
		wanted, err := req.cluster.objectsOf(rendered)
		if err != nil {
			return err
		}
		if err := checkScaling(ctx, req.target, wanted); err != nil {
			return err
		}
		kube := newKubeClient(ctx, req.target)
		kube.serverSide, kube.ignoreUnknownFields = usesServerSideApply(spec.ServerSideApply, last), spec.DisableOpenAPIValidation
		config, placeholder := configForRendered(kube, rendered)

		helm := helmaction.NewUpgrade(config)
		helm.Namespace = req.Spec.TargetNamespace
		helm.Timeout = req.timeout(spec.Timeout)
		helm.WaitStrategy, helm.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
		helm.DisableHooks, helm.ResetValues = spec.DisableHooks, true
		helm.ServerSideApply, helm.ForceReplace = strconv.FormatBool(kube.serverSide), spec.Force && !kube.serverSide
		helm.CleanupOnFail, helm.TakeOwnership = spec.CleanupOnFail, takeOwnership
		helm.MaxHistory = req.policy().GetMaxHistory()
		helm.Labels = revisionLabels(req.target)
		_, err = helm.RunWithContext(context.WithoutCancel(ctx), last.Name, placeholder, nil) // As in install.
		return err
	})
}

// usesServerSideApply resolves a spec's mode. The default, auto, keeps the method of the last revision.
func usesServerSideApply(mode helmv2.ServerSideApplyMode, last *helmrelease.Release) bool {
	auto := mode == "" || mode == helmv2.ServerSideApplyAuto
	return mode == helmv2.ServerSideApplyEnabled || auto && last.ApplyMethod == string(helmrelease.ApplyMethodServerSideApply)
}
