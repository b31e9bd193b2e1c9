package provider

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	localv1 "slipway.dev/slipway/sandbox/api/v1alpha1"
	"slipway.dev/slipway/sandbox/internal/cluster"
)

// orphanInterval is the period of deleteOrphans, and so the least time that a restore has to recreate a LocalCluster.
const orphanInterval = 2 * time.Minute

// deleteOrphans deletes each control plane whose LocalCluster was removed without its finalizer running, once two passes
// in a row have found it missing.
func (p *simulated) deleteOrphans(ctx context.Context) error {
	var previous map[*cluster.Cluster]bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var locals localv1.LocalClusterList
		if err := p.List(ctx, &locals); err != nil {
			return
		}
		wanted := map[cluster.Key]bool{}
		for _, local := range locals.Items {
			wanted[cluster.Key{Namespace: local.Namespace, Name: clusterName(&local)}] = true
		}
		orphaned := map[*cluster.Cluster]bool{}
		for _, c := range p.clusters.List() {
			orphaned[c] = c.Key.Namespace != "" && !wanted[c.Key]
			if orphaned[c] && previous[c] {
				ctrl.LoggerFrom(ctx).Info("deleting an abandoned cluster", "cluster", c.Key, "error", p.clusters.Delete(c.Key))
			}
		}
		previous = orphaned
	}, orphanInterval)
	return nil
}
