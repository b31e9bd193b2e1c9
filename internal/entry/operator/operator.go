// Package operator reconciles the WorkloadClusters, Channels and Rollouts that are applied by kubectl or GitOps.
//
// Its controller-runtime controllers do their work through pkg/driver. Read cluster_controller.go
// first; watches.go maps events to its queue, and queue.go limits how many reconciles begin at once. health.go probes
// each cluster between reconciles, and the other controllers run channels and rollouts, notify, and plan for users.
// Every replica also serves agents, as a tunnel.Gateway.
//
// A reconcile lasts until its cluster is ready or its rollout has ended, so the controllers have many workers. Only the
// shard's own objects are cached. Secrets, Clusters, templates and platforms are watched without a cache.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/remote"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Run runs the operator until it loses its shard's leadership or ctx ends. When ctx ends, it gives up the leadership
// only after every reconcile has returned, so that the next leader finds the clusters' Leases free. The options must have
// passed Validate.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	admin, err := object.NewClient(config)
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.Mapper().Find(gvr.PlanRequest); object.IsAbsent(err) {
		return problem.New(`the cluster at %s does not have Slipway's CRDs; run "slipway init"`, config.Host)
	}
	var gateway *tunnel.Gateway
	var route remote.Route
	var router driver.Router
	if options.Gateway.URL != "" {
		if gateway, err = tunnel.NewGateway(ctx, admin, options.GatewayAddress, options.Gateway, options.Logger); err != nil {
			return err
		}
		route, router = gateway.Route, gateway
	}
	host, _ := os.Hostname() // The name is only for people to read.
	holder := fmt.Sprintf("operator %s:%d", host, os.Getpid())
	engine, err := driver.New(config, driver.Options{Holder: holder, LeaseDuration: options.LeaseDuration, Logger: options.Logger, Router: router})
	if err != nil {
		return err
	}
	defer engine.Close()
	mgr, err := newManager(config, options)
	if err != nil {
		return err
	}

	metrics := newMetrics(mgr, gateway)
	defer ctrlmetrics.Registry.Unregister(metrics)
	clusters := &clusterReconciler{
		options: options, admin: admin, cache: mgr.GetCache(), engine: engine, route: route, metrics: metrics, states: map[driver.Key]*clusterState{},
	}
	rollouts := &rolloutReconciler{log: options.Logger, admin: admin, cache: mgr.GetCache(), engine: engine}
	err = errors.Join(
		ctrlmetrics.Registry.Register(metrics),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		clusters.setupWithManager(mgr),
		healthReconciler{clusters}.setupWithManager(mgr),
		rollouts.setupWithManager(mgr),
		(&channelReconciler{cache: mgr.GetCache(), engine: engine}).setupWithManager(mgr),
		setUpNotifier(mgr, engine, gvr.Rollout, &v1.Rollout{}),
		setUpNotifier(mgr, engine, gvr.Channel, &v1.Channel{}),
		setUpPlanner(mgr, engine),
		mgr.Add(manager.RunnableFunc(func(context.Context) error {
			options.Logger.Info("leading", "shard", options.Shard)
			return nil
		})),
	)
	if gateway != nil {
		err = errors.Join(err, mgr.Add(onEveryReplica{gateway.Run}))
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// onEveryReplica runs on a standby too.
type onEveryReplica struct{ manager.RunnableFunc }

func (onEveryReplica) NeedLeaderElection() bool { return false }

func newManager(config *rest.Config, options Options) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	metrics := server.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")}
	if options.MetricsAuth {
		metrics.SecureServing, metrics.FilterProvider = true, filters.WithAuthenticationAndAuthorization
		metrics.CertDir = options.MetricsCertDir
	}
	return manager.New(config, manager.Options{
		Scheme: scheme,
		Logger: logr.FromSlogHandler(options.Logger.Handler()),
		Cache: cache.Options{
			DefaultLabelSelector:         v1.ShardSelector(options.Shard),
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: new(true), // The operator never changes a cached object.
		},
		Metrics:                       metrics,
		HealthProbeBindAddress:        options.HealthAddress,
		PprofBindAddress:              options.ProfileAddress,
		LeaderElection:                true,
		LeaderElectionNamespace:       v1.SystemNamespace,
		LeaderElectionID:              leaderLease(options.Shard),
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 &options.LeaseDuration,
		RenewDeadline:                 new(options.LeaseDuration * 2 / 3),
		RetryPeriod:                   new(options.LeaseDuration * 2 / 15),
	})
}

// logConstructor names the object of a controller's log line under the same attribute as the engine's lines do.
func logConstructor(mgr manager.Manager, controller, attribute string) func(*reconcile.Request) logr.Logger {
	log := mgr.GetLogger().WithValues("controller", controller)
	return func(request *reconcile.Request) logr.Logger {
		if request == nil {
			return log
		}
		return log.WithValues(attribute, request.String())
	}
}

func leaderLease(shard string) string { return strings.TrimSuffix("operator."+shard, ".") }

// Running reports whether an operator leads a shard, or led it so recently that a standby may be about to take over.
func Running(ctx context.Context, admin *object.Client, shard string) (bool, error) {
	var lease coordinationv1.Lease
	err := admin.GetInto(ctx, object.NewRef(gvr.Lease, v1.SystemNamespace, leaderLease(shard)), &lease)
	if err != nil && !object.IsAbsent(err) {
		return false, err
	}
	spec := lease.Spec
	if spec.HolderIdentity == nil || *spec.HolderIdentity == "" || spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return false, nil
	}
	return time.Since(spec.RenewTime.Time) < 2*time.Duration(*spec.LeaseDurationSeconds)*time.Second, nil
}
