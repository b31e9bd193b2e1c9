package release

import (
	"context"
	"fmt"
	"time"

	rcommon "helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway.dev/slipway/pkg/object"
)

// unlock marks the newest revision as failed, so that Helm accepts another action. That revision must be pending or
// uninstalling, with no Helm client working on it. It touches none of the release's objects.
func unlock(ctx context.Context, h *history) error {
	last, err := h.last()
	if err != nil {
		return err
	}
	failed := *last
	failed.Info = new(*last.Info)
	failed.SetStatus(rcommon.StatusFailed, fmt.Sprintf("Interrupted while %s", last.Info.Status))
	return h.storage(ctx).Update(&failed)
}

// unlockInterrupted unlocks the revision of an action whose context has ended, so that the helm CLI can work on the
// release at once. If that fails, the next Apply unlocks it.
func unlockInterrupted(ctx context.Context, h *history) {
	if statusOf(h.newest()).IsPending() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = unlock(ctx, h)
	}
}

// pendingTimeLeft returns how much longer another Helm client may be working on the newest revision, which may be nil.
func pendingTimeLeft(t target, last *helmrelease.Release) time.Duration {
	if last == nil || !last.Info.Status.IsPending() {
		return 0
	}
	switch writer := writerOf(t.history.newest()); {
	case writer == object.FieldManager:
		return 0 // This process holds the cluster's Lease, so the Slipway that wrote the revision is gone or fenced.
	case writer == fluxManager && t.forFlux:
		return 0 // The caller has suspended or deleted the HelmRelease.
	}
	timeout := t.timeout(t.Spec.Upgrade.Timeout)
	if last.Info.Status == rcommon.StatusPendingInstall {
		timeout = t.timeout(t.Spec.Install.Timeout)
	}
	return min(timeout, time.Until(last.Info.LastDeployed.Add(timeout)))
}

// waitForPending waits until another Helm client's pending revision ends or times out, and reads the history again.
func waitForPending(ctx context.Context, t target) error {
	last, err := t.history.last()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, pendingTimeLeft(t, last))
	defer cancel()
	secret := t.history.secretRef(t.history.newest().Name)
	err = t.cluster.client.Wait(limited, secret, func(o *unstructured.Unstructured) (bool, string, error) {
		ended := o == nil || !rcommon.Status(o.GetLabels()["status"]).IsPending()
		return ended, "another Helm operation is in progress", nil
	})
	if err != nil && (ctx.Err() != nil || limited.Err() == nil) {
		return err
	}
	return t.history.read(ctx)
}
