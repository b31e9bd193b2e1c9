// Package v1alpha1 holds Slipway's five kinds: WorkloadCluster, ClusterTemplate, Platform, Channel and Rollout.
// A PlanRequest only passes between the command line and the operator.
//
// +kubebuilder:object:generate=true
// +groupName=slipway.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of all the kinds.
var GroupVersion = schema.GroupVersion{Group: "slipway.dev", Version: "v1alpha1"}

// The names of the kinds.
const (
	WorkloadClusterKind = "WorkloadCluster"
	ClusterTemplateKind = "ClusterTemplate"
	PlatformKind        = "Platform"
	ChannelKind         = "Channel"
	RolloutKind         = "Rollout"
	PlanRequestKind     = "PlanRequest"
)

// AddToScheme registers the kinds and their lists.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&WorkloadCluster{}, &WorkloadClusterList{},
		&ClusterTemplate{}, &ClusterTemplateList{},
		&Platform{}, &PlatformList{},
		&Channel{}, &ChannelList{},
		&Rollout{}, &RolloutList{},
		&PlanRequest{}, &PlanRequestList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
