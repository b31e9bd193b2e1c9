package object_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"slipway.dev/slipway/internal/base/problem"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

var us, them = object.Owner{ID: "us"}, object.Owner{ID: "them"}

type fixture struct {
	*object.Client
	t         *testing.T
	namespace string
	writes    atomic.Int32
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func setUp(t *testing.T) *fixture {
	t.Parallel()
	cfg := harness.Admin(t)
	f := &fixture{t: t, namespace: harness.Namespace(t, cfg)}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
				f.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	var err error
	f.Client, err = object.NewClient(cfg)
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) manifest(apiVersion, kind, name, body string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, %s}", apiVersion, kind, name, f.namespace, body)
	require.NoError(f.t, yaml.Unmarshal([]byte(text), o))
	return o
}

func (f *fixture) config(data string) *unstructured.Unstructured {
	return f.manifest("v1", "ConfigMap", "settings", "data: {"+data+"}")
}

func (f *fixture) apply(o *unstructured.Unstructured, owner object.Owner) object.Change {
	f.t.Helper()
	change, err := f.Apply(f.t.Context(), o, owner)
	require.NoError(f.t, err)
	return change
}

func (f *fixture) edit(o *unstructured.Unstructured, patch string) {
	resource, err := f.Resource(object.RefOf(o))
	require.NoError(f.t, err)
	_, err = resource.Patch(f.t.Context(), o.GetName(), "application/merge-patch+json", []byte(patch), metav1.PatchOptions{FieldManager: "someone"})
	require.NoError(f.t, err)
}

func TestApplyWritesOnlyChanges(t *testing.T) {
	f := setUp(t)
	quota := f.manifest("v1", "LimitRange", "limits", "spec: {limits: [{type: Container, max: {cpu: 1000m}}]}") // The server rewrites 1000m.
	for _, o := range []*unstructured.Unstructured{f.config("a: b, c: d"), quota} {
		assert.Equal(t, object.Create, f.apply(o, us).Action)
		assert.Equal(t, object.Unchanged, f.apply(o, us).Action)
	}
	assert.EqualValues(t, 2, f.writes.Load())
	assert.Equal(t, map[string]any{"a": "b"}, f.apply(f.config("a: b"), us).Object.Object["data"])
}

func TestACancelledWriteIsNoSuccess(t *testing.T) {
	f := setUp(t)
	o := f.config("a: b")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := f.Apply(ctx, o, us)
	assert.ErrorIs(t, err, context.Canceled)
	_, err = f.Delete(ctx, object.RefOf(o), us)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestApplyRepairsDriftAndKeepsOthersFields(t *testing.T) {
	f := setUp(t)
	o := f.config("a: b, c: d")
	f.apply(o, us)
	f.edit(o, `{"data":{"theirs":"x"}}`)
	assert.Equal(t, object.Unchanged, f.apply(o, us).Action)
	for _, drift := range []string{`{"data":{"a":"changed"}}`, `{"data":{"c":null}}`} {
		f.edit(o, drift)
		assert.Equal(t, map[string]any{"a": "b", "c": "d", "theirs": "x"}, f.apply(o, us).Object.Object["data"])
	}
}

func TestWhatIsNotOursIsRefusedByName(t *testing.T) {
	f := setUp(t)
	o := f.config("a: b")
	f.apply(o, them)
	_, err := f.Apply(t.Context(), o, object.Owner{ID: "us", Adopt: true})
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "/settings belongs to another")

	require.NoError(t, f.Disown(t.Context(), object.RefOf(o), them))
	_, err = f.Apply(t.Context(), o, us)
	assert.ErrorContains(t, err, "add Adopt")
	change, err := f.Delete(t.Context(), object.RefOf(o), us)
	require.NoError(t, err)
	assert.Equal(t, object.Keep, change.Action)
	assert.True(t, object.OwnedBy(f.apply(o, object.Owner{ID: "us", Adopt: true}).Object, "us"))
}

