package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Rollout moves a fleet to new versions, a stage at a time. It acts on the records in its own namespace, or, from
// slipway-system, on those in every namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=slipway
// +kubebuilder:metadata:labels={"clusterctl.cluster.x-k8s.io=","clusterctl.cluster.x-k8s.io/move="}
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Stage",type=string,JSONPath=`.status.stage`
// +kubebuilder:printcolumn:name="Clusters",type=integer,JSONPath=`.status.counts.total`
// +kubebuilder:printcolumn:name="Done",type=integer,JSONPath=`.status.counts.done`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.counts.failed`
// +kubebuilder:printcolumn:name="Deferred",type=integer,JSONPath=`.status.counts.deferred`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="metadata.name must be at most 63 characters"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.channel) || !has(self.spec.abort) || has(oldSelf.spec.abort) && self.spec.abort == oldSelf.spec.abort || !has(oldSelf.status) || !has(oldSelf.status.phase) || oldSelf.status.phase != 'Succeeded'",message="this rollout has succeeded, and its channel would move the clusters again; edit the channel instead"
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says which clusters move, and to what.
	Spec RolloutSpec `json:"spec"`

	// Status is a summary for people. The rollout's own state is kept in slipway-system.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status RolloutStatus `json:"status,omitzero"`
}

// RolloutList is a list of rollouts.
//
// +kubebuilder:object:root=true
type RolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Rollout `json:"items"`
}

// RolloutSpec says which clusters move, and to what.
//
// +kubebuilder:validation:XValidation:rule="has(self.stages) == has(oldSelf.stages)",message="stages cannot change; abort this rollout and start another"
// +kubebuilder:validation:XValidation:rule="has(self.channel) == has(oldSelf.channel)",message="channel cannot change"
// +kubebuilder:validation:XValidation:rule="!has(self.channel) || !has(self.retries)",message="a channel retries with a new rollout; run slipway channel retry"
type RolloutSpec struct {
	// Selector picks the records to move, once, at the start. An empty selector picks all.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="selector cannot change; abort this rollout and start another"
	Selector metav1.LabelSelector `json:"selector"`

	// To holds the versions to move to, and the values to set over the records' own.
	// +kubebuilder:validation:XValidation:rule="has(self.platform) || has(self.kubernetesVersion) || has(self.template) || has(self.values)",message="set at least one of platform, kubernetesVersion, template and values"
	// +kubebuilder:validation:XValidation:rule="!has(self.kubernetesVersion) || self.kubernetesVersion.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+][-+.0-9A-Za-z]+)?$')",message="kubernetesVersion must be a full version, such as v1.34.3"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="to cannot change; abort this rollout and start another"
	To Versions `json:"to"`

	// Stages run in order, and each takes clusters that no earlier one took. The default is one cluster, then 10%, then
	// the rest.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="stages cannot change; abort this rollout and start another"
	Stages []Stage `json:"stages,omitempty"`

	// MaxFailures is how many clusters may fail. After one more, no further cluster starts.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MaxFailures int32 `json:"maxFailures,omitempty"`

	// OnFailure says what goes back when too many clusters have failed.
	// +optional
	// +kubebuilder:default=RollbackStage
	OnFailure FailurePolicy `json:"onFailure,omitempty"`

	// Timeout is how long one cluster may take to be ready. The default is 30m, or 2h when its machines are replaced.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 45m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// Windows are the times at which clusters may start. With none, any time will do. Rollbacks ignore them.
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

	// IncludeUnhealthy also moves clusters that are not ready beforehand, as a rollout that carries their fix must.
	// +optional
	IncludeUnhealthy bool `json:"includeUnhealthy,omitempty"`

	// Notify lists who is told of the rollout's events.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	Notify []Receiver `json:"notify,omitempty"`

	// Paused lets moves under way finish, and starts no more.
	// +optional
	Paused bool `json:"paused,omitempty"`

	// Approved names the stages that may begin, of those that need approval.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=20
	Approved []string `json:"approved,omitempty"`

	// ApprovedBy names, by stage, the user who approved it. The API server refuses any name but the writer's own.
	// +optional
	// +kubebuilder:validation:MaxProperties=20
	ApprovedBy map[string]string `json:"approvedBy,omitempty"`

	// Abort ends the rollout for good.
	// +optional
	Abort AbortMode `json:"abort,omitempty"`

	// Retries is raised to start again after the rollout was rolled back or halted. "slipway rollout retry" does that.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Retries int32 `json:"retries,omitempty"`

	// Channel is set by the Channel that made the rollout. Leave it out of your files.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="channel cannot change"
	Channel *RolloutChannel `json:"channel,omitempty"`
}

