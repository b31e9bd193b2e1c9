package lease

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

func setUp(t *testing.T) (*object.Client, Options) {
	t.Parallel()
	client, err := object.NewClient(harness.Admin(t), object.WatchNarrowly())
	require.NoError(t, err)
	t.Cleanup(client.Close)
	// Storing a state makes Slipway's namespace.
	store, err := statestore.Open[string](t.Context(), client, harness.Name("lease"))
	require.NoError(t, err)
	require.NoError(t, store.Update(t.Context(), func(*string) {}))
	require.NoError(t, store.Delete(t.Context()))
	return client, Options{Name: harness.Name("lease"), Holder: "test", Duration: 3 * time.Second}
}

func TestHoldersTakeTurnsAndLeaveNothing(t *testing.T) {
	client, options := setUp(t)
	options.Duration = time.Minute // Only a release can hand it over in time.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var inside atomic.Int32
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() {
			held, err := Acquire(ctx, client, options)
			if assert.NoError(t, err) {
				assert.EqualValues(t, 1, inside.Add(1))
				time.Sleep(20 * time.Millisecond)
				inside.Add(-1)
				held.Release()
			}
		})
	}
	all.Wait()
	_, err := client.Get(t.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, options.Name))
	assert.True(t, object.IsAbsent(err))
}

func TestALiveHolderKeepsItAndADeadOneLosesIt(t *testing.T) {
	client, options := setUp(t)
	life, kill := context.WithCancel(t.Context())
	_, err := Acquire(life, client, options)
	require.NoError(t, err)

	yielding := options
	yielding.Yield = true
	_, err = Acquire(t.Context(), client, yielding)
	assert.ErrorIs(t, err, ErrBusy)
	longer, cancel := context.WithTimeout(t.Context(), options.Duration+time.Second)
	defer cancel()
	_, err = Acquire(longer, client, options)
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	kill()
	next, err := Acquire(t.Context(), client, options)
	require.NoError(t, err)
	next.Release()
}

func TestNoWriteLeavesOnceTheLeaseIsLost(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, *object.Client, *Lease, Options){
		"taken by another": func(t *testing.T, client *object.Client, held *Lease, options Options) {
			_, err := client.Merge(t.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, options.Name), map[string]any{"spec": map[string]any{"holderIdentity": "other"}})
			require.NoError(t, err)
			<-held.Context().Done()
		},
		"the process was frozen past its term": func(_ *testing.T, _ *object.Client, held *Lease, options Options) {
			held.extend(time.Now().Add(-options.Duration))
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, options := setUp(t)
			options.Duration = 15 * time.Second
			held, err := Acquire(t.Context(), client, options)
			require.NoError(t, err)
			defer held.Release()
			maps := kubernetes.NewForConfigOrDie(held.Fence(harness.Admin(t))).CoreV1().ConfigMaps(harness.Namespace(t, harness.Admin(t)))
			write := func() error {
				_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "x"}}, metav1.CreateOptions{})
				return err
			}
			require.NoError(t, write())
			lose(t, client, held, options)
			assert.ErrorIs(t, write(), ErrLost)
			_, err = maps.List(t.Context(), metav1.ListOptions{})
			assert.NoError(t, err)
		})
	}
}

// cancelAfterCreate ends a context when a POST has been stored, and before its sender has the answer.
type cancelAfterCreate struct {
	next   http.RoundTripper
	cancel context.CancelFunc
}

func (c cancelAfterCreate) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := c.next.RoundTrip(r)
	if err != nil || r.Method != http.MethodPost {
		return answer, err
	}
	c.cancel()
	select {
	case <-r.Context().Done():
		_ = answer.Body.Close()
		return nil, r.Context().Err()
	case <-time.After(200 * time.Millisecond):
		return answer, nil
	}
}

func (c cancelAfterCreate) WrappedRoundTripper() http.RoundTripper { return c.next }

func TestAnAcquireThatIsCancelledLeavesNoLease(t *testing.T) {
	client, options := setUp(t)
	options.Duration = time.Minute
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config := rest.CopyConfig(harness.Admin(t))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return cancelAfterCreate{next, cancel} })
	interrupted, err := object.NewClient(config)
	require.NoError(t, err)
	defer interrupted.Close()

	_, err = Acquire(ctx, interrupted, options)
	require.ErrorIs(t, err, context.Canceled)
	_, err = client.Get(t.Context(), object.NewRef(gvr.Lease, v1.SystemNamespace, options.Name))
	assert.True(t, object.IsAbsent(err), err)
}
