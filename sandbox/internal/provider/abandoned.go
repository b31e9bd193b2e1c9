package provider

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
)

// sweepInterval is also the least time that a restore from a backup has to bring a LocalCluster back.
const sweepInterval = 2 * time.Minute

// sweep deletes the control planes whose LocalCluster went without its finalizer being run.
func (p *provider) sweep(ctx context.Context) error {
	var suspects map[*cluster.Cluster]bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var locals localv1.LocalClusterList
		if err := p.List(ctx, &locals); err != nil {
			return
		}
		wanted := map[cluster.Key]bool{}
		for _, local := range locals.Items {
			wanted[cluster.Key{Namespace: local.Namespace, Name: clusterName(&local)}] = true
		}
		abandoned := map[*cluster.Cluster]bool{}
		for _, c := range p.clusters.List() {
			abandoned[c] = c.Key.Namespace != "" && !wanted[c.Key]
			if abandoned[c] && suspects[c] {
				ctrl.LoggerFrom(ctx).Info("deleting an abandoned cluster", "cluster", c.Key, "error", p.clusters.Delete(c.Key))
			}
		}
		suspects = abandoned
	}, sweepInterval)
	return nil
}
