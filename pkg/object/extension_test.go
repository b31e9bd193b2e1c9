package object_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// extensionErrors are what Kubernetes 1.34 answered while a webhook's or an aggregated API's pod was starting.
var extensionErrors = map[string]error{
	"admission": apierrors.NewInternalError(errors.New(`failed calling webhook "admit.example.com": failed to call webhook: ` +
		`Post "https://webhook.extensions.svc:443/admit?timeout=10s": dial tcp 10.96.48.61:443: connect: connection refused`)),
	"conversion": &apierrors.StatusError{ErrStatus: metav1.Status{Code: 500, Message: `conversion webhook for example.com/v2, Kind=Widget failed: ` +
		`Post "https://webhook.extensions.svc:443/convert?timeout=30s": dial tcp 10.96.48.61:443: connect: connection refused`}},
	"aggregated": apierrors.NewGenericServerResponse(503, "get", schema.GroupResource{}, "", "service unavailable", 0, true),
	"starting":   apierrors.NewForbidden(schema.GroupResource{Resource: "flunders"}, "a", errors.New("not yet ready to handle request")),
}

func TestARequestWaitsForAnExtensionAsLongAsItsContextSays(t *testing.T) {
	f := setUp(t)
	ref := object.RefOf(f.config(""))
	_, err := f.Mapping(t.Context(), gvr.ConfigMap) // No request may leave the bubble below.
	require.NoError(t, err)
	for name, failure := range extensionErrors {
		synctest.Test(t, func(t *testing.T) {
			// downFor makes a request that fails for some time, and returns how long it took.
			downFor := func(ctx context.Context, down time.Duration) (time.Duration, error) {
				began := time.Now()
				err := f.Do(ctx, ref, func(ctx context.Context, _ dynamic.ResourceInterface) error {
					time.Sleep(time.Second)
					if time.Since(began) > down {
						return nil
					}
					return cmp.Or(ctx.Err(), failure)
				})
				return time.Since(began), err
			}
			var reports []string
			patient := object.WithReporter(object.WithPatience(t.Context(), 5*time.Minute), func(_ context.Context, text string) {
				reports = append(reports, text)
			})
			_, err := downFor(patient, 4*time.Minute)
			require.NoError(t, err, name)
			assert.Equal(t, []string{"trying again: " + failure.Error()}, reports)

			took, err := downFor(t.Context(), time.Hour)
			assert.Equal(t, failure, err)
			assert.InDelta(t, 32, took.Seconds(), 2, name)

			took, _ = downFor(patient, time.Hour)
			assert.InDelta(t, 302, took.Seconds(), 3, "a success renews the time")
			took, _ = downFor(patient, time.Hour)
			assert.Equal(t, time.Second, took, "requests share the time")

			for timeout := 10 * time.Second; timeout < 13*time.Second; timeout += 500 * time.Millisecond {
				limited, cancel := context.WithTimeout(object.WithPatience(t.Context(), time.Hour), timeout)
				_, err = downFor(limited, time.Hour)
				cancel()
				assert.Equal(t, failure, err, "a step that times out names the cause")
			}
		})
	}
	ofProxy := apierrors.NewGenericServerResponse(503, "get", schema.GroupResource{}, "", "no healthy upstream", 0, true)
	assert.False(t, object.IsExtensionDown(ofProxy))
	assert.False(t, object.IsExtensionDown(errors.New(`admission webhook "a" denied the request: failed calling webhook b`)))
}

