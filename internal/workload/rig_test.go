package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/graph"
	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/internal/helm/chart"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/internal/platform"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
	"slipway.dev/slipway/test/leak"
)

// testTimeout is generous, because many packages share the machine.
const testTimeout = 3 * time.Minute

const poll = 50 * time.Millisecond

// shared serves one test at a time, since a cluster has one inventory. The sandbox deletes it when the process ends.
var shared *harness.Cluster

func TestMain(m *testing.M) { leak.Check(m) }

// rig is a record, its platform and its cluster. In the text that it is given, NS stands for its own namespace.
type rig struct {
	t        *testing.T
	cluster  *harness.Cluster
	user     *object.Client
	ns       string
	platform fixture.Platform
	in       Input
	sources  map[string]map[string][]byte

	// killAfter is the number of writes after which a run is cut off, or 0.
	killAfter int
	// These describe the last run.
	mu      sync.Mutex
	events  []graph.Event
	readyAt map[string]time.Time
	writes  []string
	reads   int
}

func newRig(t *testing.T, delivery v1.Delivery) *rig {
	if shared == nil {
		var err error
		shared, err = harness.StartCluster(harness.ClusterOptions{})
		require.NoError(t, err)
	}
	r := rigOn(t, shared, delivery)
	for _, name := range []string{InventoryName, ProvenanceName, "slipway-migrations"} {
		r.delete(object.NewRef(gvr.ConfigMap, v1.SystemNamespace, name))
	}
	t.Cleanup(func() {
		// Flux would otherwise go on working at this test's releases.
		r.retireHelmReleases()
		r.delete(object.NewRef(gvr.Namespace, "", r.ns))
	})
	return r
}

func rigOn(t *testing.T, cluster *harness.Cluster, delivery v1.Delivery) *rig {
	cfg := rest.CopyConfig(cluster.Config)
	user, err := object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(user.Close)
	r := &rig{t: t, cluster: cluster, user: user, ns: harness.Name("test"), platform: fixture.New(), sources: map[string]map[string][]byte{}}
	r.in = Input{
		ID: "first-record", Charts: chart.NewFetcher(), Cluster: platform.Cluster{Name: "shop", KubernetesVersion: "v1.34.3"},
		Record: &v1.WorkloadCluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "shop"},
			Spec:       v1.WorkloadClusterSpec{Platform: &v1.PlatformSelection{Delivery: delivery}},
		},
		ReadSecret: func(_ context.Context, name string) (*corev1.Secret, error) {
			if r.sources[name] == nil {
				return nil, problem.New("Secret %s does not exist", name)
			}
			return &corev1.Secret{Data: r.sources[name]}, nil
		},
	}
	return r
}

func inBothDeliveries(t *testing.T, test func(*testing.T, *rig)) {
	for _, delivery := range []v1.Delivery{v1.DeliveryDirect, v1.DeliveryFlux} {
		t.Run(string(delivery), func(t *testing.T) { test(t, newRig(t, delivery)) })
	}
}

func (r *rig) spec() *v1.WorkloadClusterSpec { return &r.in.Record.Spec }
func (r *rig) underFlux() bool               { return r.spec().Platform.Delivery == v1.DeliveryFlux }
func (r *rig) expand(text string) string     { return strings.ReplaceAll(text, "NS", r.ns) }

func (r *rig) setValues(json string) {
	r.spec().Platform.Values = &apiextensionsv1.JSON{Raw: []byte(json)}
}

// publish points the record at a version with one bundle. More files are given as pairs of path and text.
func (r *rig) publish(version, bundle string, more ...string) {
	r.t.Helper()
	files := fixture.Files{"bundles/full.yaml": r.expand(bundle)}
	for pair := range slices.Chunk(more, 2) {
		files[pair[0]] = r.expand(pair[1])
	}
	r.use(r.platform.Open(r.t, version, files))
}

func (r *rig) use(p *platform.Platform) { r.in.Platform, r.spec().Platform.VersionedRef = p, p.Ref() }

var errKilled = errors.New("killed")

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// session gives work a client of its own, as a run has, and records what it sends and reports.
func (r *rig) session(work func(context.Context, *object.Client) error) error {
	r.events, r.readyAt, r.writes, r.reads = nil, map[string]time.Time{}, nil, 0
	ctx, kill := context.WithTimeout(context.Background(), testTimeout)
	defer kill()
	cfg := rest.CopyConfig(r.cluster.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			last, err := r.recordRequest(req)
			if err != nil {
				return nil, err
			}
			resp, err := next.RoundTrip(req)
			if last && err == nil {
				kill()
				return nil, errors.Join(errKilled, resp.Body.Close())
			}
			return resp, err
		})
	})
	client, err := object.NewClient(cfg)
	require.NoError(r.t, err)
	defer client.Close()
	return work(graph.WithObserver(ctx, func(e graph.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, e)
		if e.State == graph.Ready {
			r.readyAt[e.Step] = time.Now()
		}
	}), client)
}

