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
func adminAPI(*scenario) (namespace, name string)       { return "", "" }
func workloadAPI(sc *scenario) (namespace, name string) { return sc.namespace, "shop" }

// restart stops an API server as the work inside the cluster begins, and starts it again once it has been missed.
func restart(which func(*scenario) (namespace, name string)) disturbance {
	return func(sc *scenario, p phase) {
		var once sync.Once
		reached, stopped, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
		sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if isWrite(r) && sc.toWorkload(r) {
				once.Do(func() { close(reached); <-stopped })
			}
			server.ServeHTTP(w, r)
		})
		sc.unanswered.Store(0)
		go func() { defer close(ended); sc.attempt(p) }()
		defer func() { <-ended }()
		select {
		case <-reached:
		case <-ended:
			sc.Fatalf("%s wrote nothing to the cluster", p.name)
		}
		namespace, name := which(sc)
		func() {
			defer close(stopped)
			sc.awaitNode()
			harness.StopAPI(sc, namespace, name)
		}()
		assert.Eventually(sc, func() bool { return sc.unanswered.Load() > 0 }, time.Minute, 10*time.Millisecond, "%s never missed the server", p.name)
		harness.StartAPI(sc, namespace, name)
	}
}

// awaitNode waits until Cluster API has made the machine. If its API server stops while it does, it can be left with a
// Machine that has no infrastructure, which Slipway reports but cannot fix.
func (sc *scenario) awaitNode() {
	ctx, cancel := context.WithTimeout(sc.Context(), waitTimeout)
	defer cancel()
	machine := schema.GroupVersionKind{Group: "cluster.x-k8s.io", Version: "v1beta2", Kind: "Machine"}
	require.NoError(sc, sc.onAdmin.WaitAll(ctx, machine, sc.namespace, "", func(all []*unstructured.Unstructured) (bool, string, error) {
		if len(all) != 1 {
			return false, "there is not one", nil
		}
		_, joined, err := unstructured.NestedMap(all[0].Object, "status", "nodeRef")
		return joined, "it has no node", err
	}))
}

// brokenDiscovery has an API that nothing serves in both clusters, before Slipway first looks. No command may fail for it.
func brokenDiscovery(sc *scenario, p phase) {
	if p == create {
		service := sc.breakDiscovery(sc.onAdmin)
		sc.Cleanup(func() {
			resource, err := sc.onAdmin.Resource(service)
			require.NoError(sc, err)
			require.NoError(sc, resource.Delete(context.Background(), service.Name, metav1.DeleteOptions{}))
		})
	}
	var once sync.Once
	var onAdmin, inside atomic.Int32
	sc.inject(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case r.URL.Path != "/apis":
		case sc.toWorkload(r):
			inside.Add(1)
			once.Do(func() {
				if p == create {
					sc.breakDiscovery(sc.inside())
				}
			})
		default:
			onAdmin.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	sc.mustRun(p)
	assert.Positive(sc, onAdmin.Load(), "%s made no discovery of the admin cluster", p.name)
	assert.Positive(sc, inside.Load(), "%s made no discovery of the workload cluster", p.name)
}

// breakDiscovery registers the API, and returns when discovery fails for it. It may be called from a request's goroutine.
func (sc *scenario) breakDiscovery(client *object.Client) object.Ref {
	manifest := map[string]any{
		"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": map[string]any{"name": "v1.down.example.org"},
		"spec": map[string]any{
			"group": "down.example.org", "version": "v1", "groupPriorityMinimum": int64(100), "versionPriority": int64(100),
			"insecureSkipTLSVerify": true, "service": map[string]any{"namespace": "default", "name": "absent"},
		},
	}
	assert.NoError(sc, sc.create(client, manifest))
	assert.Eventually(sc, func() bool {
		_, _, err := client.Discovery().ServerGroupsAndResources()
		return discovery.IsGroupDiscoveryFailedError(err)
	}, time.Minute, 100*time.Millisecond)
	return object.RefOf(&unstructured.Unstructured{Object: manifest})
}
