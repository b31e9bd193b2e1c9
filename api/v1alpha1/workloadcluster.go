package v1alpha1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WorkloadCluster is the record of one cluster: its machines, its platform and where it is registered.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=wc,categories=slipway
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Kubernetes",type=string,JSONPath=`.status.running.kubernetesVersion`
// +kubebuilder:printcolumn:name="Platform",type=string,JSONPath=`.status.running.platform.name`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.running.platform.version`
// +kubebuilder:printcolumn:name="Machines",type=integer,JSONPath=`.status.machines.ready`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')",message="metadata.name must be at most 63 characters, with no dots, because it becomes a label and part of host names"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.template) || !has(oldSelf.spec.existing) || has(oldSelf.spec.existing.cluster) && oldSelf.spec.existing.cluster.name == self.metadata.name",message="a record can change from existing to template only if existing.cluster.name is the record's own name; otherwise delete it with deletionPolicy Orphan and make a new one"
type WorkloadCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what the cluster should be.
	Spec WorkloadClusterSpec `json:"spec"`

	// Status is what Slipway last saw. All of it can be derived again.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status WorkloadClusterStatus `json:"status,omitzero"`
}

// WorkloadClusterList is a list of records.
//
// +kubebuilder:object:root=true
type WorkloadClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []WorkloadCluster `json:"items"`
}

