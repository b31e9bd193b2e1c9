// Package operator reconciles the WorkloadClusters, Channels and Rollouts that are applied by kubectl or GitOps.
//
// Its controller-runtime controllers do their work through pkg/driver. Read cluster_controller.go first; watches.go and inputs.go map
// events to its queue, and queue.go limits how many reconciles begin at once. health.go probes each cluster between reconciles, and
// the other controllers pace changed Secrets, run channels and rollouts, notify, and plan for users.
//
// There is no leader. The replicas of a shard learn of each other from one Lease (replicas.go), and each works on its share of
// the objects (share.go). Every replica also serves agents, as a tunnel.Gateway.
//
// A reconcile lasts until its cluster is ready or its rollout has ended, so the controllers have many workers. Records, channels
// and rollouts are cached. Secrets, Clusters, templates and platforms are watched without an informer.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/kube/tunnel"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Run runs the operator until ctx ends. It then gives up its share only after every reconcile has returned, so that the other
// replicas find the clusters' Leases free. The options must have passed Validate.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	limitMemory(options.MemoryLimit)
	admin, err := object.NewClient(config)
	if err != nil {
		return err
	}
	defer admin.Close()
	if _, err := admin.Mapper().Find(gvr.PlanRequest); object.IsAbsent(err) {
		return problem.New(`the cluster at %s does not have Slipway's CRDs; run "slipway init"`, config.Host)
	}
	leases, err := coordination.NewForConfigAndClient(admin.Config(), admin.HTTPClient())
	if err != nil {
		return err
	}
	mgr, err := newManager(config, options)
	if err != nil {
		return err
	}
	// A container that restarts has the same name again, so it need not wait for its former share.
	host, _ := os.Hostname()
	ours := &share{all: mgr.GetCache(), shard: v1.ShardSelector(options.Shard), self: fmt.Sprintf("%s_%d", host, os.Getpid())}
	beats := &heartbeat{
		leases: leases.Leases(v1.SystemNamespace), log: options.Logger, lease: shardLease(options.Shard),
		self: ours.self, duration: options.LeaseDuration, onChange: ours.setReplicas,
	}
	clusters, err := newClusterReconciler(ctx, options, admin, ours)
	if err != nil {
		return err
	}
	clusters.overloaded = func() bool { return beats.slow() || shortOfResources(options.MemoryLimit) }

	engineOptions := driver.Options{
		Holder: fmt.Sprintf("operator %s:%d", host, os.Getpid()), LeaseDuration: options.LeaseDuration, Logger: options.Logger, Cache: clusters.inputs,
	}
	var gateway *tunnel.Gateway
	if options.Gateway.URL != "" {
		if gateway, err = tunnel.NewGateway(ctx, admin, options.GatewayAddress, options.Gateway, options.Logger); err != nil {
			return err
		}
		engineOptions.Router = gateway
		spread := func(ctx context.Context) error { spreadTunnels(ctx, ours, gateway); return nil }
		if err := errors.Join(mgr.Add(manager.RunnableFunc(gateway.Run)), mgr.Add(manager.RunnableFunc(spread))); err != nil {
			return err
		}
	}
	engine, err := driver.New(config, engineOptions)
	if err != nil {
		return err
	}
	defer engine.Close()
	clusters.engine, clusters.metrics = engine, newMetrics(options.Shard, ours, clusters.records, gateway)
	clusters.metrics.overloaded, clusters.metrics.cutOff = clusters.overloaded, beats.cutOff
	defer ctrlmetrics.Registry.Unregister(clusters.metrics)

	err = errors.Join(
		ctrlmetrics.Registry.Register(clusters.metrics),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("share", func(*http.Request) error {
			if ours.liveReplicas() == nil {
				return errors.New("the operator is still starting")
			}
			return nil
		}),
		mgr.Add(manager.RunnableFunc(beats.run)),
		mgr.Add(manager.RunnableFunc(func(ctx context.Context) error { sweep(ctx, options, ours, engine); return nil })),
		clusters.setupWithManager(mgr),
		(&healthReconciler{clusters: clusters}).setupWithManager(mgr),
		pacingReconciler{clusters}.setupWithManager(mgr),
		(&rolloutReconciler{log: options.Logger, admin: admin, share: ours, engine: engine}).setupWithManager(mgr),
		(&channelReconciler{share: ours, engine: engine}).setupWithManager(mgr),
		setUpNotifier(mgr, ours, engine, gvr.Rollout, &v1.Rollout{}),
		setUpNotifier(mgr, ours, engine, gvr.Channel, &v1.Channel{}),
		setUpPlanner(mgr, ours, engine),
	)
	if err != nil {
		return err
	}
	return runManager(ctx, mgr, beats)
}

func runManager(ctx context.Context, mgr manager.Manager, beats *heartbeat) error {
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil // No work has begun, and the manager does not stop while its cache is syncing.
	case <-mgr.Elected():
	}
	defer beats.leave(ctx)
	return <-ended
}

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
			DefaultTransform:             cache.TransformStripManagedFields(),
			DefaultUnsafeDisableDeepCopy: new(true), // The operator never changes a cached object.
		},
		Controller:             ctrlconfig.Controller{CacheSyncTimeout: math.MaxInt64}, // A slow admin cluster is no reason to exit.
		Metrics:                metrics,
		HealthProbeBindAddress: options.HealthAddress,
		PprofBindAddress:       options.ProfileAddress,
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