// answering returns a client of the fixture's cluster, for which answer may stand in for the server.
func (f *fixture) answering(answer func(*http.Request) any) *object.Client {
	cfg := rest.CopyConfig(harness.Admin(f.t))
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			recorder := httptest.NewRecorder()
			switch answer := answer(r).(type) {
			case string:
				_, _ = recorder.WriteString(answer)
			case *apierrors.StatusError:
				answer.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
				recorder.Header().Set("Content-Type", "application/json")
				recorder.WriteHeader(int(answer.ErrStatus.Code))
				_ = json.NewEncoder(recorder).Encode(answer.ErrStatus)
			default:
				return next.RoundTrip(r)
			}
			return recorder.Result(), nil
		})
	})
	client, err := object.NewClient(cfg)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func TestAWaitWorksWhereWatchesAreLimited(t *testing.T) {
	for name, refuse := range map[string]func(query string) *apierrors.StatusError{
		"an API with no watch": func(string) *apierrors.StatusError {
			return apierrors.NewMethodNotSupported(schema.GroupResource{Resource: "configmaps"}, "watch")
		},
		"Kubernetes 1.33": func(query string) *apierrors.StatusError {
			if !strings.Contains(query, "sendInitialEvents") {
				return nil
			}
			return apierrors.NewInvalid(schema.GroupKind{Group: "meta.k8s.io", Kind: "ListOptions"}, "", field.ErrorList{
				field.Forbidden(field.NewPath("sendInitialEvents"), "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled"),
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			o := f.config("state: early")
			f.apply(o, us)
			var watches atomic.Int32
			client := f.answering(func(r *http.Request) any {
				if !r.URL.Query().Has("watch") {
					return nil
				}
				if watches.Add(1) == 2 {
					f.edit(o, `{"data":{"state":"late"}}`)
				}
				if refusal := refuse(r.URL.RawQuery); refusal != nil {
					return refusal
				}
				return nil
			})
			ctx := object.WithReporter(t.Context(), func(_ context.Context, text string) { assert.NotContains(t, text, "cannot watch") })
			late, err := object.Expression("self.data.state == 'late'")
			require.NoError(t, err)
			require.NoError(t, client.Wait(ctx, object.RefOf(o), late))
		})
	}
}

func TestAWaitHandsOverEachFailureOfAPod(t *testing.T) {
	f := setUp(t)
	require.Eventually(t, func() bool {
		account, _ := f.Find(t.Context(), object.NewRef(gvr.ServiceAccount, f.namespace, "default"))
		return account != nil
	}, time.Minute, 50*time.Millisecond)
	pod := f.manifest("v1", "Pod", "test", "spec: {containers: [{name: sidecar, image: a}, {name: main, image: b}]}")
	f.apply(pod, us)
	setStatus := func(phase string, main map[string]any) {
		main["name"], main["image"] = "main", "b"
		sidecar := map[string]any{"name": "sidecar", "ready": true, "lastState": map[string]any{"terminated": map[string]any{"exitCode": 1}}}
		_, err := f.Merge(t.Context(), object.RefOf(pod), map[string]any{"status": map[string]any{"phase": phase, "containerStatuses": []any{sidecar, main}}}, "status")
		require.NoError(t, err)
	}
	exited := func(id string) map[string]any {
		return map[string]any{"terminated": map[string]any{"exitCode": 3, "reason": "Error", "containerID": id, "message": "its output"}}
	}
	client := f.answering(func(r *http.Request) any {
		if strings.HasSuffix(r.URL.Path, "/pods/test/log") {
			return "asked for\n" + r.URL.RawQuery + "\n"
		}
		return nil
	})

	setStatus("Running", map[string]any{"state": map[string]any{"running": map[string]any{}}, "lastState": exited("first")})
	var logs [][]string
	ctx := object.OnFailedPod(t.Context(), func(ctx context.Context, failed object.FailedPod) {
		assert.Equal(t, object.RefOf(pod), failed.Ref)
		lines, err := failed.ReadLog(ctx)
		require.NoError(t, err)
		if logs = append(logs, lines); len(logs) == 1 {
			setStatus("Failed", map[string]any{"state": exited("second")})
		}
	})
	err := client.Wait(ctx, object.RefOf(pod), object.Ready)
	assert.EqualError(t, err, object.RefOf(pod).String()+": failed; container main, image b: Error, exit code 3")
	assert.Equal(t, [][]string{
		{"asked for", "container=main&limitBytes=65536&previous=true&tailLines=20"},
		{"asked for", "container=main&limitBytes=65536&tailLines=20"},
	}, logs)
}
