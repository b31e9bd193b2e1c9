package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of condition. The first three follow kstatus; Reconciling and Stalled are present only while true.
const (
	ConditionReady               = "Ready"
	ConditionReconciling         = "Reconciling"
	ConditionStalled             = "Stalled"
	ConditionInfrastructureReady = "InfrastructureReady"
	ConditionPlatformReady       = "PlatformReady"
	ConditionRegistered          = "Registered"
	ConditionReachable           = "Reachable"
)

// ConditionHealthy is present only while it is false: a Deployment, StatefulSet or DaemonSet of the platform is down.
const ConditionHealthy = "Healthy"

// ConditionRancherSynced is present only while it is false: the last edit or deletion of the cluster in Rancher has not
// been carried out.
const ConditionRancherSynced = "RancherSynced"

// The reasons of a WorkloadCluster's conditions.
const (
	// ReasonSucceeded means that the work is done.
	ReasonSucceeded = "Succeeded"
	// ReasonProgressing means that work is under way, or was interrupted and will go on.
	ReasonProgressing = "Progressing"
	// ReasonFailed means that a step failed or ran out of time, and no run has succeeded since.
	ReasonFailed = "Failed"
	// ReasonDegraded means that a workload of the platform is down.
	ReasonDegraded = "Degraded"
	// ReasonHeld means that a step on hold is not ready, or keeps the cluster from reaching its platform version.
	ReasonHeld = "Held"
	// ReasonInvalid means that nothing will help until the record, or something that it names, changes.
	ReasonInvalid = "Invalid"
	// ReasonUnreachable means that the cluster's API does not answer.
	ReasonUnreachable = "Unreachable"
	// ReasonSuspended means that the record is suspended or its Cluster is paused.
	ReasonSuspended = "Suspended"
	// ReasonSkipped means that a registration was left out because its system is not installed.
	ReasonSkipped = "Skipped"
	// ReasonDeleting means that removal is under way.
	ReasonDeleting = "Deleting"
	// ReasonRancherClusterGone means that Rancher made the record, and no longer has its cluster.
	ReasonRancherClusterGone = "RancherClusterGone"
)

// WorkloadClusterStatus is what Slipway last saw of a cluster.
type WorkloadClusterStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling, Stalled, InfrastructureReady, PlatformReady, Registered, Reachable,
	// Healthy, SecretsUpToDate and RancherSynced.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// LastChecked is when a run last compared the cluster with the record. A run that finds nothing new moves it only
	// once it is five minutes old.
	// +optional
	LastChecked *metav1.Time `json:"lastChecked,omitempty"`

	// Failure describes the runs that have failed since one last succeeded.
	// +optional
	Failure *Failure `json:"failure,omitempty"`

	// Drift is the latest drift that a run found.
	// +optional
	Drift *Drift `json:"drift,omitempty"`

	// Running holds the versions last seen ready, which trail the spec during a change.
	// +optional
	Running Versions `json:"running,omitzero"`

	// Delivery is who installs the cluster's releases. During a switch in either direction it is Flux.
	// +optional
	Delivery Delivery `json:"delivery,omitempty"`

	// Secrets says which content of the record's Secrets the cluster has.
	// +optional
	// +listType=map
	// +listMapKey=name
	Secrets []SecretStatus `json:"secrets,omitempty"`

	// Endpoint is the address of the cluster's API.
	// +optional
	Endpoint string `json:"endpoint,omitempty"`

	// Machines counts the cluster's machines.
	// +optional
	Machines Count `json:"machines,omitzero"`

	// Steps counts the steps of the latest run.
	// +optional
	Steps Count `json:"steps,omitzero"`

	// Graph has a line for each of those steps: its name, its state, and the steps that it comes straight after. It is left out
	// above 32 KiB.
	// +optional
	// +kubebuilder:validation:MaxLength=32768
	Graph StepGraph `json:"graph,omitempty"`

	// Unfinished lists up to 50 steps that are not ready, failures first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Unfinished []StepStatus `json:"unfinished,omitempty"`
}

// Failure describes runs that have failed one after another.
type Failure struct {
	// Attempts is how many have failed.
	Attempts int32 `json:"attempts"`
	// Since is when the first one did.
	Since metav1.Time `json:"since"`
	// Generation is that of the spec with which the last one failed.
	Generation int64 `json:"generation"`
	// Message is the last one's error.
	Message string `json:"message"`
}

// Drift describes objects that someone changed after Slipway had applied them.
type Drift struct {
	// Time is when it was found.
	Time metav1.Time `json:"time"`
	// Corrected is false while some of the objects are still changed.
	Corrected bool `json:"corrected"`
	// Message names the objects and their fields.
	Message string `json:"message"`
}

// Count says how many of something are ready.
type Count struct {
	// Ready is how many are ready.
	Ready int32 `json:"ready"`
	// Total is how many there should be.
	Total int32 `json:"total"`
}

// StepStatus is where one step stands.
type StepStatus struct {
	// Name is the step's name. Slipway's own steps have a colon in theirs, which a bundle's cannot.
	Name string `json:"name"`

	// State is Pending, Running, Ready, Failed, Blocked, Held or Skipped.
	State StepState `json:"state"`

	// Message says what the step waits for, or why it failed.
	// +optional
	Message string `json:"message,omitempty"`

	// FailedPod is the NAMESPACE/NAME of the step's last pod whose container exited with an error. "slipway status --live"
	// shows the end of its log. It is left out for a step with secret input.
	// +optional
	FailedPod string `json:"failedPod,omitempty"`
}

// StepState is the state of a step.
type StepState string

const (
	// StepPending waits for its dependencies.
	StepPending StepState = "Pending"
	// StepRunning is at work, or waits for what it made.
	StepRunning StepState = "Running"
	// StepReady is done.
	StepReady StepState = "Ready"
	// StepFailed ended with an error.
	StepFailed StepState = "Failed"
	// StepBlocked did not start, because a dependency failed.
	StepBlocked StepState = "Blocked"
	// StepHeld was left alone at a user's request. Its dependants go on.
	StepHeld StepState = "Held"
	// StepSkipped could not be done and did not have to be. Its dependants go on.
	StepSkipped StepState = "Skipped"
)

// IsReady reports whether the cluster is ready at the current spec. Health from an earlier spec does not count.
func (c *WorkloadCluster) IsReady() bool {
	return c.DeletionTimestamp == nil && c.Status.ObservedGeneration == c.Generation &&
		meta.IsStatusConditionTrue(c.Status.Conditions, ConditionReady)
}

// HasFailed reports whether a run has failed at the current spec. The reason Failed alone does not say that, because it
// stays while a new spec is being tried.
func (c *WorkloadCluster) HasFailed() bool {
	ready := meta.FindStatusCondition(c.Status.Conditions, ConditionReady)
	return ready != nil && ready.Reason == ReasonFailed && c.Status.ObservedGeneration == c.Generation &&
		(c.Status.Failure == nil || c.Status.Failure.Generation == c.Generation)
}

// RancherClusterGone reports whether Rancher made the record, and no longer has its cluster.
func (c *WorkloadCluster) RancherClusterGone() bool {
	synced := meta.FindStatusCondition(c.Status.Conditions, ConditionRancherSynced)
	return synced != nil && synced.Reason == ReasonRancherClusterGone
}