// WorkloadClusterSpec says what a cluster should be.
//
// +kubebuilder:validation:XValidation:rule="has(self.template) != has(self.existing)",message="set either template, to make a cluster, or existing, to manage one made elsewhere"
// +kubebuilder:validation:XValidation:rule="has(self.template) || !has(oldSelf.template)",message="a record cannot change from template to existing; delete it with deletionPolicy Orphan and make a new one"
// +kubebuilder:validation:XValidation:rule="!has(self.template) || has(self.kubernetesVersion) || has(self.channel)",message="kubernetesVersion is required with template"
// +kubebuilder:validation:XValidation:rule="!has(self.template) || has(self.template.name)",fieldPath=".template.name",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="!has(self.template) || has(self.template.version) || has(self.channel)",fieldPath=".template.version",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="!has(self.platform) || has(self.platform.name) || has(self.channel) && !has(self.platform.version)",fieldPath=".platform.name",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="!has(self.platform) || has(self.platform.version) || has(self.channel) && !has(self.platform.name)",fieldPath=".platform.version",reason="FieldValueRequired",message="is required"
// +kubebuilder:validation:XValidation:rule="!has(self.existing) || !(has(self.kubernetesVersion) || has(self.controlPlane) || has(self.nodePools) || has(self.variables) || has(self.variablesFrom))",message="Slipway does not manage the machines of an existing cluster; remove kubernetesVersion, controlPlane, nodePools, variables and variablesFrom"
// +kubebuilder:validation:XValidation:rule="!has(self.existing) || !has(self.existing.agent) || !has(self.register) || !('ArgoCD' in self.register)",fieldPath=".register",message="Argo CD dials a cluster itself, so it cannot reach one that has only an agent; remove ArgoCD"
type WorkloadClusterSpec struct {
	// Channel supplies the versions that the record leaves out, and shared values. A version that the record names is pinned.
	// +optional
	Channel *ChannelRef `json:"channel,omitempty"`

	// Template is the ClusterTemplate that makes the cluster.
	// +optional
	Template *VersionedRef `json:"template,omitempty"`

	// Existing names a cluster made elsewhere, whose platform this record manages.
	// +optional
	Existing *Existing `json:"existing,omitempty"`

	// KubernetesVersion is the version to run, such as v1.34.3. Raise it one minor version at a time.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$`
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// Variables fill the template. They are strings, and are never run as templates.
	// +optional
	Variables map[string]string `json:"variables,omitempty"`

	// VariablesFrom reads more variables from Secrets. A later Secret wins over an earlier one, and variables wins over all.
	// +optional
	// +listType=atomic
	VariablesFrom []VariablesSource `json:"variablesFrom,omitempty"`

	// ControlPlane sizes the control plane.
	// +optional
	ControlPlane *ControlPlane `json:"controlPlane,omitempty"`

	// NodePools are the groups of workers. With none, the template's workers stand as written.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	NodePools []NodePool `json:"nodePools,omitempty"`

	// Platform is the software to run on the cluster.
	// +optional
	Platform *PlatformSelection `json:"platform,omitempty"`

	// Site has the mirror, CA and proxy of the cluster's place. It replaces all of its channel's.
	// +optional
	Site *Site `json:"site,omitempty"`

	// ImagePullSecrets are copied from the record's namespace into the cluster, and kept current.
	// +optional
	// +listType=map
	// +listMapKey=name
	ImagePullSecrets []PullSecret `json:"imagePullSecrets,omitempty"`

	// SharedSecrets lists the Secrets that the record names and that its author need not be able to read. Each is used
	// only while it has the label slipway.dev/shared=true.
	// +optional
	// +listType=set
	SharedSecrets []string `json:"sharedSecrets,omitempty"`

	// Register lists the systems to tell about the cluster once its platform is ready.
	// +optional
	// +listType=set
	Register []Registration `json:"register,omitempty"`

	// DeletionPolicy says what deleting the record does to the cluster.
	// +optional
	// +kubebuilder:default=Protect
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`

	// Allow consents to things that are otherwise refused.
	// +optional
	// +listType=set
	Allow []Consent `json:"allow,omitempty"`

	// Suspend stops Slipway from changing the cluster. Deleting the record still works.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Assigned is written by rollouts, for a channel, and by "slipway rollback". Leave it out of your files.
	// +optional
	Assigned *Assignment `json:"assigned,omitempty"`

	// Holds are the steps that neither Slipway nor Flux may touch. They are written by "slipway hold"; leave them out of your files.
	// +optional
	// +listType=map
	// +listMapKey=step
	Holds []Hold `json:"holds,omitempty"`
}

// Allows reports whether the record gives a consent.
func (s *WorkloadClusterSpec) Allows(c Consent) bool { return slices.Contains(s.Allow, c) }

// Held reports whether a step is on hold.
func (s *WorkloadClusterSpec) Held(step string) bool {
	return slices.ContainsFunc(s.Holds, func(h Hold) bool { return h.Step == step })
}

// Existing says how to reach a cluster that Slipway did not make.
//
// +kubebuilder:validation:XValidation:rule="[has(self.cluster), has(self.kubeconfigSecret), has(self.agent), has(self.adminCluster) && self.adminCluster].exists_one(x, x)",message="set exactly one of cluster, kubeconfigSecret, agent and adminCluster"
type Existing struct {
	// Cluster is a Cluster API Cluster in the record's namespace.
	// +optional
	Cluster *LocalRef `json:"cluster,omitempty"`

	// KubeconfigSecret holds a kubeconfig, by default under the key "value". It may not run programs or name files.
	// +optional
	KubeconfigSecret *SecretKeyRef `json:"kubeconfigSecret,omitempty"`

	// Agent reaches the cluster through the agent that "slipway join" prints, which dials the operator.
	// +optional
	Agent *Agent `json:"agent,omitempty"`

	// AdminCluster is the admin cluster itself. Only records in slipway-system may set it.
	// +optional
	AdminCluster bool `json:"adminCluster,omitempty"`
}

// Agent configures a cluster's agent. It may be empty.
//
// +structType=atomic
type Agent struct {
	// APIServer is the host:port at which the cluster's nodes reach its API server. It is needed only if the cluster has neither
	// kube-proxy nor a control plane node that serves port 6443.
	// +optional
	// +kubebuilder:validation:MaxLength=260
	// +kubebuilder:validation:Pattern=`^([-.0-9A-Za-z]+|\[[0-9A-Fa-f:]+\]):[0-9]+$`
	APIServer string `json:"apiServer,omitempty"`
}

// HasAgent reports whether the record's cluster is reached through an agent.
func (c *WorkloadCluster) HasAgent() bool {
	return c.Spec.Existing != nil && c.Spec.Existing.Agent != nil
}

// PullSecret is an image pull secret to copy into the cluster.
type PullSecret struct {
	// Name is a Secret of type kubernetes.io/dockerconfigjson in the record's namespace. The copies have the same name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Namespaces get the copies. The default is every namespace of the bundle. Slipway waits for one that something else makes.
	// +optional
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty"`

	// ServiceAccounts, in each of those namespaces, get the secret added to their imagePullSecrets.
	// +optional
	// +listType=set
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
}

