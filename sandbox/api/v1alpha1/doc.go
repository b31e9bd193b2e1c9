// Package v1alpha1 holds the kinds of the sandbox's Cluster API provider, which keep the v1beta2 contract.
//
// +kubebuilder:object:generate=true
// +groupName=infrastructure.sandbox.slipway.dev
package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the provider's API group.
const Group = "infrastructure.sandbox.slipway.dev"

// AddToScheme registers the kinds that the provider reconciles.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: "v1alpha1"}
	scheme.AddKnownTypes(version,
		&LocalCluster{}, &LocalClusterList{},
		&LocalMachine{}, &LocalMachineList{},
		&LocalMachinePool{}, &LocalMachinePoolList{},
		&LocalControlPlane{}, &LocalControlPlaneList{},
	)
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

// Duration is a length of time such as 1.5s or 2m. It is a string so that a bad one is refused by the
// pattern, and cannot stop the provider from decoding the whole kind.
//
// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$`
type Duration string

// Value returns the length of time, which is 0 if it is not set.
func (d Duration) Value() time.Duration {
	value, _ := time.ParseDuration(string(d))
	return value
}

// Initialization tells Cluster API that infrastructure has been made.
type Initialization struct {
	// +optional
	Provisioned bool `json:"provisioned,omitempty"`
}

// InfrastructureStatus is the status of a LocalCluster.
type InfrastructureStatus struct {
	// +optional
	Initialization Initialization `json:"initialization,omitzero"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}
