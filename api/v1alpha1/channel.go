package v1alpha1

import (
	"cmp"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Channel holds the versions and values that its clusters should run, and makes a Rollout for each change. It serves the
// records in its own namespace that name it, or, from slipway-system, those in any namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=slipway
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Platform",type=string,JSONPath=`.status.current.versions.platform.version`
// +kubebuilder:printcolumn:name="Kubernetes",type=string,JSONPath=`.status.current.versions.kubernetesVersion`
// +kubebuilder:printcolumn:name="Clusters",type=integer,JSONPath=`.status.clusters.total`
// +kubebuilder:printcolumn:name="Current",type=integer,JSONPath=`.status.clusters.ready`
// +kubebuilder:printcolumn:name="Rollout",type=string,JSONPath=`.status.rollout`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 50 && !self.metadata.name.contains('.')",message="metadata.name must be at most 50 characters, with no dots, because it begins the names of its rollouts"
type Channel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what the clusters should run, and how a change reaches them.
	Spec ChannelSpec `json:"spec"`

	// Status is a summary. The channel's own state is kept in slipway-system.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ChannelStatus `json:"status,omitzero"`
}

// ChannelList is a list of channels.
//
// +kubebuilder:object:root=true
type ChannelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Channel `json:"items"`
}

// ChannelSpec says what a channel's clusters should run, and how a change reaches them.
//
// +kubebuilder:validation:XValidation:rule="has(self.follows) != (has(self.platform) && has(self.platform.version) || has(self.kubernetesVersion) || has(self.template))",message="set either follows, or versions of the channel's own: platform, kubernetesVersion or template"
// +kubebuilder:validation:XValidation:rule="!has(self.platform) || has(self.platform.name) == has(self.platform.version) && (has(self.platform.name) || has(self.follows))",message="platform needs a name and a version, unless the channel follows another"
// +kubebuilder:validation:XValidation:rule="!has(self.template) || has(self.template.name) && has(self.template.version)",message="template needs a name and a version"
// +kubebuilder:validation:XValidation:rule="!has(self.site) || has(self.platform) || has(self.follows)",message="site needs a platform"
type ChannelSpec struct {
	// Platform is the platform's version, and the values that the clusters share.
	// +optional
	Platform *ChannelPlatform `json:"platform,omitempty"`

	// KubernetesVersion is the version to run, such as v1.34.3.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$`
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// KubernetesVia lists one version of each minor on the way to kubernetesVersion. Each gets a rollout of its own.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$`
	KubernetesVia []string `json:"kubernetesVia,omitempty"`

	// Template is the version for the records that name this template.
	// +optional
	Template *VersionedRef `json:"template,omitempty"`

	// Follows takes the versions and values of another channel. This channel's platform.values are merged over those.
	// +optional
	Follows *Follows `json:"follows,omitempty"`

	// Site is for the clusters that have none of their own. A change to it is rolled out, as one to the values is. A channel that
	// follows this one does not take it.
	// +optional
	Site *Site `json:"site,omitempty"`

	// Strategy is given to each rollout.
	// +optional
	Strategy Strategy `json:"strategy,omitzero"`

	// Allow consents to what is otherwise refused. Downgrade lets the channel go to a lower platform version.
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:Enum=Downgrade
	Allow []string `json:"allow,omitempty"`

	// Paused pauses the rollout under way, and starts no other.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Approved is the revision that may be taken, if follows.approval is set. "slipway channel approve" sets it.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Approved string `json:"approved,omitempty"`

	// Retries is raised to try again after a rollout has failed. "slipway channel retry" does that.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Retries int32 `json:"retries,omitempty"`
}

// ChannelPlatform is a channel's platform.
type ChannelPlatform struct {
	VersionedRef `json:",inline"`

	// Values are merged over the platform's defaults. A record's own values and valuesFrom win over them.
	// +optional
	// +kubebuilder:validation:Type=object
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
}

// Follows says when a channel takes the revision of another.
type Follows struct {
	// Channel is the other channel's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=50
	Channel string `json:"channel"`

	// Namespace is left out for a channel in the same namespace.
	// +optional
	// +kubebuilder:validation:Enum=slipway-system
	Namespace string `json:"namespace,omitempty"`

	// After is how long the other channel's clusters must have run a revision with no failure.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 48h"
	After metav1.Duration `json:"after"`

	// Approval also waits until spec.approved names the revision.
	// +optional
	Approval bool `json:"approval,omitempty"`
}

// Strategy holds the fields of a Rollout that say how a change reaches the clusters. An edit also applies to the rollout
// under way, except one of stages.
type Strategy struct {
	// Stages run in order. The default is one cluster, then 10%, then the rest.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Stages []Stage `json:"stages,omitempty"`

	// MaxFailures is how many clusters may fail in one rollout.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MaxFailures int32 `json:"maxFailures,omitempty"`

	// OnFailure says what goes back when too many clusters have failed. The default is RollbackStage.
	// +optional
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Timeout is how long one cluster may take to be ready. The default is 30m, or 2h when its machines are replaced.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 45m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Windows are the times at which clusters may start. With none, any time will do.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Windows []Window `json:"windows,omitempty"`

	// Checks are the gates that each cluster must pass.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=20
	Checks []Check `json:"checks,omitempty"`

	// IncludeUnhealthy also moves clusters that are not ready beforehand, as a revision that carries their fix must.
	// +optional
	IncludeUnhealthy bool `json:"includeUnhealthy,omitempty"`

	// Notify lists who is told of the rollouts, and of clusters that fail or recover.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Notify []Receiver `json:"notify,omitempty"`
}

