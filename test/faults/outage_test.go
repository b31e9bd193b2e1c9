package faults

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"slipway.dev/slipway/pkg/object"
	"slipway.dev/slipway/test/harness"
)

// adminAPI and workloadAPI name an API server to the harness.
func adminAPI(*life) (namespace, name string)      { return "", "" }
func workloadAPI(l *life) (namespace, name string) { return l.namespace, "shop" }

// restart stops an API server as the work inside the cluster begins, and starts it again once it has been missed.
func restart(which func(*life) (namespace, name string)) disturbance {
	return func(l *life, p phase) {
		var once sync.Once
		reached, stopped, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
		l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) && l.toWorkload(r) {
				once.Do(func() { close(reached); <-stopped })
			}
			server.ServeHTTP(w, r)
		})
		l.unanswered.Store(0)
		go func() { defer close(ended); l.attempt(p) }()
		defer func() { <-ended }()
		select {
		case <-reached:
		case <-ended:
			l.Fatalf("%s wrote nothing to the cluster", p.name)
		}
		namespace, name := which(l)
		func() {
			defer close(stopped)
			l.awaitNode()
			harness.StopAPI(l, namespace, name)
		}()
		assert.Eventually(l, func() bool { return l.unanswered.Load() > 0 }, time.Minute, 10*time.Millisecond, "%s never missed the server", p.name)
		harness.StartAPI(l, namespace, name)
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

// brokenDiscovery has an API that nothing serves in both clusters, before Slipway first looks. No command may fail for it.
func brokenDiscovery(l *life, p phase) {
	if p == create {
		service := l.breakDiscovery(l.onAdmin)
		l.Cleanup(func() {
			resource, err := l.onAdmin.Resource(service)
			require.NoError(l, err)
			require.NoError(l, resource.Delete(context.Background(), service.Name, metav1.DeleteOptions{}))
		})
	}
	var once sync.Once
	var onAdmin, inside atomic.Int32
	l.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.URL.Path != "/apis":
		case l.toWorkload(r):
			inside.Add(1)
			once.Do(func() {
				if p == create {
					l.breakDiscovery(l.inside())
				}
			})
		default:
			onAdmin.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	l.mustRun(p)
	assert.Positive(l, onAdmin.Load(), "%s made no discovery of the admin cluster", p.name)
	assert.Positive(l, inside.Load(), "%s made no discovery of the workload cluster", p.name)
}

// breakDiscovery registers the API, and returns when discovery fails for it. It may be called from a request's goroutine.
func (l *life) breakDiscovery(client *object.Client) object.Ref {
	manifest := map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": "v1.down.example.org"},
		"spec": map[string]any{
			"group": "down.example.org", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"insecureSkipTLSVerify": true, "service": map[string]any{"namespace": "default", "name": "absent"},
		},
	}
	assert.NoError(l, l.create(client, manifest))
	assert.Eventually(l, func() bool {
		_, _, err := client.Discovery().ServerGroupsAndResources()
		return discovery.IsGroupDiscoveryFailedError(err)
	}, time.Minute, 100*time.Millisecond)
	return object.RefOf(&unstructured.Unstructured{Object: manifest})
}
