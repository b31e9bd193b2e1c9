package standin

import (
	"context"
	"errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/opencontainers/go-digest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// inFlight is a reconcile of one generation of a HelmRelease. A newer generation cancels its wait for readiness.
type inFlight struct {
	generation int64
	cancelWait context.CancelFunc
}

func (s *standIn) reconcileHelmRelease(ctx context.Context, req ctrl.Request) (result ctrl.Result, err error) {
	hr := &helmv2.HelmRelease{}
	if err := s.Get(ctx, req.NamespacedName, hr); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	if !hr.DeletionTimestamp.IsZero() {
		return result, s.finalize(ctx, hr)
	}
	before := hr.DeepCopy()
	if controllerutil.AddFinalizer(hr, helmv2.HelmReleaseFinalizer) {
		if err := s.Patch(ctx, hr, client.MergeFrom(before)); err != nil {
			return result, err
		}
	}
	saveStatus := s.statusSaver(ctx, hr)
	if hr.Spec.Suspend {
		hr.Status.ObservedGeneration = hr.Generation
	} else {
		result, err = s.reconcileSpec(ctx, hr, saveStatus)
	}
	hr.Status.LastHandledReconcileAt = requestedAt(hr)
	return result, errors.Join(err, saveStatus())
}

// statusSaver returns a function that patches whatever has changed in hr's status since its last call.
func (s *standIn) statusSaver(ctx context.Context, hr *helmv2.HelmRelease) func() error {
	saved := hr.DeepCopy()
	return func() error {
		// The response is decoded into a copy, because it may hold a newer spec than the one being reconciled.
		err := s.Status().Patch(ctx, hr.DeepCopy(), client.MergeFrom(saved))
		if err == nil {
			saved = hr.DeepCopy()
		}
		return client.IgnoreNotFound(err)
	}
}

// reconcileSpec checks the prerequisites of a HelmRelease, loads its chart and values, and runs Helm.
func (s *standIn) reconcileSpec(ctx context.Context, hr *helmv2.HelmRelease, saveStatus func() error) (ctrl.Result, error) {
	notReady := func(reason string, err error) error {
		conditions.MarkFalse(hr, fluxmeta.ReadyCondition, reason, "%s", err)
		return err
	}
	checkLater := func(reason string, err error) (ctrl.Result, error) {
		conditions.MarkFalse(hr, fluxmeta.ReadyCondition, reason, "%s", err)
		return ctrl.Result{RequeueAfter: dependencyInterval}, nil
	}
	conditions.MarkReconciling(hr, fluxmeta.ProgressingReason, "Fulfilling prerequisites")
	if err := errors.Join(s.syncChartTemplate(ctx, hr), saveStatus()); err != nil {
		return ctrl.Result{}, err
	}
	if err := s.checkDependencies(ctx, hr); err != nil {
		return checkLater(helmv2.DependencyNotReadyReason, err)
	}
	helmChart, err := s.readyChart(ctx, hr)
	if err != nil {
		return checkLater("SourceNotReady", err)
	}
	values, err := chartutil.ChartValuesFromReferences(ctx, ctrl.LoggerFrom(ctx), s.Client, hr.Namespace, hr.GetValues(), hr.Spec.ValuesFrom...)
	if err != nil {
		return ctrl.Result{}, notReady("ValuesError", err)
	}
	loaded, err := s.loadArtifact(ctx, helmChart)
	if err != nil {
		conditions.MarkFalse(hr, fluxmeta.ReadyCondition, helmv2.ArtifactFailedReason, "Could not load chart: %s", err)
		return ctrl.Result{}, err
	}
	want := desired{chart: loaded, values: values, valuesDigest: chartutil.DigestValues(digest.Canonical, values).String()}
	if targetChanged(hr, loaded.Name()) {
		if err := s.uninstall(ctx, hr); err != nil {
			return ctrl.Result{}, err
		}
	}
	recordAttempt(hr, want)

	waitCtx, cancelWait := context.WithCancel(ctx)
	defer cancelWait()
	key := client.ObjectKeyFromObject(hr)
	s.inFlight.Store(key, inFlight{generation: hr.Generation, cancelWait: cancelWait})
	defer s.inFlight.Delete(key)
	// A generation that arrived before the Store above has cancelled nothing, and is already in the queue.
	if latest := (&helmv2.HelmRelease{}); s.Get(ctx, key, latest) == nil && latest.Generation != hr.Generation {
		return ctrl.Result{}, nil
	}
	helm, err := newHelmClient(ctx, waitCtx, s.config, hr, hr.GetReleaseNamespace())
	if err != nil {
		return ctrl.Result{}, notReady("FactoryError", err)
	}
	r := releaseReconciler{client: s.Client, helm: helm, hr: hr, want: want, saveStatus: saveStatus}
	return r.reconcile(ctx, waitCtx)
}

// recordAttempt writes status.lastAttempted*. It clears the failure counts if those fields change, or on a resetAt annotation.
func recordAttempt(hr *helmv2.HelmRelease, want desired) {
	status, version := &hr.Status, want.chart.Metadata.Version
	if helmv2.ShouldHandleResetRequest(hr) || status.LastAttemptedGeneration != hr.Generation ||
		status.LastAttemptedRevision != version || status.LastAttemptedConfigDigest != want.valuesDigest {
		status.ClearFailures()
	}
	status.LastAttemptedGeneration = hr.Generation
	status.LastAttemptedRevision = version
	status.LastAttemptedConfigDigest = want.valuesDigest
	status.StorageNamespace = hr.GetStorageNamespace()
}

// targetChanged reports whether the spec now describes another release than status.history does.
func targetChanged(hr *helmv2.HelmRelease, chartName string) bool {
	latest := hr.Status.History.Latest()
	if latest == nil {
		return false
	}
	reinstall := hr.GetUpgrade().GetChartNameChangeStrategy() == helmv2.ChartNameChangeStrategyReinstall
	return latest.Name != hr.GetReleaseName() || latest.Namespace != hr.GetReleaseNamespace() ||
		hr.Status.StorageNamespace != hr.GetStorageNamespace() || reinstall && latest.ChartName != chartName
}

// finalize uninstalls the release of a deleted HelmRelease, unless that is suspended, and removes the finalizer.
func (s *standIn) finalize(ctx context.Context, hr *helmv2.HelmRelease) error {
	if !hr.Spec.Suspend {
		saveStatus := s.statusSaver(ctx, hr)
		if err := s.uninstall(ctx, hr); err != nil {
			return errors.Join(err, saveStatus())
		}
		if err := s.syncChartTemplate(ctx, hr); err != nil {
			return err
		}
	}
	before := hr.DeepCopy()
	controllerutil.RemoveFinalizer(hr, helmv2.HelmReleaseFinalizer)
	return client.IgnoreNotFound(s.Patch(ctx, hr, client.MergeFrom(before)))
}

// uninstall removes the release that status.history names, if any, and clears the history.
func (s *standIn) uninstall(ctx context.Context, hr *helmv2.HelmRelease) error {
	latest := hr.Status.History.Latest()
	if latest == nil {
		return nil
	}
	helm, err := newHelmClient(ctx, ctx, s.config, hr, latest.Namespace)
	if err == nil {
		err = helm.uninstall(latest.Name)
	}
	if err != nil {
		conditions.MarkFalse(hr, fluxmeta.ReadyCondition, helmv2.UninstallFailedReason, "Helm uninstall failed for %s: %s", describe(latest), err)
		return err
	}
	hr.Status.ClearHistory()
	hr.Status.ClearFailures()
	return nil
}