// ChannelStatus is a summary of where a channel stands.
type ChannelStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Their reason is the phase.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Phase is that of the rollout under way, or of the last one if it failed. It is Succeeded when nothing is left to do.
	// +optional
	Phase RolloutPhase `json:"phase,omitempty"`

	// Message says what the channel waits for, or why it stopped.
	// +optional
	Message string `json:"message,omitempty"`

	// Current is the last revision that succeeded. A new cluster gets it.
	// +optional
	Current *Revision `json:"current,omitempty"`

	// HealthySince is since when clusters have run the current revision with no failure.
	// +optional
	HealthySince *metav1.Time `json:"healthySince,omitempty"`

	// Offered is the revision of the followed channel that this one has yet to take.
	// +optional
	Offered *Revision `json:"offered,omitempty"`

	// Rollout names the rollout under way.
	// +optional
	Rollout string `json:"rollout,omitempty"`

	// Clusters counts the records that name the channel, and those that are ready at the current revision.
	// +optional
	Clusters Count `json:"clusters,omitzero"`

	// Differing lists up to 50 clusters that do not have all of the current revision, and why.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Differing []DifferingCluster `json:"differing,omitempty"`

	// Events are the latest that the channel's receivers are told of. Each rollout has its own.
	// +optional
	// +listType=atomic
	Events []FleetEvent `json:"events,omitempty"`
}

// Revision is one state of a channel's versions and values.
type Revision struct {
	// Name is a digest of Versions.
	Name string `json:"name"`

	// Versions holds the versions and the values.
	Versions Versions `json:"versions"`

	// KubernetesVia holds a version of each earlier minor that the channel knows, for clusters that are far behind.
	// +optional
	// +listType=atomic
	KubernetesVia []string `json:"kubernetesVia,omitempty"`
}

// NewRevision names a set of versions and values.
func NewRevision(v Versions, kubernetesVia []string) *Revision {
	v.KubernetesVersion, v.Values = withV(v.KubernetesVersion), MergeValues(v.Values)
	return &Revision{Name: digest(v)[:10], Versions: v, KubernetesVia: kubernetesVia}
}

// String returns a phrase such as "revision 3f2a1b9c07 (platform base 1.2.0)".
func (r *Revision) String() string { return "revision " + r.Name + " (" + r.Versions.Describe() + ")" }

// DifferingCluster is a cluster that does not have all of its channel's current revision.
type DifferingCluster struct {
	// Namespace is the record's namespace.
	Namespace string `json:"namespace"`

	// Name is the record's name.
	Name string `json:"name"`

	// Message says what it has, and why.
	Message string `json:"message"`
}

// ChannelRef names the Channel that a record follows.
type ChannelRef struct {
	// Name is the channel's name.
	// +kubebuilder:validation:MaxLength=50
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Namespace is left out for a channel in the record's own namespace.
	// +optional
	// +kubebuilder:validation:Enum=slipway-system
	Namespace string `json:"namespace,omitempty"`
}

// ChannelKey returns the namespace and name of the record's channel, or the zero value if it has none.
func (c *WorkloadCluster) ChannelKey() types.NamespacedName {
	if c.Spec.Channel == nil {
		return types.NamespacedName{}
	}
	return types.NamespacedName{Namespace: cmp.Or(c.Spec.Channel.Namespace, c.Namespace), Name: c.Spec.Channel.Name}
}

// AwaitsChannel reports whether the record names a channel, and has no assignment yet for that channel and for the
// versions that it now leaves out. Its next reconcile writes one. Until then, Target may lack versions.
func (c *WorkloadCluster) AwaitsChannel() bool {
	s, a := &c.Spec, c.Spec.Assigned
	if s.Channel == nil {
		return false
	}
	target := s.Target()
	return a == nil || a.Channel != c.ChannelKey().String() || !reflect.DeepEqual(a.Overrides, s.Written()) ||
		s.Template != nil && (target.Template == nil || target.KubernetesVersion == "") || s.Platform != nil && target.Platform == nil
}

// Versions returns the versions and values that the spec itself holds.
func (s *ChannelSpec) Versions() Versions {
	v := Versions{KubernetesVersion: withV(s.KubernetesVersion), Template: s.Template.DeepCopy()}
	if s.Platform != nil {
		v.Values = WithSite(s.Platform.Values.DeepCopy(), s.Site)
		if s.Platform.Version != "" {
			v.Platform = s.Platform.VersionedRef.DeepCopy()
		}
	}
	return v
}

// Taking returns the versions and values that the channel has once it takes a revision of the one that it follows.
func (s *ChannelSpec) Taking(followed *Revision) Versions {
	versions := followed.Versions
	versions.Values = WithSite(MergeValues(versions.Values, s.Versions().Values), s.Site)
	return versions
}
