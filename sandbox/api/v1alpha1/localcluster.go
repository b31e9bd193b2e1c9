package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// LocalClusterSpec describes a cluster's surroundings.
type LocalClusterSpec struct {
	// ControlPlaneEndpoint is set by the provider.
	// +optional
	ControlPlaneEndpoint clusterv1.APIEndpoint `json:"controlPlaneEndpoint,omitzero"`
	// ExternalCloudProvider has new nodes carry the cloud provider's uninitialized taint until a cloud controller runs.
	// +optional
	ExternalCloudProvider bool `json:"externalCloudProvider,omitempty"`
	// PodStartup is how long a pod takes to become ready.
	// +optional
	PodStartup Duration `json:"podStartup,omitempty"`
}

// LocalCluster is a real Kubernetes control plane on this machine.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LocalCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec LocalClusterSpec `json:"spec"`
	// +optional
	Status InfrastructureStatus `json:"status,omitzero"`
}

// LocalClusterList is a list of LocalClusters.
//
// +kubebuilder:object:root=true
type LocalClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LocalCluster `json:"items"`
}

// LocalClusterTemplate is a LocalCluster for a ClusterClass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
type LocalClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec LocalClusterTemplateSpec `json:"spec"`
}

// LocalClusterTemplateSpec holds the template.
type LocalClusterTemplateSpec struct {
	Template LocalClusterTemplateResource `json:"template"`
}

// LocalClusterTemplateResource is what each LocalCluster starts as.
type LocalClusterTemplateResource struct {
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitzero"`
	// +optional
	// +kubebuilder:default={}
	Spec LocalClusterSpec `json:"spec"`
}
