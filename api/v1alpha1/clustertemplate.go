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
//
// +kubebuilder:validation:XValidation:rule="has(self.text) != has(self.compressed)",message="set either text or compressed"
// +kubebuilder:validation:XValidation:rule="has(self.name)",fieldPath=".name",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="has(self.version)",fieldPath=".version",reason="FieldValueRequired",message="is required"
type ClusterTemplateSpec struct {
	VersionedRef `json:",inline"`

	// Description says in a line what the template makes.
	// +optional
	Description string `json:"description,omitempty"`

	// Namespaces limits the template to records in these namespaces. With none, any record may use it.
	// +optional
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`

	// Format is the language of the text. The default is Clusterctl.
	// +optional
	Format TemplateFormat `json:"format,omitempty"`

	// Variables lists every variable that the template takes, for people and for forms.
	// +optional
	// +listType=map
	// +listMapKey=name
	Variables []Variable `json:"variables,omitempty"`

	// Workers lists the kinds of worker that a node pool can name in "from". The first is the default.
	// +optional
	// +listType=atomic
	Workers []string `json:"workers,omitempty"`

	// Fixed holds variables that no record can change. A value may use ${CLUSTER_NAME}, ${NAMESPACE} and ${KUBERNETES_VERSION}.
	// +optional
	Fixed map[string]string `json:"fixed,omitempty"`

	// PerVersion holds variables that go with a Kubernetes version, such as a machine image. A key is a version, v1.34.3,
	// or a minor version, v1.34. A record's own value wins.
	// +optional
	PerVersion map[string]map[string]string `json:"perVersion,omitempty"`

	// Patches change the rendered objects, in order.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	Patches []TemplatePatch `json:"patches,omitempty"`

	// Outside lists the objects that the template may make outside the record's namespace.
	// +optional
	// +listType=atomic
	Outside []OutsideObject `json:"outside,omitempty"`

	// Text is the template itself, as its author wrote it.
	// +optional
	Text string `json:"text,omitempty"`

	// Compressed is the text in gzip and base64, for a large template.
	// ---
	// The API server's CEL reads the format "byte" as URL-safe base64, and so fails on most values.
	// +optional
	// +kubebuilder:validation:Format=""
	Compressed []byte `json:"compressed,omitempty"`
}

// TemplateFormat is the language of a cluster template.
//
// +kubebuilder:validation:Enum=Clusterctl;Go
type TemplateFormat string

const (
	// FormatClusterctl is YAML with ${VARIABLES}, as Cluster API providers publish it.
	FormatClusterctl TemplateFormat = "Clusterctl"
	// FormatGo is a Go template with sprig's functions.
	FormatGo TemplateFormat = "Go"
)

// TemplatePatch is one change to a template's objects. Its texts and names take ${VARIABLES}, whatever the template's format.
//
// +kubebuilder:validation:XValidation:rule="[has(self.merge), has(self.json), has(self.rename), has(self.drop) && self.drop, has(self.add)].exists_one(x, x)",message="set exactly one of merge, json, rename, drop and add"
// +kubebuilder:validation:XValidation:rule="has(self.target) != has(self.add)",message="every patch but add needs a target"
type TemplatePatch struct {
	// Target chooses the objects to change.
	// +optional
	Target *PatchTarget `json:"target,omitempty"`

	// When names a variable. The patch is left out while that is empty or "false".
	// +optional
	When string `json:"when,omitempty"`

	// Merge is a JSON merge patch, in YAML. It replaces lists whole, and null removes a field.
	// +optional
	Merge string `json:"merge,omitempty"`

	// JSON is a list of JSON Patch operations, in YAML. "add" makes the missing parts of its path.
	// +optional
	JSON string `json:"json,omitempty"`

	// Rename is the object's new name. References to it follow.
	// +optional
	Rename string `json:"rename,omitempty"`

	// Drop removes the objects.
	// +optional
	Drop bool `json:"drop,omitempty"`

	// Add holds more objects, in YAML.
	// +optional
	Add string `json:"add,omitempty"`
}

// PatchTarget chooses among a template's objects.
type PatchTarget struct {
	// Kind is the objects' kind.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// Name is the name that the template or an earlier patch gives, where * matches anything. The default is any name.
	// +optional
	Name string `json:"name,omitempty"`
}

// OutsideObject allows objects that are cluster-scoped, or in another namespace than the record.
type OutsideObject struct {
	// Kind is the objects' kind.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`

	// Name limits their names. It may use *, ${CLUSTER_NAME} and ${NAMESPACE}. The default is any name.
	// +optional
	Name string `json:"name,omitempty"`

	// Namespace is the one that the template gives them. Leave it out for a cluster-scoped kind.
	// +optional
	Namespace string `json:"namespace,omitempty"`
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

	// AddsFields lets a record's value add fields, where a clusterctl template has the variable on a line of its own. Those
	// can be commands that run as root on the machines.
	// +optional
	AddsFields bool `json:"addsFields,omitempty"`
}
