// Package faults disturbs the slipway binary at work, runs it again, and compares the end state with an undisturbed
// run's. "make test" runs a seeded sample; "make test-faults" runs it all.
package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway.dev/slipway/test/harness"
)

var (
	all  = flag.Bool("all", false, "try every fault; it restarts the admin API server, so the sandbox must be private")
	seed = flag.Uint64("seed", 1, "seed of the sample and of the flaky network")
)

// A disturbance runs a phase's command under some fault.
type disturbance func(*life, phase)

func TestFaults(t *testing.T) {
	platform, want, most := publish(t), map[phase][]string{}, 0
	require.True(t, t.Run("undisturbed", func(t *testing.T) {
		l := newLife(t, platform)
		for _, p := range []phase{create, upgrade, remove} {
			var writes atomic.Int32
			l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if isWrite(r) {
					writes.Add(1)
				}
				server.ServeHTTP(w, r)
			})
			output, err := l.run(t.Context(), p)
			require.NoError(t, err, output)
			want[p], most = l.finish(p), max(most, int(writes.Load()))
			t.Logf("%s makes %d writes", p.name, writes.Load())
		}
		assert.Contains(t, want[create], "release old is deployed")
		assert.NotContains(t, want[upgrade], "release old is deployed")
		assert.Empty(t, want[remove])
	}))

	live := func(t *testing.T, disturb disturbance) {
		l := newLife(t, platform)
		for _, p := range []phase{create, upgrade, remove} {
			disturb(l, p)
			assert.Equal(t, want[p], l.finish(p), "after %s", p.name)
		}
	}
	if *all {
		t.Run("the admin API restarts", func(t *testing.T) { live(t, restart(func(*life) (string, string) { return "", "" })) })
	}
	cases := map[string]disturbance{"a flaky network": flaky(*seed)}
	if *all {
		cases["the workload API restarts"] = restart(func(l *life) (string, string) { return l.namespace, "shop" })
		cases["an aggregated API is down"] = brokenDiscovery
		for n := range uint64(3) {
			cases[fmt.Sprint("a flaky network, seed ", *seed+n+1)] = flaky(*seed + n + 1)
		}
	}
	points := rand.New(rand.NewPCG(*seed, 0)).Perm(most)
	if !*all {
		points = points[:2]
	}
	for _, i := range points {
		cases[fmt.Sprintf("killed after write %d", i+1)] = killAfter(i + 1)
	}
	for name, disturb := range cases {
		t.Run(name, func(t *testing.T) { t.Parallel(); live(t, disturb) })
	}
}

// killAfter lets the nth write land, and kills the process before it hears so. A shorter phase runs to its end.
func killAfter(n int) disturbance {
	return func(l *life, p phase) {
		ctx, kill := context.WithCancel(l.Context())
		defer kill()
		var writing sync.Mutex
		writes := 0
		l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) {
				writing.Lock()
				defer writing.Unlock()
				if writes++; writes == n {
					server.ServeHTTP(httptest.NewRecorder(), r)
					kill()
				}
			}
			if ctx.Err() != nil {
				hangUp()
			}
			server.ServeHTTP(w, r)
		})
		if output, err := l.run(ctx, p); ctx.Err() == nil {
			require.NoError(l, err, output)
		}
	}
}

// flaky spoils about one request in eight. The command may fail, but it must end, and do no harm.
func flaky(seed uint64) disturbance {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(seed, 0))
	return func(l *life, p phase) {
		l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			mu.Lock()
			roll := dice.IntN(48)
			mu.Unlock()
			switch watch := r.URL.Query().Get("watch") == "true"; {
			case roll == 0:
				hangUp()
			case roll == 1 && !watch:
				server.ServeHTTP(httptest.NewRecorder(), r)
				hangUp()
			case roll == 2:
				w.Header().Set("Retry-After", "0")
				refuse(w, http.StatusTooManyRequests, "TooManyRequests")
			case roll == 3:
				refuse(w, http.StatusInternalServerError, "InternalError")
			case roll < 6 && isWrite(r) && r.Method != http.MethodPost:
				refuse(w, http.StatusConflict, "Conflict")
			case roll < 16 && watch:
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprintf(w, `{"type":"ERROR","object":%s}`, status(http.StatusGone, "Expired"))
			default:
				server.ServeHTTP(w, r)
			}
		})
		l.attempt(p)
	}
}

func status(code int, reason string) string {
	return fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected","code":%d,"reason":%q}`, code, reason)
}

func refuse(w http.ResponseWriter, code int, reason string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write([]byte(status(code, reason)))
}

// attempt runs a phase that may fail, but not hang or crash.
func (l *life) attempt(p phase) {
	began := time.Now()
	output, err := l.run(l.Context(), p)
	if err != nil {
		l.Logf("%s gave up: %s", p.name, output[max(0, len(output)-400):])
	}
	assert.Less(l, time.Since(began), patience)
	assert.NotContains(l, output, "panic")
}

// restart stops an API server in the middle of the work inside the cluster, and starts it again.
func restart(which func(*life) (namespace, name string)) disturbance {
	return func(l *life, p phase) {
		var once sync.Once
		reached, stopped, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
		l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) && "http://"+r.Host == l.workload.URL {
				once.Do(func() { close(reached); <-stopped })
			}
			server.ServeHTTP(w, r)
		})
		go func() { defer close(ended); l.attempt(p) }()
		select {
		case <-reached:
			namespace, name := which(l)
			func() {
				defer close(stopped)
				l.awaitNode()
				harness.StopAPI(l, namespace, name)
			}()
			harness.StartAPI(l, namespace, name)
		case <-ended:
			l.Errorf("%s wrote nothing to the cluster", p.name)
		}
		<-ended
	}
}

// awaitNode waits until Cluster API has made the machine. If its API server stops while it does, it can be left with a
// Machine that has no infrastructure, which Slipway reports but cannot mend.
func (l *life) awaitNode() {
	ctx, cancel := context.WithTimeout(l.Context(), patience)
	defer cancel()
	machine := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine"}
	require.NoError(l, l.onAdmin.WaitAll(ctx, machine, l.namespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		if len(all) != 1 {
			return false, "there is not one", nil
		}
		_, joined, err := unstructured.NestedMap(all[0].Object, "status", "nodeRef")
		return joined, "it has no node", err
	}))
}

// brokenDiscovery registers an API that nothing serves. No command may fail for it.
func brokenDiscovery(l *life, p phase) {
	if p == upgrade {
		l.create(map[string]any{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": "v1.down.example.org"},
			"spec": map[string]any{"group": "down.example.org", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
				"insecureSkipTLSVerify": true, "service": map[string]any{"namespace": "default", "name": "absent"}}})
		require.Eventually(l, func() bool {
			_, _, err := l.inside.Discovery().ServerGroupsAndResources()
			return err != nil
		}, time.Minute, 100*time.Millisecond)
	}
	output, err := l.run(l.Context(), p)
	require.NoError(l, err, output)
}
