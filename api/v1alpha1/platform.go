package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Platform is one immutable version of a set of software for workload clusters.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=slipway
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Bundles",type=string,JSONPath=`.spec.bundles`
// +kubebuilder:printcolumn:name="Kubernetes",type=string,JSONPath=`.spec.kubernetes`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="self.metadata.name == self.spec.name + '-' + self.spec.version",message="metadata.name must be spec.name, a hyphen and spec.version"
type Platform struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the platform.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a published platform cannot change; publish a new version"
	Spec PlatformSpec `json:"spec"`
}

// ShortCommit abbreviates the platform's CommitAnnotation as git does, and keeps a suffix such as "-dirty".
func (p *Platform) ShortCommit() string {
	commit := p.Annotations[CommitAnnotation]
	hash, _, _ := strings.Cut(commit, "-")
	return hash[:min(len(hash), 12)] + commit[len(hash):]
}

// PlatformList is a list of platforms.
//
// +kubebuilder:object:root=true
type PlatformList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Platform `json:"items"`
}

// PlatformSpec is a platform's folder, packed, with a summary for people and for forms.
//
// +kubebuilder:validation:XValidation:rule="has(self.name)",fieldPath=".name",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="has(self.version)",fieldPath=".version",reason="FieldValueRequired",message="is required"
type PlatformSpec struct {
	VersionedRef `json:",inline"`

	// Description says in a line what the platform installs.
	// +optional
	Description string `json:"description,omitempty"`

	// Namespaces limits the platform to records in these namespaces. With none, any record may use it.
	// +optional
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`

	// Bundles names the platform's flavours.
	// +listType=set
	Bundles []string `json:"bundles"`

	// DefaultBundle is the bundle of a record that names none.
	// +optional
	DefaultBundle string `json:"defaultBundle,omitempty"`

	// Steps lists the steps that the bundles had for the platform's samples. Other values may give others.
	// +optional
	// +listType=atomic
	Steps []PlatformStep `json:"steps,omitempty"`

	// Kubernetes is the range of Kubernetes versions that the platform runs on.
	// +optional
	Kubernetes string `json:"kubernetes,omitempty"`

	// UpgradeFrom is the range of the platform's versions that may move straight to this one.
	// +optional
	UpgradeFrom string `json:"upgradeFrom,omitempty"`

	// Archive holds the platform's files, its locked chart versions and Flux's manifests, in gzip and base64.
	// ---
	// The API server's CEL reads the format "byte" as URL-safe base64, and so fails on most values.
	// +kubebuilder:validation:Format=""
	Archive []byte `json:"archive"`
}

// PlatformStep is a step that a record can turn on or off.
type PlatformStep struct {
	// Bundle is the bundle that has it.
	Bundle string `json:"bundle"`

	// Name is the step's name.
	Name string `json:"name"`

	// Optional means that it is off unless the record enables it.
	// +optional
	Optional bool `json:"optional,omitempty"`
}