// Hold keeps one step as it is.
type Hold struct {
	// Step is the step's name in the bundle.
	// +kubebuilder:validation:MinLength=1
	Step string `json:"step"`

	// Reason tells others why.
	// +optional
	Reason string `json:"reason,omitempty"`

	// By is the user who placed the hold. The API server refuses any name but the writer's own.
	// +optional
	By string `json:"by,omitempty"`

	// Since is when the hold was placed.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`

	// Until is when the hold ends by itself. Without it, the hold lasts until it is lifted.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
}

// Expired reports whether the hold's Until has passed.
func (h Hold) Expired(now time.Time) bool { return h.Until != nil && !now.Before(h.Until.Time) }

// Registration is a system that keeps its own list of clusters.
//
// +kubebuilder:validation:Enum=ClusterProfile;ArgoCD;Rancher;Verrazzano
type Registration string

// The systems that a cluster can be registered with.
const (
	RegisterClusterProfile Registration = "ClusterProfile"
	RegisterArgoCD         Registration = "ArgoCD"
	RegisterRancher        Registration = "Rancher"
	RegisterVerrazzano     Registration = "Verrazzano"
)

// DeletionPolicy says what deleting a record does.
//
// +kubebuilder:validation:Enum=Protect;Delete;Orphan
type DeletionPolicy string

const (
	// DeletionProtect refuses the deletion of the record and of its namespace.
	DeletionProtect DeletionPolicy = "Protect"
	// DeletionDelete destroys the cluster, unless it was made elsewhere.
	DeletionDelete DeletionPolicy = "Delete"
	// DeletionOrphan leaves the cluster running.
	DeletionOrphan DeletionPolicy = "Orphan"
)

// Consent names something that Slipway refuses unless the record allows it.
//
// +kubebuilder:validation:Enum=Adopt;Downgrade;EmptyBundle;DeleteVolumes;ReplaceCRDs;SkipCleanup
type Consent string

const (
	// AllowAdopt takes over objects and releases that exist and that no other record owns.
	AllowAdopt Consent = "Adopt"
	// AllowDowngrade moves the platform to a lower version.
	AllowDowngrade Consent = "Downgrade"
	// AllowEmptyBundle accepts a bundle with no steps, and so removes every step.
	AllowEmptyBundle Consent = "EmptyBundle"
	// AllowDeleteVolumes deletes the cluster's volume claims with the steps or the cluster that hold them.
	AllowDeleteVolumes Consent = "DeleteVolumes"
	// AllowReplaceCRDs replaces a CRD with an older one, or with one from another chart.
	AllowReplaceCRDs Consent = "ReplaceCRDs"
	// AllowSkipCleanup destroys the cluster although load balancers remain in it, or it cannot be checked for them.
	AllowSkipCleanup Consent = "SkipCleanup"
)

// ClusterName returns the name of the record's Cluster API Cluster, or "" if it has none.
func (c *WorkloadCluster) ClusterName() string {
	switch existing := c.Spec.Existing; {
	case existing == nil:
		return c.Name
	case existing.Cluster != nil:
		return existing.Cluster.Name
	default:
		return ""
	}
}
