// Package v1alpha1 holds Slipway's four kinds: WorkloadCluster, ClusterTemplate, Platform and Rollout.
//
// +kubebuilder:object:generate=true
// +groupName=slipway.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of all four kinds.
var GroupVersion = schema.GroupVersion{Group: "slipway.dev", Version: "v1alpha1"}

// The names of the kinds.
const (
	WorkloadClusterKind = "WorkloadCluster"
	ClusterTemplateKind = "ClusterTemplate"
	PlatformKind        = "Platform"
	RolloutKind         = "Rollout"
)

// AddToScheme registers the kinds and their lists.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&WorkloadCluster{}, &WorkloadClusterList{},
		&ClusterTemplate{}, &ClusterTemplateList{},
		&Platform{}, &PlatformList{},
		&Rollout{}, &RolloutList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
