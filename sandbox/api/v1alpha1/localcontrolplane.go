package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// LocalControlPlaneSpec describes a hosted control plane.
type LocalControlPlaneSpec struct {
	// Version is the Kubernetes version that it reports.
	// +optional
	// +kubebuilder:validation:Pattern=`^v[0-9]+\.[0-9]+\.[0-9]+([-+].+)?$`
	Version string `json:"version,omitempty"`
	// TokenLifetime, if set, gives the cluster's kubeconfig a token that is replaced after half of this time, and then expires.
	// The Secret NAME-user-kubeconfig has a kubeconfig that lasts.
	// +optional
	TokenLifetime Duration `json:"tokenLifetime,omitempty"`
}

// ControlPlaneInitialization tells Cluster API that a control plane takes requests.
type ControlPlaneInitialization struct {
	// +optional
	ControlPlaneInitialized bool `json:"controlPlaneInitialized,omitempty"`
}

// LocalControlPlaneStatus is what Cluster API reads of a control plane.
type LocalControlPlaneStatus struct {
	// +optional
	Initialization ControlPlaneInitialization `json:"initialization,omitzero"`
	// ExternalManagedControlPlane says that there are no control plane nodes.
	// +optional
	ExternalManagedControlPlane bool `json:"externalManagedControlPlane,omitempty"`
	// +optional
	Version string `json:"version,omitempty"`
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LocalControlPlane is a hosted control plane, with no machines, over a LocalCluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type LocalControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec LocalControlPlaneSpec `json:"spec"`
	// +optional
	Status LocalControlPlaneStatus `json:"status,omitzero"`
}

// LocalControlPlaneList is a list of LocalControlPlanes.
//
// +kubebuilder:object:root=true
type LocalControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []LocalControlPlane `json:"items"`
}

// LocalControlPlaneTemplate is a LocalControlPlane for a ClusterClass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
type LocalControlPlaneTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec LocalControlPlaneTemplateSpec `json:"spec"`
}

// LocalControlPlaneTemplateSpec holds the template.
type LocalControlPlaneTemplateSpec struct {
	Template LocalControlPlaneTemplateResource `json:"template"`
}

// LocalControlPlaneTemplateResource is what each LocalControlPlane starts as.
type LocalControlPlaneTemplateResource struct {
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitzero"`
	// +optional
	// +kubebuilder:default={}
	Spec LocalControlPlaneSpec `json:"spec"`
}
