package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// LocalMachineSpec describes a simulated machine.
type LocalMachineSpec struct {
	// ProviderID is set by the provider.
	// +optional
	ProviderID string `json:"providerID,omitempty"`
	// Image is any name, and shows as the node's OS image. A machine with the image "broken" never boots.
	// +optional
	Image string `json:"image,omitempty"`
	// BootTime is how long the machine takes to boot once it has its bootstrap data.
	// +optional
	BootTime Duration `json:"bootTime,omitempty"`
	// SSHKey does nothing. In a template, a webhook replaces "" with a random value each time, as Azure's provider does.
	// +optional
	SSHKey *string `json:"sshKey,omitempty"`
}

// LocalMachineStatus says how far a machine has come.
type LocalMachineStatus struct {
	InfrastructureStatus `json:",inline"`

	// PoweredOn is when it began to boot.
	// +optional
	PoweredOn *metav1.MicroTime `json:"poweredOn,omitempty"`
}

// LocalMachine is a simulated machine: a Node with no computer behind it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LocalMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec LocalMachineSpec `json:"spec"`
	// +optional
	Status LocalMachineStatus `json:"status,omitzero"`
}

// LocalMachineList is a list of LocalMachines.
//
// +kubebuilder:object:root=true
type LocalMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LocalMachine `json:"items"`
}

// LocalMachineTemplate describes the machines of a pool. Its spec.template.spec cannot be changed.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
type LocalMachineTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec LocalMachineTemplateSpec `json:"spec"`
}

// LocalMachineTemplateSpec holds the template.
type LocalMachineTemplateSpec struct {
	Template LocalMachineTemplateResource `json:"template"`
}

// LocalMachineTemplateResource is what each LocalMachine starts as.
type LocalMachineTemplateResource struct {
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitzero"`
	// +optional
	// +kubebuilder:default={}
	Spec LocalMachineSpec `json:"spec"`
}