// RolloutChannel limits a rollout to the records of a channel in its namespace, and to the versions that they do not pin.
type RolloutChannel struct {
	// Name is the channel's name.
	Name string `json:"name"`

	// Current holds the channel's last revision that succeeded. A rollback goes there, and not to a revision that was superseded.
	// +optional
	Current Versions `json:"current,omitzero"`

	// Tried lists the latest versions of the platform and the template that the channel has had. It may take a cluster back from those.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=40
	Tried []VersionedRef `json:"tried,omitempty"`

	// CatchUp means that the versions have passed the channel's stages before.
	// +optional
	CatchUp bool `json:"catchUp,omitempty"`

	// Downgrade is the channel's consent to a lower platform version.
	// +optional
	Downgrade bool `json:"downgrade,omitempty"`
}

// Stage is a group of clusters that must prove a version before the next group gets it. A stage with neither
// selector nor upTo takes all that are left.
type Stage struct {
	// Name is unique within the rollout.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Selector limits the stage to records with these labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// UpTo is how many of the rollout's clusters this stage and the earlier ones cover together: a count, or a share
	// such as 50%, rounded up.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^(100|[1-9][0-9]?)%$`
	// +kubebuilder:validation:XValidation:rule="type(self) != int || (self >= 1 && self <= 1000000)",message="must be a count of at least 1, or a share from 1% to 100%"
	UpTo *intstr.IntOrString `json:"upTo,omitempty"`

	// MaxConcurrent is how many clusters may be changing at once: a count, or a share of the rollout's clusters, rounded
	// down but at least 1. The default is 10%.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Pattern=`^(100|[1-9][0-9]?)%$`
	// +kubebuilder:validation:XValidation:rule="type(self) != int || (self >= 1 && self <= 1000000)",message="must be a count of at least 1, or a share from 1% to 100%"
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`

	// Soak is how long each cluster must stay healthy at the new version.
	// +optional
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('0s')",message="must be a duration such as 30m"
	Soak *metav1.Duration `json:"soak,omitempty"`

	// Approval keeps the stage from beginning until spec.approved names it.
	// +optional
	Approval bool `json:"approval,omitempty"`
}

// Window is a recurring time at which clusters may start.
type Window struct {
	// Cron says when the window opens, in five fields, such as "0 22 * * 1-4".
	// +kubebuilder:validation:MaxLength=200
	Cron string `json:"cron"`

	// Duration is how long it stays open.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be a duration of at least 1s, such as 6h"
	Duration metav1.Duration `json:"duration"`

	// TimeZone is an IANA name such as Europe/Berlin. The default is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	TimeZone string `json:"timeZone,omitempty"`
}

// FailurePolicy says what goes back when too many clusters have failed.
//
// +kubebuilder:validation:Enum=RollbackStage;RollbackAll;Halt
type FailurePolicy string

const (
	// RollbackStage takes back the current stage, and any cluster that failed earlier.
	RollbackStage FailurePolicy = "RollbackStage"
	// RollbackAll takes back every cluster that the rollout moved.
	RollbackAll FailurePolicy = "RollbackAll"
	// Halt leaves every cluster where it is.
	Halt FailurePolicy = "Halt"
)

// AbortMode says what becomes of the clusters of an aborted rollout.
//
// +kubebuilder:validation:Enum=Halt;Rollback;Supersede
type AbortMode string

const (
	// AbortHalt leaves every cluster where it is.
	AbortHalt AbortMode = "Halt"
	// AbortRollback takes back every cluster that the rollout moved.
	AbortRollback AbortMode = "Rollback"
	// AbortSupersede makes way for another rollout. It takes back only the clusters that have failed or are not ready yet, and
	// lets a rollback that has begun finish.
	AbortSupersede AbortMode = "Supersede"
)

// DefaultSoak is the soak of the first two default stages, and of a stage with none in a rollout that has a Prometheus check.
const DefaultSoak = time.Minute

// DefaultStages are the stages of a rollout that names none: one cluster, then 10%, then the rest.
func DefaultStages(soak time.Duration) []Stage {
	return []Stage{
		{Name: "canary", UpTo: new(intstr.FromInt32(1)), Soak: &metav1.Duration{Duration: soak}},
		{Name: "early", UpTo: new(intstr.FromString("10%")), Soak: &metav1.Duration{Duration: soak}},
		{Name: "rest", MaxConcurrent: new(intstr.FromString("25%"))},
	}
}
