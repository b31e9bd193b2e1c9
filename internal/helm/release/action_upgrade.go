package release

import (
	"context"
	"strconv"

	helmaction "helm.sh/helm/v4/pkg/action"
)

// upgrade runs Helm's upgrade. The release must be installed, and its newest revision must not be pending.
//
// It tries the objects, applies the chart's CRDs, stores a new revision, runs the upgrade hooks, applies and prunes the
// objects, and waits for them. A failure after the revision is stored leaves that revision failed.
func upgrade(ctx context.Context, req request) error {
	spec := req.Spec.Upgrade
	return deploy(ctx, req, spec.CRDs, !spec.DisableTakeOwnership, func(next change, takeOwnership bool) error {
		kube := newKubeClient(ctx, req.target)
		kube.method = next.method
		config, placeholder := configForRendered(kube, next.revision)

		helm := helmaction.NewUpgrade(config)
		helm.Namespace = req.Spec.TargetNamespace
		helm.Timeout = req.timeout(spec.Timeout)
		helm.WaitStrategy, helm.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
		helm.DisableHooks, helm.ResetValues = spec.DisableHooks, true
		helm.ServerSideApply = strconv.FormatBool(next.method.serverSide)
		helm.CleanupOnFail, helm.TakeOwnership = spec.CleanupOnFail, takeOwnership
		helm.MaxHistory = req.policy().GetMaxHistory()
		helm.Labels = revisionLabels(req.target)
		_, err := helm.RunWithContext(context.WithoutCancel(ctx), req.Spec.ReleaseName, placeholder, nil) // As in install.
		return err
	})
}
