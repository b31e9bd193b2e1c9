// Package gvr names the kinds that Slipway uses, and finds the resource of any kind by discovery. No plural is guessed.
package gvr

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	Channel         = v1.GroupVersion.WithKind(v1.ChannelKind)
	Rollout         = v1.GroupVersion.WithKind(v1.RolloutKind)
	PlanRequest     = v1.GroupVersion.WithKind(v1.PlanRequestKind)
)
