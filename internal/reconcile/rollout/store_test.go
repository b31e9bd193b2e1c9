package rollout

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/fixture"
	"slipway.dev/slipway/test/harness"
)

// storeRig counts a client's writes, and refuses those past a limit, as if its process had been killed.
type storeRig struct {
	t             *testing.T
	next          http.RoundTripper
	client        *object.Client
	key           Key
	writes, limit atomic.Int64
}

var errKilled = errors.New("killed")

func (r *storeRig) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet && r.writes.Add(1) > r.limit.Load() {
		return nil, errKilled
	}
	// Without the namespace's UID a state is never swept, as it would be by other tests' operators, since it has no Rollout.
	if strings.HasSuffix(req.URL.Path, "/namespaces/"+v1.SystemNamespace) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: req}, nil
	}
	return r.next.RoundTrip(req)
}

func (r *storeRig) allow(writes int64) {
	r.writes.Store(0)
	r.limit.Store(writes)
}

func newStoreRig(t *testing.T) *storeRig {
	r := &storeRig{t: t, key: Key{Namespace: harness.Name("fleet"), Name: "up"}}
	config := harness.Admin(t)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { r.next = next; return r })
	var err error
	r.client, err = object.NewClient(config)
	require.NoError(t, err)
	t.Cleanup(r.client.Close)
	r.allow(1000)
	return r
}

func (r *storeRig) open() *store {
	s, err := openStore(r.t.Context(), r.client, r.key)
	require.NoError(r.t, err)
	return s
}

func (r *storeRig) requireStored(want *State) {
	r.t.Helper()
	got, err := r.open().load(r.t.Context())
	require.NoError(r.t, err)
	require.True(r.t, len(want.Clusters) == len(got.Clusters) && want.Failures == got.Failures)
	for i := range want.Clusters {
		require.Equal(r.t, want.Clusters[i], got.Clusters[i])
	}
}

func (r *storeRig) configMaps() (names []string) {
	all, err := r.client.List(r.t.Context(), gvr.ConfigMap, v1.SystemNamespace, statestore.Label)
	require.NoError(r.t, err)
	for _, o := range all {
		if strings.Contains(o.GetName(), r.key.Namespace) {
			names = append(names, o.GetName())
		}
	}
	return names
}

func noise(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return text.String()[:length]
}

func fleetState(size int) *State {
	from, to := platformAt("1.0.0"), platformAt("2.0.0")
	for _, v := range []*v1.Versions{&from, &to} {
		v.Values = &apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `{"key":%q}`, noise(16000))}
	}
	s := &State{ID: "id", Stages: []Stage{{Name: "all", MaxConcurrent: 1}}}
	for i := range size {
		s.Clusters = append(s.Clusters, Cluster{Namespace: "fleet", Name: fmt.Sprint("c", i), ID: noise(16), From: from, To: to, State: v1.MovePending})
	}
	return s
}

func TestTheStateHoldsTenThousandClustersAndAMoveWritesOnePage(t *testing.T) {
	r, state := newStoreRig(t), fleetState(10_000)
	for i := range pageSize {
		state.Clusters[i].Failure, state.Clusters[i].Note = noise(maxClusterMessage), noise(maxClusterMessage)
	}
	s := r.open()
	require.NoError(t, s.save(t.Context(), nil, state))

	next := state.clone()
	next.Clusters[7777].State = v1.MoveMoving
	r.allow(2)
	require.NoError(t, s.save(t.Context(), state, next))
	r.requireStored(next)

	r.allow(1000)
	require.NoError(t, Forget(t.Context(), r.client, r.key))
	require.Empty(t, r.configMaps())
}

func TestAKillInADecisionLeavesTheFormerStateWhole(t *testing.T) {
	r, state := newStoreRig(t), fleetState(2*pageSize+1)
	require.NoError(t, r.open().save(t.Context(), nil, state))
	for round := range 3 {
		next := state.clone()
		next.Failures++
		for i := 0; i < len(next.Clusters); i += pageSize {
			next.Clusters[i].Order = round + 1
		}
		for writes := int64(0); ; writes++ {
			r.allow(writes)
			err := r.open().save(t.Context(), state, next)
			if err == nil {
				break
			}
			require.ErrorIs(t, err, errKilled)
			r.requireStored(state)
		}
		r.requireStored(next)
		state = next
	}
	// Each call is killed after one write.
	for err := errKilled; err != nil; err = Forget(t.Context(), r.client, r.key) {
		require.ErrorIs(t, err, errKilled)
		r.allow(1)
	}
	require.Empty(t, r.configMaps())
}

func TestAReaderFollowsPagesThatAreReplacedAndNamesOneThatIsLost(t *testing.T) {
	r, state := newStoreRig(t), fleetState(2*pageSize)
	writer := r.open()
	require.NoError(t, writer.save(t.Context(), nil, state))
	reader := r.open()
	for order := range 2 {
		next := state.clone()
		next.Clusters[pageSize].Order = order + 1
		require.NoError(t, writer.save(t.Context(), state, next))
		state = next
	}
	got, err := reader.load(t.Context())
	require.NoError(t, err)
	require.Equal(t, 2, got.Clusters[pageSize].Order)

	lost, err := writer.openPage(t.Context(), 1, 2)
	require.NoError(t, err)
	require.NoError(t, lost.Delete(t.Context()))
	_, err = r.open().load(t.Context())
	require.ErrorContains(t, err, "rollout-page.1a."+r.key.Namespace+".up is missing")
}

func TestALargeStateOfFormatOneMovesIntoPages(t *testing.T) {
	r, state := newStoreRig(t), fleetState(pageSize+1)
	for i := range state.Clusters {
		state.Clusters[i].From.Values, state.Clusters[i].To.Values = nil, nil
	}
	former, err := statestore.Open[State](t.Context(), r.client, storedName(r.key))
	require.NoError(t, err)
	require.NoError(t, former.Update(t.Context(), func(s *State) { *s = *state }))
	r.requireStored(state)

	next := state.clone()
	next.Clusters[0].State = v1.MoveMoving
	require.NoError(t, r.open().save(t.Context(), state, next))
	r.requireStored(next)
	_, err = statestore.Open[State](t.Context(), r.client, storedName(r.key))
	require.ErrorContains(t, err, "use Slipway v0.2.0 or later", "a reader of format 1 would see no clusters")
}

// The fixtures are as released versions store them. If this fails, keep reading the old form; do not edit them.
func TestAStoredHeaderAndPageAreReadAndWrittenBackWhole(t *testing.T) {
	stored := reopen[header](t, "format-2.yaml")
	require.Equal(t, []int{3}, stored.Pages)
	clusters, whole := reopen[page](t, "format-2-page.yaml").unpack()
	require.True(t, whole)
	require.Equal(t, []v1.Versions{platformAt("2.0.0"), platformAt("3.0.0"), platformAt("1.0.0"), platformAt("1.0.0")},
		[]v1.Versions{clusters[0].From, clusters[0].To, clusters[0].Back, clusters[0].Written})
}

func reopen[T any](t *testing.T, file string) T {
	var stored corev1.ConfigMap
	require.NoError(t, yaml.UnmarshalStrict([]byte(fixture.Read(t, "testdata", file)), &stored))
	opened, err := statestore.Decode[T](&stored)
	require.NoError(t, err)
	written, err := json.Marshal(opened)
	require.NoError(t, err)
	require.JSONEq(t, stored.Data["state.json"], string(written))
	return opened
}
