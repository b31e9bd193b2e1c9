package standin

import (
	"encoding/json"
	"errors"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/opencontainers/go-digest"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// recordRevision runs a Helm action, and adds the revision that it stored, if any, to status.history.
func (r releaseReconciler) recordRevision(action helmv2.ReleaseAction, run func() error) (stored bool, err error) {
	before, err := r.helm.lastRevision()
	if err != nil {
		return false, err
	}
	runErr := run()
	after, err := r.helm.lastRevision()
	if after == nil || before != nil && after.Version == before.Version {
		return false, errors.Join(runErr, err)
	}
	history := &r.hr.Status.History
	for _, older := range *history {
		if older.Status == common.StatusDeployed.String() && after.Info.Status == common.StatusDeployed {
			older.Status = common.StatusSuperseded.String()
		}
	}
	*history = append(helmv2.Snapshots{snapshotOf(after, action)}, *history...)
	return true, runErr
}

func snapshotOf(revision *releasev1.Release, action helmv2.ReleaseAction) *helmv2.Snapshot {
	return &helmv2.Snapshot{
		APIVersion:    helmv2.CurrentSnapshotAPIVersion,
		Digest:        revisionDigest(revision),
		Name:          revision.Name,
		Namespace:     revision.Namespace,
		Version:       revision.Version,
		Status:        revision.Info.Status.String(),
		Action:        action,
		ChartName:     revision.Chart.Metadata.Name,
		ChartVersion:  revision.Chart.Metadata.Version,
		AppVersion:    revision.Chart.Metadata.AppVersion,
		ConfigDigest:  chartutil.DigestValues(digest.Canonical, revision.Config).String(),
		FirstDeployed: metav1.NewTime(revision.Info.FirstDeployed),
		LastDeployed:  metav1.NewTime(revision.Info.LastDeployed),
	}
}

// matches reports whether a revision in Helm's storage is the one that the snapshot recorded. Either may be nil.
func matches(snapshot *helmv2.Snapshot, revision *releasev1.Release) bool {
	return snapshot != nil && revision != nil && snapshot.Digest == revisionDigest(revision)
}

// revisionDigest leaves out the revision's labels, as Flux's digest does. The two digests are not interchangeable.
func revisionDigest(r *releasev1.Release) string {
	return digestOf([]any{r.Version, r.Info.LastDeployed, r.Chart.Metadata, r.Config, r.Manifest})
}

func digestOf(value any) string {
	encoded, _ := json.Marshal(value) // Every caller passes what was decoded from JSON.
	return digest.FromBytes(encoded).String()
}

func describe(snapshot *helmv2.Snapshot) string {
	return fmt.Sprintf("release %s with chart %s", snapshot.FullReleaseName(), snapshot.VersionedChartName())
}

func ignoresTestFailures(hr *helmv2.HelmRelease) bool {
	policy := hr.GetActiveRemediation()
	return policy == nil || policy.MustIgnoreTestFailures(hr.GetTest().IgnoreFailures)
}

func markRemediated(hr *helmv2.HelmRelease, what, succeeded, failed string, err error) {
	if err != nil {
		hr.Status.Failures++
		conditions.MarkFalse(hr, helmv2.RemediatedCondition, failed, "%s failed: %s", what, err)
		return
	}
	conditions.MarkTrue(hr, helmv2.RemediatedCondition, succeeded, "%s succeeded", what)
}

// markInSync ends a reconcile that has nothing left to do.
func markInSync(hr *helmv2.HelmRelease) {
	hr.Status.ObservedGeneration = hr.Generation
	hr.Status.History.Truncate(ignoresTestFailures(hr))
	conditions.Delete(hr, fluxmeta.ReconcilingCondition)
	// After a failure, the spec may have gone back to what is deployed.
	conditions.Delete(hr, helmv2.RemediatedCondition)
	if !conditions.IsTrue(hr, helmv2.ReleasedCondition) {
		conditions.MarkTrue(hr, helmv2.ReleasedCondition, helmv2.UpgradeSucceededReason,
			"Helm upgrade succeeded for %s", describe(hr.Status.History.Latest()))
	}
	summarizeReady(hr)
}

// summarizeReady copies Ready from the condition of the last action: Remediated, TestSuccess or Released.
func summarizeReady(hr *helmv2.HelmRelease) {
	if c := conditions.Get(hr, helmv2.RemediatedCondition); c != nil {
		conditions.MarkFalse(hr, fluxmeta.ReadyCondition, c.Reason, "%s", c.Message)
		return
	}
	if !hr.GetTest().Enable {
		conditions.Delete(hr, helmv2.TestSuccessCondition)
	}
	last := conditions.Get(hr, helmv2.TestSuccessCondition)
	if last == nil || hr.GetTest().IgnoreFailures {
		last = conditions.Get(hr, helmv2.ReleasedCondition)
	}
	if last != nil {
		conditions.Set(hr, &metav1.Condition{Type: fluxmeta.ReadyCondition, Status: last.Status, Reason: last.Reason, Message: last.Message})
	}
}
