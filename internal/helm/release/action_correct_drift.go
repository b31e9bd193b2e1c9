package release

import (
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	rcommon "helm.sh/helm/v4/pkg/release/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/internal/base/drift"
	"slipway.dev/slipway/pkg/object"
)

// correctDrift applies the drifted objects again. The newest revision must be deployed.
//
// It records an Event if there are any, and stores no revision. With driftDetection.mode warn, the Event is all.
func correctDrift(ctx context.Context, t target, drifted objectDiffs) (err error) {
	if len(drifted) == 0 {
		return nil
	}
	before := make([]*unstructured.Unstructured, len(drifted))
	for i, diff := range drifted {
		before[i] = diff.live
	}
	if t.correctsDrift() {
		err = reapply(ctx, t, drifted)
	}
	for i, diff := range drifted {
		drift.Found(ctx, object.RefOf(diff.desired), before[i], diff.dryRun, diff.live != before[i])
	}
	recordEvent(ctx, t, driftEvent(ctx, t, drifted, err))
	if err != nil {
		return fmt.Errorf("repairing drift: %w", err)
	}
	return nil
}

func (r Release) correctsDrift() bool {
	return r.Spec.DriftDetection.GetMode() == helmv2.DriftDetectionEnabled
}

// reapply applies objects one at a time, in Helm's order, and updates each diff's live object.
func reapply(ctx context.Context, t target, diffs objectDiffs) error {
	for _, diff := range diffs {
		annotateCRD(diff.desired, t.Chart)
		live, err := diff.writer.write(ctx, diff.desired, diff.live, diff.replacements...)
		if err == nil && isCRD(live) {
			err = waitReady(ctx, t, []*unstructured.Unstructured{live}, false, t.timeout(nil))
		}
		if err != nil {
			return err
		}
		diff.live = live
	}
	return nil
}

// CorrectDrift applies again the objects that differ from the manifest in Helm's storage. It needs no chart or values,
// and skips a release that the record does not own or whose newest revision is not deployed.
func (e *Engine) CorrectDrift(ctx context.Context, ref Ref, detection helmv2.DriftDetection) error {
	return e.withRef(ctx, ref, func(t target) error {
		t.Spec.DriftDetection = &detection
		if !t.hasOwnerLabel() || !t.history.installed() || !t.correctsDrift() {
			return nil
		}
		last, err := t.history.last()
		if err != nil || statusOf(t.history.newest()) != rcommon.StatusDeployed {
			return err
		}
		markSensitiveIfChartReadsSecrets(ctx, last)
		diffs, err := detectDrift(ctx, request{target: t})
		if err != nil {
			return err
		}
		return correctDrift(ctx, t, diffs.drifted())
	})
}
