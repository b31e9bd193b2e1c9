package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterTemplate is one immutable version of the Cluster API objects that make a cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=slipway
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec.description`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == self.spec.name + '-' + self.spec.version",message="metadata.name must be spec.name, a hyphen and spec.version"
type ClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the template.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a published template cannot change; publish a new version"
	Spec ClusterTemplateSpec `json:"spec"`
}

// ClusterTemplateList is a list of templates.
//
// +kubebuilder:object:root=true
type ClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterTemplate `json:"items"`
}

// ClusterTemplateSpec is a template and what goes with it.
type ClusterTemplateSpec struct {
	VersionedRef `json:",inline"`

	// Description says in a line what the template makes.
	// +optional
	Description string `json:"description,omitempty"`

	// Namespaces limits the template to records in these namespaces. With none, any record may use it.
	// +optional
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`

	// Variables lists every variable that the template takes, for people and for forms.
	// +optional
	// +listType=map
	// +listMapKey=name
	Variables []Variable `json:"variables,omitempty"`
}

// Variable describes one variable of a template.
type Variable struct {
	// Name is the variable's name.
	Name string `json:"name"`

	// Description says what it sets.
	// +optional
	Description string `json:"description,omitempty"`

	// Default is its value when a record gives none.
	// +optional
	Default *string `json:"default,omitempty"`

	// Required means that a record must give it.
	// +optional
	Required bool `json:"required,omitempty"`

	// Secret means that it belongs in variablesFrom.
	// +optional
	Secret bool `json:"secret,omitempty"`
}
