// Package standin reconciles HelmRepositories, HelmCharts and HelmReleases when Flux's own controllers are not on PATH.
//
// It calls Helm's SDK directly and must not use Slipway's release engine, which it helps to test. It reacts only to the
// events that Flux reacts to, so that a test cannot pass because the stand-in noticed something sooner.
//
// Read helmrelease.go first, then release.go, which chooses Helm's actions.
package standin

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"slipway.dev/slipway/internal/helm/chart"
)

// dependencyInterval is the default of Flux's --requeue-dependency.
const dependencyInterval = 30 * time.Second

type standIn struct {
	// Client has no cache, so a reconciler always sees its own last write.
	client.Client
	charts *chart.Fetcher
	config *rest.Config
	// inFlight maps the key of each HelmRelease for which Helm is running to an inFlight.
	inFlight sync.Map
}

// Run runs the three controllers for one cluster until the context ends. It fails if Flux's CRDs are not installed.
func Run(ctx context.Context, cfg *rest.Config, log *slog.Logger) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), sourcev1.AddToScheme(scheme), helmv2.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{
		Scheme: scheme, Logger: logr.FromSlogHandler(log.Handler()),
		Metrics:                 metrics.Options{BindAddress: "0"},
		Controller:              config.Controller{SkipNameValidation: new(true)},
		GracefulShutdownTimeout: new(5 * time.Second),
	})
	if err != nil {
		return err
	}
	s := &standIn{config: cfg, charts: chart.NewFetcher()}
	s.Client, err = client.New(cfg, client.Options{Scheme: scheme, HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}

	controllerFor := func(kind client.Object, onUpdate func(event.UpdateEvent) bool) *ctrl.Builder {
		updates := builder.WithPredicates(predicate.Funcs{UpdateFunc: onUpdate})
		return ctrl.NewControllerManagedBy(mgr).For(kind, updates).WithOptions(controller.Options{
			MaxConcurrentReconciles: 20,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](750*time.Millisecond, 15*time.Minute),
		})
	}
	newArtifact := builder.WithPredicates(predicate.Funcs{UpdateFunc: artifactChanged})
	err = errors.Join(
		controllerFor(&sourcev1.HelmRepository{}, changedOrRequested).Complete(reconcile.Func(s.reconcileHelmRepository)),
		controllerFor(&sourcev1.HelmChart{}, changedOrRequested).
			Watches(&sourcev1.HelmRepository{}, handler.EnqueueRequestsFromMapFunc(s.chartsOf), newArtifact).
			Complete(reconcile.Func(s.reconcileHelmChart)),
		controllerFor(&helmv2.HelmRelease{}, s.onHelmReleaseUpdate).
			Watches(&sourcev1.HelmChart{}, handler.EnqueueRequestsFromMapFunc(s.releasesOf), newArtifact).
			Complete(reconcile.Func(s.reconcileHelmRelease)),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// changedOrRequested passes a new generation or a new requestedAt annotation.
func changedOrRequested(e event.UpdateEvent) bool {
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || requestedAt(e.ObjectOld) != requestedAt(e.ObjectNew)
}

func requestedAt(o client.Object) string {
	return o.GetAnnotations()[fluxmeta.ReconcileRequestAnnotation]
}

// onHelmReleaseUpdate is changedOrRequested, but also cancels the wait for an older generation's objects.
func (s *standIn) onHelmReleaseUpdate(e event.UpdateEvent) bool {
	// A reconcile reads without a cache, so it may already have the generation that this event brings.
	stored, _ := s.inFlight.Load(client.ObjectKeyFromObject(e.ObjectNew))
	if current, ok := stored.(inFlight); ok && current.generation < e.ObjectNew.GetGeneration() {
		current.cancelWait()
	}
	return changedOrRequested(e)
}

// artifactChanged passes a source that has a new artifact, or has become ready.
func artifactChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(sourcev1.Source).GetArtifact(), e.ObjectNew.(sourcev1.Source).GetArtifact()
	becameReady := !ready(e.ObjectOld.(conditions.Getter)) && ready(e.ObjectNew.(conditions.Getter))
	return after != nil && (before == nil || before.Revision != after.Revision || becameReady)
}

// ready reports whether Ready is True for the object's current generation.
func ready(o conditions.Getter) bool {
	return conditions.IsTrue(o, fluxmeta.ReadyCondition) &&
		conditions.GetObservedGeneration(o, fluxmeta.ReadyCondition) == o.GetGeneration()
}

// markFetched and markFetchFailed set the conditions of a HelmRepository or a HelmChart.
func markFetched(source conditions.Setter, reason, message string) {
	conditions.Delete(source, fluxmeta.ReconcilingCondition)
	conditions.MarkTrue(source, fluxmeta.ReadyCondition, reason, "%s", message)
}

func markFetchFailed(source conditions.Setter, reason, message string) {
	conditions.MarkReconciling(source, fluxmeta.ProgressingWithRetryReason, "%s", message)
	conditions.MarkFalse(source, fluxmeta.ReadyCondition, reason, "%s", message)
}
