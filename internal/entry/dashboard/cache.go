package dashboard

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/admincluster"
)

const (
	records, channels, rollouts = "workloadclusters", "channels", "rollouts"
	// A watch cannot tell a quiet fleet from a dead connection, so the cache also makes a request at each checkInterval.
	checkInterval, checkTimeout = 2 * time.Second, 4 * time.Second
)

// scopes maps each resource that the caller may list to its namespace, or to "" for all.
type scopes map[string]string

// fleetCache holds the objects that the caller may read. An informer would hide its failures. This one says when it is not live, and
// after any failure it lists everything again.
type fleetCache struct {
	client     rest.Interface
	namespaces []string

	mu      sync.Mutex
	objects map[string]map[types.NamespacedName]metav1.Object
	state   cacheState
	// sorted is nil when it must be made again.
	sorted *fleet
}

type cacheState struct {
	Scopes scopes
	// Confirmed is when the cache was last known to be live, and is zero before the first list. Err says why it is not live now.
	Confirmed time.Time
	Err       error
}

// Live is also false when the checks have stopped, as on a machine that has slept.
func (s cacheState) Live() bool {
	return s.Err == nil && time.Since(s.Confirmed.Round(0)) < checkInterval+checkTimeout
}

// snapshot is the cache at one moment. Nothing in it may be changed.
type snapshot struct {
	cacheState
	*fleet
}

type fleet struct {
	clusters []*cluster
	channels []*v1.Channel
	rollouts []*v1.Rollout
}

func newFleetCache(conn *admincluster.Connection, namespaces []string) (*fleetCache, error) {
	scheme, config := runtime.NewScheme(), rest.CopyConfig(conn.Config)
	if err := v1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", &v1.GroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &fleetCache{client: client, namespaces: namespaces}, err
}

func (c *fleetCache) snapshot() *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sorted == nil {
		f := &fleet{channels: sorted[*v1.Channel](c.objects[channels]), rollouts: sorted[*v1.Rollout](c.objects[rollouts])}
		f.clusters = assess(sorted[*v1.WorkloadCluster](c.objects[records]), f.channels)
		c.sorted = f
	}
	return &snapshot{c.state, c.sorted}
}

func sorted[T metav1.Object](objects map[types.NamespacedName]metav1.Object) (all []T) {
	for _, o := range objects {
		all = append(all, o.(T))
	}
	slices.SortFunc(all, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return all
}

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

// find returns the object with a key, or nil.
func find[T metav1.Object](all []T, key types.NamespacedName) (found T) {
	if i := slices.IndexFunc(all, func(o T) bool { return keyOf(o) == key }); i >= 0 {
		found = all[i]
	}
	return found
}

func (c *fleetCache) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *fleetCache) run(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		err := c.follow(ctx)
		c.update(func() { c.state.Err = err })
	}, time.Second, 0.2, false)
}

var errRightsChanged = errors.New("your rights have changed")

// follow lists and watches until something fails, or the caller's rights change.
func (c *fleetCache) follow(ctx context.Context) error {
	allowed, err := c.findScopes(ctx)
	if err != nil {
		return err
	}
	objects, versions := map[string]map[types.NamespacedName]metav1.Object{}, map[string]string{}
	for resource, namespace := range allowed {
		if objects[resource], versions[resource], err = c.list(ctx, resource, namespace); err != nil {
			return err
		}
	}
	c.update(func() {
		c.objects, c.sorted, c.state = objects, nil, cacheState{Scopes: allowed, Confirmed: time.Now()}
	})
	group, ctx := errgroup.WithContext(ctx)
	for resource, namespace := range allowed {
		group.Go(func() error { return c.watch(ctx, resource, namespace, versions[resource]) })
	}
	group.Go(func() error {
		return wait.PollUntilContextCancel(ctx, checkInterval, false, func(ctx context.Context) (bool, error) {
			now, err := c.findScopes(ctx)
			if err == nil && !maps.Equal(now, allowed) {
				err = errRightsChanged
			} else if err == nil {
				c.update(func() { c.state.Confirmed = time.Now() })
			}
			return false, err
		})
	})
	return group.Wait()
}

func (c *fleetCache) findScopes(ctx context.Context) (scopes, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found := scopes{}
	for _, resource := range []string{records, channels, rollouts} {
		for _, namespace := range c.namespaces {
			err := c.client.Get().Namespace(namespace).Resource(resource).Param("limit", "1").Do(ctx).Error()
			if err == nil {
				found[resource] = namespace
				break
			} else if !apierrors.IsForbidden(err) {
				return nil, err
			}
		}
	}
	return found, nil
}

func (c *fleetCache) source(resource, namespace string) *cache.ListWatch {
	return cache.NewListWatchFromClient(c.client, resource, namespace, fields.Everything())
}

func (c *fleetCache) list(ctx context.Context, resource, namespace string) (_ map[types.NamespacedName]metav1.Object, version string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	list, err := c.source(resource, namespace).ListWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, "", err
	}
	objects := map[types.NamespacedName]metav1.Object{}
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		o := trimmed(item)
		objects[keyOf(o)] = o
		return nil
	})
	return objects, list.(metav1.ListInterface).GetResourceVersion(), err
}

func trimmed(item runtime.Object) metav1.Object {
	o := item.(metav1.Object)
	o.SetManagedFields(nil)
	o.SetAnnotations(nil)
	return o
}

// watch opens another when the API server ends one, as it does every half hour or so.
func (c *fleetCache) watch(ctx context.Context, resource, namespace, version string) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		events, err := c.source(resource, namespace).WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
		if err != nil {
			return false, err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			if event.Type == watch.Error {
				return false, apierrors.FromObject(event.Object)
			}
			o := trimmed(event.Object)
			switch version = o.GetResourceVersion(); event.Type {
			case watch.Added, watch.Modified:
				c.update(func() { c.objects[resource][keyOf(o)], c.sorted = o, nil })
			case watch.Deleted:
				c.update(func() { delete(c.objects[resource], keyOf(o)); c.sorted = nil })
			}
		}
		return false, nil
	})
}
