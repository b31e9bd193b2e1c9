package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EndpointSecretType is the type of a Secret that holds an address for checks and notifications, with its login.
const EndpointSecretType = "slipway.dev/endpoint"

// Receiver is one place that notifications go to.
//
// +kubebuilder:validation:XValidation:rule="[has(self.slack), has(self.teams), has(self.webhook)].exists_one(x, x)",message="set exactly one of slack, teams and webhook"
type Receiver struct {
	// Slack is an incoming webhook of Slack.
	// +optional
	Slack *Endpoint `json:"slack,omitempty"`

	// Teams is a workflow of Microsoft Teams that takes webhook requests.
	// +optional
	Teams *Endpoint `json:"teams,omitempty"`

	// Webhook gets each event as JSON, signed with the Secret's signingKey as Standard Webhooks says.
	// +optional
	Webhook *Endpoint `json:"webhook,omitempty"`
}

// Endpoint is an address that is kept in a Secret.
type Endpoint struct {
	// SecretRef names a Secret of type slipway.dev/endpoint in the same namespace, with the key url.
	SecretRef LocalRef `json:"secretRef"`
}

// FleetEvent is something that has happened to a rollout or a channel.
type FleetEvent struct {
	// Sequence counts the object's events from 1.
	Sequence int64 `json:"sequence"`

	// Time is when it happened.
	Time metav1.Time `json:"time"`

	// Type says what happened.
	Type FleetEventType `json:"type"`

	// Stage is the stage that it is about, if any.
	// +optional
	Stage string `json:"stage,omitempty"`

	// Message describes it. It may quote a cluster.
	Message string `json:"message"`
}

// FleetEventType says what has happened to a rollout or a channel.
type FleetEventType string

// The types of event. A rollout ends with one of Succeeded, RolledBack, Halted and Aborted. The last three are a channel's.
const (
	EventStarted           FleetEventType = "Started"
	EventAwaitingApproval  FleetEventType = "AwaitingApproval"
	EventInconclusive      FleetEventType = "Inconclusive"
	EventStagePassed       FleetEventType = "StagePassed"
	EventFailed            FleetEventType = "Failed"
	EventSucceeded         FleetEventType = "Succeeded"
	EventRolledBack        FleetEventType = "RolledBack"
	EventHalted            FleetEventType = "Halted"
	EventAborted           FleetEventType = "Aborted"
	EventBlocked           FleetEventType = "Blocked"
	EventClustersFailed    FleetEventType = "ClustersFailed"
	EventClustersRecovered FleetEventType = "ClustersRecovered"
)

// maxEvents is more than one rollout of 20 stages can have.
const maxEvents = 100

// AppendEvent returns a new list that ends with the event, under the next sequence number. It keeps the last 100.
func AppendEvent(events []FleetEvent, event FleetEvent) []FleetEvent {
	event.Sequence, event.Time = 1, event.Time.Rfc3339Copy()
	if len(events) > 0 {
		event.Sequence = events[len(events)-1].Sequence + 1
	}
	return append(slices.Clone(events[max(0, len(events)+1-maxEvents):]), event)
}
