package driver

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"slipway.dev/slipway/internal/reconcile/cluster"
	"slipway.dev/slipway/pkg/object"
)

// Cache spares the admin cluster the reads of a controller that watches it anyway. With one, a Driver keeps the kubeconfigs'
// Secrets, the Platforms and the Rollouts that it reads, for as long as the controller reports the changes to them.
type Cache struct{ cache *cluster.Cache }

// NewCache takes an informer of every *v1alpha1.WorkloadCluster, which the caller runs. Rollouts and channels then share it.
func NewCache(records cache.SharedIndexInformer) (*Cache, error) {
	c, err := cluster.NewCache(records)
	return &Cache{cache: c}, err
}

// Changed reports that an object has changed or is gone. For a Rollout, only a change to its spec matters.
func (c *Cache) Changed(ref object.Ref) { c.cache.Changed(ref) }

// SetWatched says whether the changes to a kind are reported from now on. Its objects are kept only while they are.
func (c *Cache) SetWatched(kind schema.GroupVersionKind, watched bool) {
	c.cache.SetWatched(kind, watched)
}

// informer returns nil if the Driver has no Cache.
func (d *Driver) informer() cache.SharedIndexInformer {
	if d.engine.Cache == nil {
		return nil
	}
	return d.engine.Cache.Records
}
