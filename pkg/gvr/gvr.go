// Package gvr names the kinds that Slipway uses, and finds the resource of any kind by discovery. No plural is guessed.
package gvr

import (
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// Kubernetes' own kinds.
var (
	ConfigMap             = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	Event                 = schema.GroupVersionKind{Version: "v1", Kind: "Event"}
	Namespace             = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	Node                  = schema.GroupVersionKind{Version: "v1", Kind: "Node"}
	PersistentVolume      = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolume"}
	PersistentVolumeClaim = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	Pod                   = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	Secret                = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
	Service               = schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	ServiceAccount        = schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"}
	Deployment            = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	Job                   = schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}
	Lease                 = schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}
	CRD                   = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
)

// Slipway's kinds.
var (
	WorkloadCluster = v1.GroupVersion.WithKind(v1.WorkloadClusterKind)
	ClusterTemplate = v1.GroupVersion.WithKind(v1.ClusterTemplateKind)
	Platform        = v1.GroupVersion.WithKind(v1.PlatformKind)
	Rollout         = v1.GroupVersion.WithKind(v1.RolloutKind)
)

// Mapper maps kinds to resources. It asks the server only when it meets a kind that it does not know, so it finds
// CRDs made after it, and an aggregated API that is down affects only that API's kinds.
type Mapper struct {
	meta.RESTMapper
}

// NewMapper returns a Mapper that has not yet asked the server anything.
func NewMapper(cfg *rest.Config, client *http.Client) (*Mapper, error) {
	lazy, err := apiutil.NewDynamicRESTMapper(cfg, client)
	if err != nil {
		return nil, err
	}
	return &Mapper{RESTMapper: lazy}, nil
}

// Find returns a kind's resource and scope. A kind with no version gets the server's preferred one.
func (m *Mapper) Find(gvk schema.GroupVersionKind) (*meta.RESTMapping, error) {
	if gvk.Version == "" {
		return m.RESTMapping(gvk.GroupKind())
	}
	return m.RESTMapping(gvk.GroupKind(), gvk.Version)
}