// recordRequest records a request, and says whether it is the last before the kill.
func (r *rig) recordRequest(req *http.Request) (last bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.killAfter > 0 && len(r.writes) >= r.killAfter {
		return false, errKilled
	}
	if req.Method == http.MethodGet || req.URL.Query().Has("dryRun") {
		r.reads++
		return false, nil
	}
	var body []byte
	if req.GetBody != nil {
		reader, _ := req.GetBody()
		body, _ = io.ReadAll(reader)
	}
	r.writes = append(r.writes, fmt.Sprintf("%s %s %d", req.Method, req.URL.Path, len(body)))
	return len(r.writes) == r.killAfter, nil
}

// try makes a whole run, as package cluster does.
func (r *rig) try() error {
	return r.session(func(ctx context.Context, client *object.Client) error {
		prepared, err := Prepare(ctx, client, r.in)
		if err != nil {
			return err
		}
		checked, err := prepared.Check(ctx)
		if err != nil {
			return err
		}
		started, err := checked.Begin(ctx)
		if err != nil {
			return err
		}
		return started.Run(ctx)
	})
}

func (r *rig) apply() {
	r.t.Helper()
	require.NoError(r.t, r.try())
}

// requireRefused requires a problem that holds each of the texts, and no write.
func (r *rig) requireRefused(texts ...string) {
	r.t.Helper()
	err := r.try()
	require.True(r.t, problem.Is(err), "want a problem, got %v", err)
	for _, text := range texts {
		require.ErrorContains(r.t, err, r.expand(text))
	}
	require.Empty(r.t, r.writes)
}

// requireNoChange requires that a run writes nothing, and that a plan agrees.
func (r *rig) requireNoChange() {
	r.t.Helper()
	for _, changes := range r.plan() {
		require.False(r.t, slices.ContainsFunc(changes, object.Change.Writes), "%v", changes)
	}
	r.apply()
	require.Empty(r.t, r.writes)
}

func (r *rig) plan() map[string][]object.Change {
	r.t.Helper()
	changes := map[string][]object.Change{}
	require.NoError(r.t, r.session(func(ctx context.Context, client *object.Client) error {
		prepared, err := Prepare(ctx, client, r.in)
		if err != nil {
			return err
		}
		plan, err := prepared.Plan(ctx)
		steps := plan.Steps
		for _, step := range steps {
			changes[step.Step] = step.Changes
		}
		return err
	}))
	require.Empty(r.t, r.writes)
	return changes
}

// event returns the last event of a step in the last run.
func (r *rig) event(step string) graph.Event {
	for _, e := range slices.Backward(r.events) {
		if e.Step == step {
			return e
		}
	}
	return graph.Event{}
}

// requireOrder requires that each step was ready before the next one started.
func (r *rig) requireOrder(steps ...string) {
	r.t.Helper()
	at := func(step string, state graph.State) int {
		i := slices.IndexFunc(r.events, func(e graph.Event) bool { return e.Step == r.expand(step) && e.State == state })
		require.GreaterOrEqual(r.t, i, 0, "%s was never %s", step, state)
		return i
	}
	for i := 1; i < len(steps); i++ {
		require.Less(r.t, at(steps[i-1], graph.Ready), at(steps[i], graph.Running), "%s started before %s was ready", steps[i], steps[i-1])
	}
}

// countWrites counts the last run's writes that hold the text.
func (r *rig) countWrites(text string) int {
	return len(slices.DeleteFunc(slices.Clone(r.writes), func(w string) bool { return !strings.Contains(w, r.expand(text)) }))
}

func (r *rig) inventory() inventory {
	store, err := statestore.Open[inventory](context.Background(), r.user, InventoryName)
	require.NoError(r.t, err)
	return store.Get()
}

func (r *rig) running() string { return cmp.Or(r.inventory().Platform, &platformHistory{}).Running }

// get returns nil for an object that is absent.
func (r *rig) get(ref object.Ref) *unstructured.Unstructured {
	r.t.Helper()
	o, err := r.user.Get(context.Background(), ref)
	require.NoError(r.t, unlessAbsent(err))
	return o
}
