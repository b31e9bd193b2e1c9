package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalMachinePoolSpec describes a managed group of simulated machines.
type LocalMachinePoolSpec struct {
	// ProviderIDList is set by the provider.
	// +optional
	ProviderIDList []string `json:"providerIDList,omitempty"`
	// InstanceType is any name, and shows as the Nodes' label node.kubernetes.io/instance-type. A change replaces the machines.
	// +optional
	InstanceType string `json:"instanceType,omitempty"`
	// DiskSize is read only when the pool is made. A change is accepted, and does nothing.
	// +optional
	DiskSize int32 `json:"diskSize,omitempty"`
	// Labels are kept on the Nodes.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are given to new Nodes.
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Scaling bounds the MachinePool's replicas.
	// +optional
	Scaling *Scaling `json:"scaling,omitempty"`
	// ReplaceTime is how long the replacement of one machine takes. The pool stays Ready meanwhile.
	// +optional
	ReplaceTime Duration `json:"replaceTime,omitempty"`
}

// Scaling bounds a pool's size.
type Scaling struct {
	MinSize int32 `json:"minSize"`
	MaxSize int32 `json:"maxSize"`
}

// LocalMachinePoolStatus is what Cluster API reads of a pool.
type LocalMachinePoolStatus struct {
	InfrastructureStatus `json:",inline"`

	// +optional
	Ready bool `json:"ready,omitempty"`
	// +optional
	Replicas int32 `json:"replicas"`
	// Version is that of new machines. It follows the MachinePool's, and is the control plane's first one if that has none.
	// +optional
	Version string `json:"version,omitempty"`
	// ReplacingSince is when the replacement of a machine began.
	// +optional
	ReplacingSince *metav1.MicroTime `json:"replacingSince,omitempty"`
}

// LocalMachinePool is the infrastructure of a MachinePool. Like a node group of EKS, it has no Machines.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:printcolumn:name="Replicas",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LocalMachinePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec LocalMachinePoolSpec `json:"spec"`
	// +optional
	Status LocalMachinePoolStatus `json:"status,omitzero"`
}

// LocalMachinePoolList is a list of LocalMachinePools.
//
// +kubebuilder:object:root=true
type LocalMachinePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LocalMachinePool `json:"items"`
}
