package harness

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Name returns the prefix with a random suffix.
func Name(prefix string) string {
	return prefix + "-" + rand.String(6)
}

// Namespace creates a namespace with a unique name. Its deletion is begun, not awaited, when the test ends.
func Namespace(t testing.TB, cfg *rest.Config) string {
	t.Helper()
	namespaces := resource(t, cfg, schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	name := Name("test")
	_, err := namespaces.Create(context.Background(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name},
	}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		// The test may have stopped or deleted the cluster.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := namespaces.Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
			t.Logf("namespace %s was not deleted: %v", name, err)
		}
	})
	return name
}

// InstallCRDs applies the CustomResourceDefinitions among the YAML files in dirs, and waits until each is
// established and can be discovered.
func InstallCRDs(t testing.TB, cfg *rest.Config, dirs ...string) {
	t.Helper()
	crds := resource(t, cfg, schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	var applied []*unstructured.Unstructured
	for _, dir := range dirs {
		for _, crd := range readCRDs(t, dir) {
			crd, err := crds.Apply(context.Background(), crd.GetName(), crd, metav1.ApplyOptions{FieldManager: "harness", Force: true})
			require.NoError(t, err)
			applied = append(applied, crd)
		}
	}
	// The API server lists a custom resource only once its definition is established.
	client, err := discovery.NewDiscoveryClientForConfig(asHarness(cfg))
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, lists, _ := client.ServerGroupsAndResources() // An unrelated group may be failing.
		served := map[string]bool{}
		for _, list := range lists {
			group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
			for _, r := range list.APIResources {
				served[r.Name+"."+group] = true
			}
		}
		for _, crd := range applied {
			assert.True(c, served[crd.GetName()], "%s is not established", crd.GetName())
		}
	}, 2*time.Minute, 100*time.Millisecond)
}

func readCRDs(t testing.TB, dir string) []*unstructured.Unstructured {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var crds []*unstructured.Unstructured
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext != ".yaml" && ext != ".yml" {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		for decoder := yaml.NewYAMLToJSONDecoder(file); ; {
			object := &unstructured.Unstructured{}
			err := decoder.Decode(&object.Object)
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err, file.Name())
			if object.GetKind() == "CustomResourceDefinition" {
				crds = append(crds, object)
			}
		}
		require.NoError(t, file.Close())
	}
	require.NotEmpty(t, crds, "%s holds no CustomResourceDefinition", dir)
	return crds
}

func resource(t testing.TB, cfg *rest.Config, gvr schema.GroupVersionResource) dynamic.ResourceInterface {
	t.Helper()
	client, err := dynamic.NewForConfig(asHarness(cfg))
	require.NoError(t, err)
	return client.Resource(gvr)
}

// asHarness keeps the harness's own requests out of Writes.
func asHarness(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.UserAgent = "harness"
	return cfg
}