func TestOfManyWhoCreateAtOnceOneWins(t *testing.T) {
	f := setUp(t)
	var winners atomic.Int32
	var all sync.WaitGroup
	for i := range 8 {
		o := f.config(fmt.Sprintf("by: x%d", i))
		all.Go(func() {
			if _, err := f.Apply(t.Context(), o, object.Owner{ID: fmt.Sprint("owner", i)}); err == nil {
				winners.Add(1)
			}
		})
	}
	all.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func TestASharedObjectGoesWithItsLastOwner(t *testing.T) {
	f := setUp(t)
	a, b, o := object.Owner{ID: "a", Share: true}, object.Owner{ID: "b", Share: true}, f.config("k: v")
	f.apply(o, a)
	_, err := f.Apply(t.Context(), f.config("k: other"), b)
	assert.ErrorContains(t, err, "with different contents")
	f.apply(o, b)
	assert.Equal(t, object.Unchanged, f.apply(o, a).Action)
	for i, want := range []object.Action{object.Keep, object.Delete, object.Unchanged} {
		change, err := f.Delete(t.Context(), object.RefOf(o), []object.Owner{a, b, b}[i])
		require.NoError(t, err)
		assert.Equal(t, want, change.Action)
	}
}

func TestDiffChecksWithoutWritingAndMasksSecrets(t *testing.T) {
	f := setUp(t)
	f.apply(f.manifest("v1", "Secret", "s", "stringData: {same: marker, key: marker}"), us)
	change, err := f.Diff(t.Context(), f.manifest("v1", "Secret", "s", "stringData: {same: marker, key: other}"), us)
	require.NoError(t, err)
	assert.Contains(t, change.Diff, "-  key: '*** (old)'\n+  key: '*** (new)'\n   same: '***'")

	early := f.config("a: b")
	early.SetNamespace("not-yet-made")
	for _, o := range []*unstructured.Unstructured{early, f.manifest("example.com/v1", "NotYetDefined", "x", "spec: {}")} {
		change, err = f.Diff(t.Context(), o, us)
		require.NoError(t, err)
		assert.Equal(t, object.Unchecked, change.Action)
	}

	_, err = f.Diff(t.Context(), f.manifest("v1", "ConfigMap", "c", "dta: {a: b}"), us)
	assert.True(t, problem.Is(err))
	assert.ErrorContains(t, err, "dta")
	assert.EqualValues(t, 1, f.writes.Load())
}

func TestAMalformedSecretIsRefusedAndNotEmptied(t *testing.T) {
	f := setUp(t)
	f.apply(f.manifest("v1", "Secret", "s", "stringData: {key: marker}"), us)
	for _, body := range []string{`stringData: "key:marker"`, "stringData: [{key: marker}]", `data: "key:marker", stringData: {a: b}`} {
		_, err := f.Apply(t.Context(), f.manifest("v1", "Secret", "s", body), us)
		require.True(t, problem.Is(err), body)
		assert.NotContains(t, err.Error(), "marker")
	}
	assert.EqualValues(t, 1, f.writes.Load())
}

func TestAMapOfACustomResourceCanBeEmptied(t *testing.T) {
	f := setUp(t)
	group := f.namespace + ".example.com"
	crd := f.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice."+group, `spec: {group: `+group+`, scope: Namespaced,
		names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
		properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {typed: {type: object, additionalProperties: {type: string}}}}}}}}]}`)
	require.NoError(t, f.WaitReady(t.Context(), f.apply(crd, us).Object))
	mouse := func(spec string) *unstructured.Unstructured {
		return f.manifest(group+"/v1", "Mouse", "m", "spec: "+spec)
	}
	f.apply(mouse("{typed: {a: b}, free: {inner: {a: {b: c}}}, shared: {a: b}}"), us)
	f.edit(mouse("{}"), `{"spec":{"shared":{"theirs":"kept"}}}`)

	emptied, want := mouse("{typed: {}, free: {inner: {}}, shared: {}}"), mouse("{typed: {}, free: {inner: {}}, shared: {theirs: kept}}")
	f.writes.Store(0)
	planned, err := f.Diff(t.Context(), emptied, us)
	require.NoError(t, err)
	assert.Contains(t, planned.Diff, "+  typed: {}")
	assert.Zero(t, f.writes.Load())
	assert.Equal(t, want.Object["spec"], f.apply(emptied, us).Object.Object["spec"])
	assert.Equal(t, object.Unchanged, f.apply(emptied, us).Action)

	_, err = f.Delete(t.Context(), object.RefOf(crd), us)
	require.NoError(t, err)
}

func TestWaitFollowsAnObjectFromBeforeItsKindExists(t *testing.T) {
	f := setUp(t)
	group := f.namespace + ".example.com"
	widget := f.manifest(group+"/v1", "Mouse", "m", "spec: {size: 2}")
	big, err := object.Expression("self.spec.size > 2")
	require.NoError(t, err)

	reports, result := make(chan string, 10), make(chan error, 1)
	ctx := object.WithReporter(t.Context(), func(_ context.Context, message string) { reports <- message })
	go func() { result <- f.Wait(ctx, object.RefOf(widget), big) }()
	await := func(text string) {
		for message := ""; message != object.RefOf(widget).String()+": "+text; {
			select {
			case message = <-reports:
			case err := <-result:
				require.FailNow(t, "the wait ended early", "%v", err)
			}
		}
	}
	await("its kind is not served yet")
	crd := f.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice."+group, `spec: {group: `+group+`, scope: Namespaced,
		names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: true, storage: true,
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`)
	require.NoError(t, f.WaitReady(t.Context(), f.apply(crd, us).Object))
	f.apply(widget, us)
	await("self.spec.size > 2 is false")
	f.edit(widget, `{"spec":{"size":3}}`)
	require.NoError(t, <-result)

	change, err := f.Delete(t.Context(), object.RefOf(crd), us)
	require.NoError(t, err)
	require.NoError(t, f.Wait(t.Context(), change.Ref, object.Gone))
}

func TestWaitNeverChecksAStateOlderThanTheCall(t *testing.T) {
	f := setUp(t)
	for i := range 20 {
		o := f.manifest("v1", "ServiceAccount", fmt.Sprint("a", i), "automountServiceAccountToken: true")
		f.apply(o, us)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		require.ErrorIs(t, f.Wait(ctx, object.RefOf(o), object.Gone), context.DeadlineExceeded)
		cancel()
	}
}

// manualDeadline is a context whose deadline passes when the test closes the channel.
type manualDeadline struct {
	context.Context
	passed chan struct{}
}

func (d manualDeadline) Done() <-chan struct{} { return d.passed }

func (d manualDeadline) Err() error {
	select {
	case <-d.passed:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

func TestATimeoutNamesTheObjectAndItsLastState(t *testing.T) {
	f := setUp(t)
	o := f.config("a: b")
	o.SetFinalizers([]string{"example.com/slow"})
	f.apply(o, us)
	_, err := f.Delete(t.Context(), object.RefOf(o), us)
	require.NoError(t, err)
	deadline := manualDeadline{Context: context.Background(), passed: make(chan struct{})}
	pass := sync.OnceFunc(func() { close(deadline.passed) })
	ctx := object.WithReporter(deadline, func(context.Context, string) { pass() })
	assert.EqualError(t, f.Wait(ctx, object.RefOf(o), object.Gone),
		"timed out waiting for ConfigMap "+f.namespace+"/settings: held by finalizer example.com/slow")

	f.edit(o, `{"metadata":{"finalizers":null}}`)
	require.NoError(t, f.WaitAll(t.Context(), gvr.ConfigMap, f.namespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		return !slices.ContainsFunc(all, func(o *unstructured.Unstructured) bool { return o.GetName() == "settings" }), "", nil
	}))
}

func TestAJobIsReadyOnlyWhenComplete(t *testing.T) {
	f := &fixture{t: t, namespace: "x"}
	job := func(status string) *unstructured.Unstructured {
		return f.manifest("batch/v1", "Job", "j", "status: "+status)
	}
	done, _, err := object.Ready(job(`{startTime: "2026-01-01T00:00:00Z", active: 1}`))
	assert.False(t, done)
	assert.NoError(t, err)
	done, _, _ = object.Ready(job(`{conditions: [{type: Complete, status: "True"}]}`))
	assert.True(t, done)
	_, _, err = object.Ready(job(`{conditions: [{type: Failed, status: "True", message: backoff limit}]}`))
	assert.EqualError(t, err, "failed: backoff limit")
}

func TestADiffKeepsAValueOnOneLineSoThatItCanBeMasked(t *testing.T) {
	const dsn = "host=db.shop.svc.cluster.local port=5432 dbname=orders sslmode=verify-full user=orders password=marker"
	o := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Pod", "spec": map[string]any{"args": []any{dsn, "yes", 1}},
	}}
	assert.Contains(t, object.DiffObjects(nil, o), "+  args:\n+  - "+dsn+"\n+  - \"yes\"\n+  - 1\n")
}

func TestDeleteFindsAnObjectWhoseVersionIsNoLongerServed(t *testing.T) {
	f := setUp(t)
	group := f.namespace + ".example.com"
	serve := func(old bool) {
		const schema = "schema: {openAPIV3Schema: {type: object}}"
		crd := f.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "mice."+group, fmt.Sprintf(`spec: {group: %s, scope: Namespaced,
			names: {kind: Mouse, plural: mice}, versions: [{name: v1, served: %t, storage: false, %s}, {name: v2, served: true, storage: true, %[3]s}]}`, group, old, schema))
		require.NoError(t, f.WaitReady(t.Context(), f.apply(crd, us).Object))
	}
	serve(true)
	mouse := f.manifest(group+"/v1", "Mouse", "m", "")
	f.apply(mouse, us)

	serve(false)
	require.Eventually(t, func() bool {
		fresh, err := gvr.NewMapper(f.Config(), f.HTTPClient())
		require.NoError(t, err)
		_, err = fresh.Find(mouse.GroupVersionKind())
		return object.IsAbsent(err)
	}, time.Minute, 50*time.Millisecond)
	change, err := f.Delete(t.Context(), object.RefOf(mouse), us)
	require.NoError(t, err)
	assert.Equal(t, object.Delete, change.Action)
}
