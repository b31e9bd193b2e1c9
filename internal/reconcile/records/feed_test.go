package records

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// listOnly keeps an informer from asking for its first objects as a stream.
type listOnly struct{ *cache.ListWatch }

func (listOnly) IsWatchListSemanticsUnSupported() bool { return true }

func TestAFreshFeedGivesNothingOlderThanItsStart(t *testing.T) {
	admin, err := object.NewClient(harness.Admin(t))
	require.NoError(t, err)
	defer admin.Close()
	namespace := harness.Namespace(t, harness.Admin(t))
	key := func(name string) types.NamespacedName { return types.NamespacedName{Namespace: namespace, Name: name} }
	put := func(name, step string) *v1.WorkloadCluster {
		record := &v1.WorkloadCluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"step": step, v1.ShardLabel: "none"}},
			Spec:       v1.WorkloadClusterSpec{Existing: &v1.Existing{KubeconfigSecret: &v1.SecretKeyRef{Name: name}}},
		}
		record.SetGroupVersionKind(gvr.WorkloadCluster)
		manifest, err := object.From(record)
		require.NoError(t, err)
		resource, err := admin.Resource(object.RefOf(manifest))
		require.NoError(t, err)
		stored, err := resource.Apply(t.Context(), name, manifest, metav1.ApplyOptions{FieldManager: "test"})
		require.NoError(t, err)
		require.NoError(t, object.Into(stored, record))
		return record
	}
	first, second, third, created := put("old", "1"), put("old", "2"), put("old", "3"), put("new", "1")

	// The informer has only the first version, and hears of the others when the test says so.
	events := watch.NewFake()
	informer := cache.NewSharedIndexInformer(listOnly{&cache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &v1.WorkloadClusterList{Items: []v1.WorkloadCluster{*first}}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return events, nil },
	}}, &v1.WorkloadCluster{}, 0, nil)
	feed := &Feed{Admin: admin, Informer: informer, Namespace: namespace, Fresh: true, Changed: make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() { informer.RunWithContext(ctx) })
	running.Go(func() { assert.ErrorIs(t, feed.Run(ctx), context.Canceled) })
	take := func() Changes {
		for {
			select {
			case <-feed.Changed:
			case <-ctx.Done():
				require.FailNow(t, "no change came")
			}
			if changes, _ := feed.Take(); len(changes) > 0 {
				return changes
			}
		}
	}

	all := take()
	require.Len(t, all, 2)
	assert.Equal(t, third.ResourceVersion, all[key("old")].ResourceVersion)
	events.Modify(second)
	events.Add(&v1.WorkloadCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "other", Name: "old", ResourceVersion: created.ResourceVersion}})
	events.Add(created)
	assert.Equal(t, Changes{key("new"): created}, take())
	events.Delete(third)
	assert.Equal(t, Changes{key("old"): nil}, take())
}
