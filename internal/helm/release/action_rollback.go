package release

import (
	"context"
	"strconv"
	"time"

	helmaction "helm.sh/helm/v4/pkg/action"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/kube/volumes"
)

// rollback runs Helm's rollback after a failed upgrade or test. The history must have a rollbackTarget.
//
// It stores a copy of that revision as a new one, and applies its objects. It changes no CRD that exists, and deletes
// nothing that undo keeps.
func rollback(ctx context.Context, t target, undo *remediation) error {
	last, err := t.history.last()
	if err != nil {
		return err
	}
	spec := t.policy().GetRollback()
	kube := newKubeClient(ctx, t)
	serverSide := usesServerSideApply(spec.ServerSideApply, last)
	kube.method, kube.keepCRDs, kube.remediation = method{serverSide: serverSide, replace: spec.Force && !serverSide}, true, undo

	helm := helmaction.NewRollback(kube.helmConfig())
	helm.Version = t.history.rollbackTarget()
	helm.Timeout = t.timeout(spec.Timeout)
	helm.WaitStrategy, helm.WaitForJobs = waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	helm.DisableHooks, helm.CleanupOnFail = spec.DisableHooks, spec.CleanupOnFail
	helm.ServerSideApply = strconv.FormatBool(serverSide)
	helm.MaxHistory = t.policy().GetMaxHistory()
	return helm.Run(last.Name)
}

// remediation limits what a rollback or an uninstall may delete when it undoes a failure.
type remediation struct {
	// since is when the revisions that are undone began. The release did not create any object that is older.
	since time.Time
}

func newRemediation(h *history, remediate, failed action) (*remediation, error) {
	if remediate == actionRollback || failed == actionInstall || h.rollbackTarget() == 0 {
		return &remediation{since: h.failuresBegan()}, nil
	}
	// Uninstalling a failed upgrade deletes what any of the release's revisions created.
	last, err := h.last()
	if err != nil {
		return nil, err
	}
	return &remediation{since: firstDeployed(last)}, nil
}

// keeps reports whether a live object must not be deleted. It keeps volumes even with DeleteVolumes, which is the
// user's consent to removing a step, not to undoing a failure.
func (r *remediation) keeps(live *unstructured.Unstructured) bool {
	return wasTakenOver(live, r.since) || volumes.Is(live)
}
