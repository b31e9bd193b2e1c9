package driver_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/pkg/driver"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// race is a suspended record that two Drivers write.
type race struct {
	t     *testing.T
	admin *rest.Config
	other *driver.Driver
	key   driver.Key
}

func newRace(t *testing.T) *race {
	t.Parallel()
	r := &race{t: t, admin: harness.Admin(t)}
	r.other, r.key = r.connect(r.admin), driver.Key{Namespace: harness.Namespace(t, r.admin), Name: "a"}
	return r
}

func (r *race) connect(config *rest.Config) *driver.Driver {
	d, err := driver.New(config, driver.Options{})
	require.NoError(r.t, err)
	r.t.Cleanup(d.Close)
	return d
}

// intercepted returns a Driver whose first real write of a record is handed to around.
func (r *race) intercepted(around func(send func() (*http.Response, error)) (*http.Response, error)) *driver.Driver {
	var met atomic.Bool
	config := rest.CopyConfig(r.admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPatch && strings.Contains(req.URL.Path, "/workloadclusters/") && !req.URL.Query().Has("dryRun") && !met.Swap(true) {
				return around(func() (*http.Response, error) { return next.RoundTrip(req) })
			}
			return next.RoundTrip(req)
		})
	})
	r.t.Cleanup(func() { assert.True(r.t, met.Load(), "it never wrote") })
	return r.connect(config)
}

// writingAfter returns a Driver that calls meanwhile between its checks and its first write.
func (r *race) writingAfter(meanwhile func()) *driver.Driver {
	return r.intercepted(func(send func() (*http.Response, error)) (*http.Response, error) {
		meanwhile()
		return send()
	})
}

func (r *race) record(author string) *v1.WorkloadCluster {
	return &v1.WorkloadCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.key.Namespace, Name: r.key.Name},
		Spec: v1.WorkloadClusterSpec{
			Suspend: true, DeletionPolicy: v1.DeletionOrphan, Template: &v1.VersionedRef{Name: "a", Version: "1.0.0"},
			KubernetesVersion: "v1.34.3", Variables: map[string]string{"AUTHOR": author},
		},
	}
}

func (r *race) apply(author string) *v1.WorkloadCluster {
	stored, err := r.other.Apply(r.t.Context(), r.record(author), driver.Sources{}, driver.RunOptions{})
	require.NoError(r.t, err)
	return stored
}

func (r *race) remove() {
	require.NoError(r.t, r.other.Orphan(r.t.Context(), r.key, driver.RunOptions{}))
}

// endsAs checks who wrote the stored record, and deletes it.
func (r *race) endsAs(author string) {
	stored, err := r.other.Get(r.t.Context(), r.key)
	require.NoError(r.t, err)
	assert.Equal(r.t, author, stored.Spec.Variables["AUTHOR"])
	r.remove()
}

func TestCreateReplacesNoRecord(t *testing.T) {
	r := newRace(t)
	_, err := r.writingAfter(func() { r.apply("other") }).Create(t.Context(), r.record("late"), driver.RunOptions{})
	assert.True(t, apierrors.IsAlreadyExists(err), "%v", err)

	unlike := r.record("later")
	unlike.Spec.Template, unlike.Spec.Existing = nil, &v1.Existing{AdminCluster: true}
	_, err = r.other.Create(t.Context(), unlike, driver.RunOptions{})
	assert.True(t, apierrors.IsAlreadyExists(err), "%v", err)
	r.endsAs("other")
}

func TestUpdateUndoesNoLaterEdit(t *testing.T) {
	r := newRace(t)
	read := r.apply("first")
	read.Spec.Variables["AUTHOR"] = "late"
	_, err := r.writingAfter(func() { r.apply("other") }).Update(t.Context(), read, driver.RunOptions{})
	assert.True(t, apierrors.IsConflict(err), "%v", err)

	_, err = r.other.Update(t.Context(), read, driver.RunOptions{})
	assert.True(t, apierrors.IsConflict(err), "%v", err)
	r.endsAs("other")
}

func TestUpdateBringsNoRecordBack(t *testing.T) {
	r := newRace(t)
	r.apply("first")
	_, err := r.writingAfter(r.remove).Update(t.Context(), r.record("late"), driver.RunOptions{})
	assert.True(t, apierrors.IsNotFound(err), "%v", err)
	_, err = r.other.Get(t.Context(), r.key)
	assert.True(t, apierrors.IsNotFound(err), "%v", err)
}

func TestUpdateIsNotStoppedByAWriteThatLeavesTheSpec(t *testing.T) {
	r := newRace(t)
	user, err := object.NewClient(r.admin)
	require.NoError(t, err)
	defer user.Close()
	read := r.apply("first")
	read.Spec.Variables["AUTHOR"] = "second"
	_, err = r.writingAfter(func() {
		_, err := user.Merge(t.Context(), object.NewRef(gvr.WorkloadCluster, r.key.Namespace, r.key.Name), map[string]any{"metadata": map[string]any{"labels": map[string]any{"a": "b"}}})
		require.NoError(t, err)
	}).Update(t.Context(), read, driver.RunOptions{})
	assert.NoError(t, err)
	r.endsAs("second")
}

func TestALostResponseIsNoConflict(t *testing.T) {
	r := newRace(t)
	loseAnswer := func(send func() (*http.Response, error)) (*http.Response, error) {
		answer, err := send()
		require.NoError(t, err)
		require.NoError(t, answer.Body.Close())
		return nil, io.ErrUnexpectedEOF
	}
	read, err := r.intercepted(loseAnswer).Create(t.Context(), r.record("first"), driver.RunOptions{})
	require.NoError(t, err)
	read.Spec.Variables["AUTHOR"] = "second"
	_, err = r.intercepted(loseAnswer).Update(t.Context(), read, driver.RunOptions{})
	assert.NoError(t, err)
	r.endsAs("second")
}
