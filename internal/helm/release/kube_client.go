package release

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	helmaction "helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"slipway.dev/slipway/internal/base/logging"
	"slipway.dev/slipway/pkg/object"
)

// kubeClient is the Kubernetes client that Helm uses for one action. Unlike Helm's own, it leaves validation to the
// server, waits on shared watches (wait.go), and deletes no protected object (kube_write.go). The embedded client
// only completes Helm's interface.
type kubeClient struct {
	*kube.Client
	ctx       context.Context // Helm's interface has no contexts.
	target    target
	namespace string

	// The action sets these before it runs Helm.
	method            method
	keepCRDs          bool                          // Leave every CRD that exists as it is, whatever the record allows.
	forTests          bool                          // The objects are test hooks, so none is protected.
	prefetchNextBuild bool                          // Call prefetch with the result of the next Build.
	remediation       *remediation                  // nil unless the action undoes a failure.
	afterDelete       func(kube.ResourceList) error // If set, Delete calls it last and fails with it.

	restClients map[schema.GroupVersion]*rest.RESTClient
	absent      sync.Map // The URL paths of the objects that prefetch did not find.

	// These record what the action deleted.
	mu        sync.Mutex
	deleted   map[identity]types.UID
	kept      []string
	deleteErr error
}

// newKubeClient is cheap, because connections, discovery and watches belong to the cluster's object.Client.
func newKubeClient(ctx context.Context, t target) *kubeClient {
	k := &kubeClient{
		Client: &kube.Client{}, ctx: ctx, target: t, namespace: t.Spec.TargetNamespace, method: method{serverSide: true},
		restClients: map[schema.GroupVersion]*rest.RESTClient{}, deleted: map[identity]types.UID{},
	}
	k.SetLogger(logging.ForHelm(ctx))
	return k
}

// helmConfig returns the configuration for a Helm action that works through k and the release's history.
func (k *kubeClient) helmConfig() *helmaction.Configuration {
	config := helmaction.NewConfiguration(helmaction.ConfigurationSetLogger(logging.ForHelm(k.ctx)))
	config.KubeClient, config.Releases, config.RESTClientGetter = k, k.target.history.storage(k.ctx), restClientGetter{k}
	config.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return config
}

// IsReachable makes no request, because the history has just been read.
func (k *kubeClient) IsReachable() error { return k.ctx.Err() }

// GetPodList returns no pods. Helm calls it to fetch the logs of hooks, which the wait for a hook does instead.
func (k *kubeClient) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

// Build parses a manifest. Helm sets validate for objects that it will apply, so their kinds must be served. Without
// validate the objects are being replaced or deleted, and one whose kind is gone is skipped.
func (k *kubeClient) Build(manifest io.Reader, validate bool) (list kube.ResourceList, err error) {
	objects, err := k.target.cluster.parseManifest(k.ctx, manifest)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		var mapping *meta.RESTMapping
		retryDuringCRDLag(k.ctx, func() bool {
			mapping, err = k.target.cluster.setNamespace(k.ctx, o, k.namespace)
			return validate && meta.IsNoMatchError(err)
		})
		switch {
		case meta.IsNoMatchError(err) && !validate:
			continue
		case meta.IsNoMatchError(err):
			return nil, fmt.Errorf("%s: %w; install its CRD in a step that this one depends on", object.RefOf(o), err)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", object.RefOf(o), err)
		}
		client, err := k.restClient(mapping.GroupVersionKind.GroupVersion())
		if err != nil {
			return nil, err
		}
		list = append(list, &resource.Info{Client: client, Mapping: mapping, Namespace: o.GetNamespace(), Name: o.GetName(), Object: o})
	}
	if k.prefetchNextBuild {
		k.prefetchNextBuild = false
		return list, k.prefetch(list)
	}
	return list, nil
}

// prefetch reads an install's objects concurrently. Helm is about to GET them one after another to check who owns them,
// which costs a round trip each. helmTransport answers Helm's GET of each object that prefetch did not find.
func (k *kubeClient) prefetch(list kube.ResourceList) error {
	return forEach(list, func(_ int, info *resource.Info) error {
		live, err := k.target.cluster.find(k.ctx, objectOf(info))
		if live == nil && err == nil && info.Name != "" {
			get := info.Client.Get().NamespaceIfScoped(info.Namespace, info.Namespaced()).Resource(info.Mapping.Resource.Resource)
			k.absent.Store(get.Name(info.Name).URL().Path, true)
		}
		return err
	})
}

func (k *kubeClient) restClient(gv schema.GroupVersion) (*rest.RESTClient, error) {
	if known := k.restClients[gv]; known != nil {
		return known, nil
	}
	config := k.target.cluster.client.Config()
	config.ContentConfig = resource.UnstructuredPlusDefaultContentConfig()
	config.GroupVersion, config.APIPath = &gv, "/apis"
	if gv.Group == "" {
		config.APIPath = "/api"
	}
	transport := &helmTransport{kube: k, next: k.target.cluster.client.HTTPClient().Transport}
	client, err := rest.RESTClientForConfigAndClient(config, &http.Client{Transport: transport, Timeout: 2 * time.Minute})
	if err != nil {
		return nil, err
	}
	k.restClients[gv] = client
	return client, nil
}

func objectOf(info *resource.Info) *unstructured.Unstructured {
	return info.Object.(*unstructured.Unstructured)
}

func objectsIn(list kube.ResourceList) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(list))
	for i, info := range list {
		objects[i] = objectOf(info)
	}
	return objects
}

// restClientGetter gives Helm the configuration from which it builds the clients of the `lookup` function.
type restClientGetter struct{ kube *kubeClient }

func (g restClientGetter) ToRESTConfig() (*rest.Config, error) {
	config := g.kube.target.cluster.client.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &helmTransport{kube: g.kube, next: next} })
	return config, nil
}

func (g restClientGetter) ToRESTMapper() (meta.RESTMapper, error) {
	return g.kube.target.cluster.client.Mapper().RESTMapper(), nil
}

func (g restClientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return nil, errors.New("the cluster's capabilities were not given to Helm")
}

// helmTransport carries the requests that Helm makes itself. It sets their context, since Helm gives them none.
type helmTransport struct {
	kube *kubeClient
	next http.RoundTripper
}

func (t *helmTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.kube.ctx.Err(); err != nil {
		return nil, err
	}
	if _, absent := t.kube.absent.LoadAndDelete(req.URL.Path); absent && req.Method == http.MethodGet {
		return &http.Response{StatusCode: http.StatusNotFound, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	return t.next.RoundTrip(req.Clone(t.kube.ctx))
}
