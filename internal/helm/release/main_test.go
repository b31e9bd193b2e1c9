package release_test

import (
	"encoding/json"
	"flag"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"slipway.dev/slipway/internal/helm/chart/charttest"
	"slipway.dev/slipway/internal/helm/release"
	"slipway.dev/slipway/internal/helm/release/releasetest"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/leak"
)

// The sandbox deletes the cluster when the process ends.
var sharedCluster = sync.OnceValues(func() (*harness.Cluster, error) { return harness.StartCluster(harness.ClusterOptions{}) })

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores may run at once.
	_ = flag.Set("test.parallel", "8")
	leak.Check(m)
}

type values = releasetest.Values

var (
	message = releasetest.Message
	owner   = object.Owner{ID: "record"}
)

type bench struct{ *releasetest.Bench }

func newBench(t *testing.T) bench {
	t.Helper()
	t.Parallel()
	return bench{releasetest.New(t, sharedClusterOf(t), repository)}
}

var repository = charttest.Options{OCI: true}

func sharedClusterOf(t *testing.T) *harness.Cluster {
	cluster, err := sharedCluster()
	require.NoError(t, err)
	return cluster
}

// engine returns a new Engine, as each run of Slipway does.
func (b bench) engine(changes ...func(*release.Options)) *release.Engine {
	options := release.Options{Owner: owner}
	for _, change := range changes {
		change(&options)
	}
	return release.New(b.Connect(), options)
}

func adopt(o *release.Options)       { o.Owner.Adopt = true }
func otherRecord(o *release.Options) { o.Owner.ID = "other" }

func (b bench) apply(r release.Release, changes ...func(*release.Options)) {
	b.T.Helper()
	require.NoError(b.T, b.engine(changes...).Apply(b.T.Context(), r))
}

// reconcile applies a release, and returns the reasons of the Events that this recorded, oldest first.
func (b bench) reconcile(r release.Release, changes ...func(*release.Options)) (reasons []string, err error) {
	before := b.reasons()
	err = b.engine(changes...).Apply(b.T.Context(), r)
	return b.reasons()[len(before):], err
}

// reasons returns those of all the Events that an Engine has recorded in the namespace, oldest first.
func (b bench) reasons() (reasons []string) {
	events, err := b.Client.List(b.T.Context(), gvr.Event, b.Namespace, "")
	require.NoError(b.T, err)
	slices.SortFunc(events, func(x, y *unstructured.Unstructured) int {
		order, err := resourceversion.CompareResourceVersion(x.GetResourceVersion(), y.GetResourceVersion())
		require.NoError(b.T, err)
		return order
	})
	for _, event := range events {
		if component, _, _ := unstructured.NestedString(event.Object, "source", "component"); component == object.FieldManager {
			reasons = append(reasons, event.Object["reason"].(string))
		}
	}
	return reasons
}

func (b bench) plan(r release.Release, changes ...func(*release.Options)) []object.Change {
	b.T.Helper()
	b.Requests()
	planned, err := b.engine(changes...).Plan(b.T.Context(), r)
	require.NoError(b.T, err)
	require.Empty(b.T, b.Writes())
	return planned
}

// events returns the namespace's Events as JSON.
func (b bench) events() string {
	events, err := b.Client.List(b.T.Context(), gvr.Event, b.Namespace, "")
	require.NoError(b.T, err)
	encoded, err := json.Marshal(events)
	require.NoError(b.T, err)
	return string(encoded)
}
