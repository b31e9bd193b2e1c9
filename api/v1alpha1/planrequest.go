package v1alpha1

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PlanRequest is how "slipway plan" asks the operator to plan for a user who lacks the rights. It changes nothing, and the
// operator deletes it soon after it has answered. Its name is random, and only those who know it should be able to read it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.spec == oldSelf.spec",message="a request cannot change"
type PlanRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the request.
	Spec PlanRequestSpec `json:"spec"`
	// Status is the answer.
	// +optional
	Status PlanRequestStatus `json:"status,omitzero"`
}

// PlanRequestList is a list of requests.
//
// +kubebuilder:object:root=true
type PlanRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PlanRequest `json:"items"`
}

// PlanRequestSpec says who asks for which plan.
type PlanRequestSpec struct {
	// User is the request's creator. An admission policy refuses any other.
	User authenticationv1.UserInfo `json:"user"`

	// Input holds the objects to plan, as JSON in gzip and base64. It has no Secret.
	// ---
	// The API server's CEL reads the format "byte" as URL-safe base64, and so fails on most values.
	// +kubebuilder:validation:Format=""
	Input []byte `json:"input"`
}

// PlanRequestStatus is the operator's progress and answer.
type PlanRequestStatus struct {
	// Accepted says that an operator has seen the request.
	// +optional
	Accepted bool `json:"accepted,omitempty"`

	// Output holds the plan, as JSON in gzip and base64.
	// +optional
	// +kubebuilder:validation:Format=""
	Output []byte `json:"output,omitempty"`
}
