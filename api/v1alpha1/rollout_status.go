package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RolloutStatus is a summary of where a rollout stands.
type RolloutStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are Ready, Reconciling and Stalled. Their reason is the phase.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Phase is what the rollout is doing, or how it ended.
	// +optional
	Phase RolloutPhase `json:"phase,omitempty"`

	// Message says what the rollout waits for, or why it stopped.
	// +optional
	Message string `json:"message,omitempty"`

	// Stage is the stage that the rollout has reached.
	// +optional
	Stage string `json:"stage,omitempty"`

	// Counts covers all of the rollout's clusters.
	// +optional
	Counts RolloutCounts `json:"counts,omitzero"`

	// Stages has the counts of each stage.
	// +optional
	// +listType=atomic
	Stages []StageStatus `json:"stages,omitempty"`

	// Members names up to 100 clusters of each stage. Those that are pending or done are the first to be left out.
	// +optional
	// +listType=atomic
	Members []StageMembers `json:"members,omitempty"`

	// Clusters lists up to 50 clusters that need attention or are changing, failures first.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	Clusters []RolloutCluster `json:"clusters,omitempty"`

	// Readings has the latest outcome of each check on up to 10 clusters: failures first, then those that moved last.
	// +optional
	// +listType=atomic
	Readings []CheckReading `json:"readings,omitempty"`

	// Events are what has happened so far, as the rollout's receivers are told.
	// +optional
	// +listType=atomic
	Events []FleetEvent `json:"events,omitempty"`
}

// RolloutCounts says how many clusters are in each state. The states add up to Total.
type RolloutCounts struct {
	// Total is the number of clusters.
	Total int32 `json:"total"`
	// Pending have not started.
	Pending int32 `json:"pending"`
	// Moving are on their way to the target, or back.
	Moving int32 `json:"moving"`
	// Updated were ready at the target, and their stage has not passed.
	Updated int32 `json:"updated"`
	// Done have proved the target, or had it already.
	Done int32 `json:"done"`
	// Failed did not reach the target, did not stay healthy, or cannot go back.
	Failed int32 `json:"failed"`
	// Deferred were offline, suspended, held or unhealthy when their turn came.
	Deferred int32 `json:"deferred"`
	// RolledBack are ready at their former versions.
	RolledBack int32 `json:"rolledBack"`
	// Skipped were deleted, or given other versions by someone else.
	Skipped int32 `json:"skipped"`
}

// StageStatus is where one stage stands.
type StageStatus struct {
	// Name is the stage's name.
	Name string `json:"name"`

	// Passed means that the rollout went on from this stage.
	// +optional
	Passed bool `json:"passed,omitempty"`

	// Counts covers the stage's clusters.
	Counts RolloutCounts `json:"counts"`
}

// StageMembers names the clusters of one stage.
type StageMembers struct {
	// Stage is the stage's name.
	Stage string `json:"stage"`

	// Clusters has them as NAMESPACE/NAME, by state.
	// +optional
	Clusters map[MoveState][]string `json:"clusters,omitempty"`
}

// CheckReading is what one check last found on one cluster.
type CheckReading struct {
	// Check is the check's name.
	Check string `json:"check"`

	// Cluster is the record's NAMESPACE/NAME.
	Cluster string `json:"cluster"`

	// Outcome is Passed, Failed or Inconclusive.
	Outcome CheckOutcome `json:"outcome"`

	// Value is the number that a Prometheus check held against its bounds. Of several series, it is the worst.
	// +optional
	Value string `json:"value,omitempty"`

	// Message says why it has not passed.
	// +optional
	Message string `json:"message,omitempty"`
}

// CheckOutcome is how a check came out.
type CheckOutcome string

// The outcomes of a check.
const (
	CheckPassed       CheckOutcome = "Passed"
	CheckFailed       CheckOutcome = "Failed"
	CheckInconclusive CheckOutcome = "Inconclusive"
)

// RolloutCluster is where one cluster stands in a rollout.
type RolloutCluster struct {
	// Namespace is the record's namespace.
	Namespace string `json:"namespace"`

	// Name is the record's name.
	Name string `json:"name"`

	// Stage is the stage that the cluster belongs to.
	// +optional
	Stage string `json:"stage,omitempty"`

	// State is how far it has come.
	State MoveState `json:"state"`

	// Message says what it waits for, or why it failed.
	// +optional
	Message string `json:"message,omitempty"`
}

// RolloutPhase is what a rollout is doing, or how it ended.
type RolloutPhase string

const (
	// RolloutPending has not begun, because another rollout holds some of its clusters.
	RolloutPending RolloutPhase = "Pending"
	// RolloutBlocked cannot go on until the problem in its message is fixed.
	RolloutBlocked RolloutPhase = "Blocked"
	// RolloutProgressing is moving clusters.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutSoaking is watching a stage's clusters at the new version.
	RolloutSoaking RolloutPhase = "Soaking"
	// RolloutAwaitingApproval waits for spec.approved to name the stage.
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	// RolloutWaiting waits for a window, for a check that is inconclusive, or for a cluster that can prove the stage.
	RolloutWaiting RolloutPhase = "Waiting"
	// RolloutPaused starts no cluster until it is resumed.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutRollingBack is taking clusters back.
	RolloutRollingBack RolloutPhase = "RollingBack"
	// RolloutSucceeded has moved every cluster that it can reach through its stages. Deferred clusters may still catch up.
	RolloutSucceeded RolloutPhase = "Succeeded"
	// RolloutRolledBack failed, and took back all that it should.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutHalted failed, and left clusters at the new version, by policy or because they cannot go back.
	RolloutHalted RolloutPhase = "Halted"
	// RolloutAborted was ended by a user.
	RolloutAborted RolloutPhase = "Aborted"
)

// Finished reports whether the phase is an end.
func (p RolloutPhase) Finished() bool {
	return p == RolloutSucceeded || p == RolloutRolledBack || p == RolloutHalted || p == RolloutAborted
}

// MoveState is how far one cluster has come in a rollout.
type MoveState string

const (
	// MovePending has not started.
	MovePending MoveState = "Pending"
	// MoveDeferred could not start when its turn came, and will when it can.
	MoveDeferred MoveState = "Deferred"
	// MoveMoving is on its way to the target.
	MoveMoving MoveState = "Moving"
	// MoveUpdated was ready at the target, and is watched until its stage passes.
	MoveUpdated MoveState = "Updated"
	// MoveDone has proved the target, or had it already.
	MoveDone MoveState = "Done"
	// MoveFailed did not reach the target, or did not stay healthy.
	MoveFailed MoveState = "Failed"
	// MoveReturning is on its way back.
	MoveReturning MoveState = "Returning"
	// MoveRolledBack is ready at its former versions.
	MoveRolledBack MoveState = "RolledBack"
	// MoveStuck should have gone back and could not.
	MoveStuck MoveState = "Stuck"
	// MoveSkipped was deleted, or given other versions by someone else.
	MoveSkipped MoveState = "Skipped"
)

// IsSettled reports whether the status shows that nothing is left to do for the current spec. A rollout that has
// succeeded is not settled while it has deferred clusters.
func (r *Rollout) IsSettled() bool {
	status := &r.Status
	remaining := status.Counts.Pending + status.Counts.Deferred + status.Counts.Updated
	return status.ObservedGeneration == r.Generation && status.Phase.Finished() && status.Counts.Moving == 0 &&
		(status.Phase != RolloutSucceeded || remaining == 0)
}
