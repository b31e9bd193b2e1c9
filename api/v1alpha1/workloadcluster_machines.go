package v1alpha1

import corev1 "k8s.io/api/core/v1"

// VariablesSource is a place to read variables from.
type VariablesSource struct {
	// SecretRef is a Secret whose every key is a variable.
	SecretRef LocalRef `json:"secretRef"`
}

// ControlPlane sizes the control plane.
type ControlPlane struct {
	// Replicas is the number of control plane machines. The default is 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Replicas *int32 `json:"replicas,omitempty"`

	// Variables apply to the control plane only, over the record's.
	// +optional
	Variables map[string]string `json:"variables,omitempty"`
}

// NodePool is a group of like workers.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.replicas) && has(self.autoscaling))",message="set either replicas or autoscaling"
type NodePool struct {
	// Name is unique within the cluster.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// From says which of the template's workers to copy, when it has several kinds.
	// +optional
	From string `json:"from,omitempty"`

	// Replicas is the number of machines. The default is 1.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Replicas *int32 `json:"replicas,omitempty"`

	// Autoscaling leaves the number of machines to the cluster autoscaler.
	// +optional
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`

	// Labels are set on the pool's Nodes.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Taints are set on the pool's Nodes.
	// +optional
	// +listType=atomic
	Taints []Taint `json:"taints,omitempty"`

	// Variables apply to this pool only, over the record's.
	// +optional
	Variables map[string]string `json:"variables,omitempty"`
}

// Autoscaling is the range that the cluster autoscaler keeps a pool in.
//
// +kubebuilder:validation:XValidation:rule="self.min <= self.max",message="min must not exceed max"
type Autoscaling struct {
	// Min is the fewest machines.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Min int32 `json:"min"`

	// Max is the most machines.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Max int32 `json:"max"`
}

// Taint keeps pods that do not tolerate it off a pool.
type Taint struct {
	// Key is the taint's key.
	// +kubebuilder:validation:MinLength=1
	Key string `json:"key"`

	// Value is the taint's value.
	// +optional
	Value string `json:"value,omitempty"`

	// Effect is NoSchedule, PreferNoSchedule or NoExecute.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}
