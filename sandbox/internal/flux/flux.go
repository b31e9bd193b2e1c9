// Package flux runs Flux's controllers, or the stand-in, against a workload cluster while Flux's Deployments are available
// in it. No container runs in the sandbox, so the Deployments' pods do nothing.
package flux

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	appslisters "k8s.io/client-go/listers/apps/v1"
	"k8s.io/client-go/tools/cache"

	"slipway.dev/slipway/sandbox/internal/cluster"
	"slipway.dev/slipway/sandbox/internal/flux/standin"
	"slipway.dev/slipway/sandbox/internal/process"
	"slipway.dev/slipway/sandbox/internal/programs"
)

const namespace = "flux-system"

// controllerArgs holds the arguments of Flux's two Deployments.
type controllerArgs struct {
	source, helm []string
}

// Addon runs Flux's own controllers if they were found, and otherwise the stand-in.
func Addon(group *process.Group, found programs.Flux) cluster.Addon {
	return func(ctx context.Context, c *cluster.Cluster) {
		// A source's status.artifact.url has this port, so it must stay the same when the controllers restart.
		port := 0
		defer func() {
			if port != 0 {
				group.Release(port)
			}
		}()
		whileAvailable(ctx, c, func(ctx context.Context, d controllerArgs) (err error) {
			if found.Helm == "" {
				return standin.Run(ctx, c.Config, slog.With("cluster", c.Key.String()))
			}
			if port == 0 {
				port, err = group.Port()
				if err != nil {
					return err
				}
			}
			return runReal(ctx, group, found, c, d, port)
		})
	}
}

// whileAvailable calls run while both Deployments are available, and restarts it when their arguments change.
func whileAvailable(ctx context.Context, c *cluster.Cluster, run func(context.Context, controllerArgs) error) {
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithNamespace(namespace))
	deployments := factory.Apps().V1().Deployments()
	changes := make(chan struct{}, 1)
	changed := func(any) {
		select {
		case changes <- struct{}{}:
		default:
		}
	}
	// This fails only on an informer that has been stopped.
	_, _ = deployments.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) },
	})
	factory.Start(ctx.Done())

	var current *controllerArgs
	stop := func() {}
	for {
		select {
		case <-ctx.Done():
			stop()
			return
		case <-changes:
		}
		next := available(deployments.Lister().Deployments(namespace))
		if reflect.DeepEqual(next, current) {
			continue
		}
		stop()
		current = next
		if next != nil {
			stop = keepRunning(ctx, func(ctx context.Context) {
				if err := run(ctx, *next); err != nil && ctx.Err() == nil {
					slog.Warn("running Flux", "cluster", c.Key, "error", err)
				}
			})
		}
	}
}

// keepRunning runs a function again whenever it returns, as a pod would be restarted, until stop.
func keepRunning(ctx context.Context, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { wait.UntilWithContext(ctx, run, 2*time.Second) })
	return func() {
		cancel()
		wg.Wait()
	}
}

func available(deployments appslisters.DeploymentNamespaceLister) *controllerArgs {
	source, _ := deployments.Get("source-controller")
	helm, _ := deployments.Get("helm-controller")
	for _, deployment := range []*appsv1.Deployment{source, helm} {
		if deployment == nil || deployment.Status.AvailableReplicas == 0 {
			return nil
		}
	}
	return &controllerArgs{source: source.Spec.Template.Spec.Containers[0].Args, helm: helm.Spec.Template.Spec.Containers[0].Args}
}
