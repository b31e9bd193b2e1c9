package release

import (
	"context"
	"math"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// cluster is the connection to a workload cluster, with the caches that all its releases share.
type cluster struct {
	client       *object.Client
	core         func() (*corev1client.CoreV1Client, error)
	capabilities *capabilitiesCache
	helmReleases *helmReleaseIndex
	existence    *existenceCache
	charts       *chart.Fetcher
	// renders maps a Ref.String to its checkedRender. Only a cluster that is checking adds to it.
	renders  *sync.Map
	checking bool
}

func newCluster(client *object.Client, charts *chart.Fetcher) *cluster {
	core := sync.OnceValues(func() (*corev1client.CoreV1Client, error) {
		config := client.Config()
		config.ContentType = runtime.ContentTypeProtobuf
		return corev1client.NewForConfigAndClient(config, client.HTTPClient())
	})
	return &cluster{
		client: client, core: core, capabilities: &capabilitiesCache{}, helmReleases: &helmReleaseIndex{}, charts: charts, renders: &sync.Map{},
	}
}

// find returns the live object that has o's name, or nil if there is none.
func (c *cluster) find(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	key := listKey{kind: o.GroupVersionKind()}
	if o.GetName() == "" || c.existence.isAbsent(ctx, key, o.GetNamespace(), o.GetName()) {
		return nil, nil
	}
	live, err := c.client.Get(ctx, object.RefOf(o))
	if object.IsAbsent(err) {
		c.existence.recordMiss(key)
		return nil, nil
	}
	return live, err
}

// crdLag is how long the API server may take to serve a CRD that it has accepted.
const crdLag = 3 * time.Second

// retryDuringCRDLag calls try until it returns false or crdLag has passed. It polls because neither discovery nor the
// schema that the server enforces can be watched.
func retryDuringCRDLag(ctx context.Context, try func() (again bool)) {
	start := time.Now()
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: time.Second}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		return !try() || time.Since(start) > crdLag, nil
	})
}

// RetryUnknownField repeats a write of a custom resource while the server refuses a field of it, because its CRD may have
// gained that field only a moment ago.
func RetryUnknownField(ctx context.Context, o *unstructured.Unstructured, write func() error) (err error) {
	retryDuringCRDLag(ctx, func() bool {
		err = write()
		return isUnknownField(err) && !isBuiltIn(o)
	})
	return err
}

// annotate sets one annotation on an object, and returns the updated object.
func annotate(ctx context.Context, c *object.Client, ref object.Ref, key, value string) (*unstructured.Unstructured, error) {
	return c.Merge(ctx, ref, map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}})
}

const (
	// missesBeforeList is about how many GETs of absent objects cost as much as one list.
	missesBeforeList = 8
	// maxListLength keeps a list cheap. If a kind has more objects, each is read by itself.
	maxListLength = 500
)

// existenceCache avoids GETs that would return NotFound. After several misses for a kind it lists that kind's names,
// once. That saves a quarter of the requests of a platform's first install. A nil existenceCache caches nothing.
type existenceCache struct {
	client  *object.Client
	entries sync.Map // From a listKey to its *existenceEntry.
}

// listKey is a set of objects that one request can list.
type listKey struct {
	kind     schema.GroupVersionKind
	selector string
	// nameLabel, if set, holds the name by which an object is looked up.
	nameLabel string
}

// helmSecrets are the Secrets of Helm's storage, looked up by the name of their release.
var helmSecrets = listKey{kind: gvr.Secret, selector: "owner=helm", nameLabel: "name"}

type existenceEntry struct {
	sync.Mutex
	misses int
	listed bool
	names  map[types.NamespacedName]bool // nil unless the list was complete.
}

func (c *existenceCache) lockEntry(key listKey) *existenceEntry {
	stored, _ := c.entries.LoadOrStore(key, &existenceEntry{})
	entry := stored.(*existenceEntry)
	entry.Lock()
	return entry
}

func (c *existenceCache) recordMiss(key listKey) {
	if c != nil {
		entry := c.lockEntry(key)
		defer entry.Unlock()
		entry.misses++
	}
}

// isAbsent reports whether an object is known not to exist. If it returns false, the caller must read the object.
func (c *existenceCache) isAbsent(ctx context.Context, key listKey, namespace, name string) bool {
	if c == nil {
		return false
	}
	entry := c.lockEntry(key)
	defer entry.Unlock()
	if !entry.listed && entry.misses >= missesBeforeList {
		entry.listed, entry.names = true, c.list(ctx, key)
	}
	return entry.names != nil && !entry.names[types.NamespacedName{Namespace: namespace, Name: name}]
}

// list returns nil if the list is too long or fails. The GETs that follow then report what is wrong.
func (c *existenceCache) list(ctx context.Context, key listKey) map[types.NamespacedName]bool {
	mapping, err := c.client.Mapper().Find(key.kind)
	if err != nil {
		return nil
	}
	lister, err := metadata.NewForConfigAndClient(c.client.Config(), c.client.HTTPClient())
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	list, err := lister.Resource(mapping.Resource).List(ctx, metav1.ListOptions{LabelSelector: key.selector, Limit: maxListLength})
	if err != nil || list.Continue != "" {
		return nil
	}
	names := make(map[types.NamespacedName]bool, len(list.Items))
	for _, item := range list.Items {
		name := item.Name
		if key.nameLabel != "" {
			name = item.Labels[key.nameLabel]
		}
		names[types.NamespacedName{Namespace: item.Namespace, Name: name}] = true
	}
	return names
}
