// Package history keeps each cluster's list of changes, and the configurations that it last ran well, in a ConfigMap beside
// the record's state. This file has the stored format, and record.go the pure functions that add to it.
package history

import (
	"context"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/object"
)

// History is the stored content. It holds nothing from a Secret.
type History struct {
	// ID is the record's, and UID the one that it had when the generations in this History were seen.
	ID  string    `json:"id"`
	UID types.UID `json:"uid,omitempty"`

	// Entries are oldest first.
	Entries []Entry `json:"entries,omitempty"`
	// Seen is the input that Entries lead up to.
	Seen Seen `json:"seen,omitzero"`
	// Good is the last configuration with which the cluster was ready, and Previous the last one before it that differs.
	Good     *Config `json:"good,omitempty"`
	Previous *Config `json:"previous,omitempty"`
}

// Seen is a record as the History last saw it.
type Seen struct {
	Generation int64 `json:"generation,omitempty"`
	// Spec is the effective one.
	Spec *v1.WorkloadClusterSpec `json:"spec,omitempty"`
	// Secrets maps the name of each Secret that has changed to its latest revision.
	Secrets map[string]string `json:"secrets,omitempty"`
}

// Config is the part of a spec that a rollback restores.
type Config struct {
	Platform  *v1.VersionedRef    `json:"platform,omitempty"`
	Settings  v1.PlatformSettings `json:"settings,omitzero"`
	Template  *v1.VersionedRef    `json:"template,omitempty"`
	Variables map[string]string   `json:"variables,omitempty"`
	// SharedValues are those of the record's channel.
	SharedValues *apiextensionsv1.JSON `json:"sharedValues,omitempty"`
	// Since is when the cluster was first ready with it.
	Since time.Time `json:"since,omitzero"`
}

// Kind says what an Entry is about.
type Kind string

// The kinds of Entry. First is the versions that a cluster had when its history began.
const (
	First    Kind = "First"
	Change   Kind = "Change"
	Rollback Kind = "Rollback"
	Hold     Kind = "Hold"
	Unhold   Kind = "Unhold"
	Approval Kind = "Approval"
	Consent  Kind = "Consent"
	Secret   Kind = "Secret"
	Drift    Kind = "Drift"
)

// Superseded is the outcome of a change that a later one replaced before it had ended. The other outcomes are the reasons of
// the condition Ready.
const Superseded = "Superseded"

// Entry is one thing that happened to a cluster.
type Entry struct {
	Time time.Time `json:"time"`
	Kind Kind      `json:"kind"`
	Actor
	// Summary is a phrase about what happened, beside or in place of Fields.
	Summary string  `json:"summary,omitempty"`
	Fields  []Field `json:"fields,omitempty"`
	Outcome string  `json:"outcome"`
	// Error is the message of an Outcome other than Succeeded.
	Error string `json:"error,omitempty"`
	// Repeats is how many times the same happened again since Time.
	Repeats int `json:"repeats,omitempty"`

	// Open says that a later run may still change the Outcome.
	Open bool `json:"open,omitempty"`
	// Generations are those of the edits that the Entry covers. They are zero if no edit caused it.
	Generations Span `json:"generations,omitzero"`
}

// Actor is who did something. Verified says that By is a user's name on the API server's word.
type Actor struct {
	By       string `json:"by,omitempty"`
	Verified bool   `json:"verified,omitempty"`
}

// Field is a changed field. From or To is empty if the field was or is absent.
type Field struct {
	Path string `json:"path"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Span is the generations of a record that are above From, up to and including To.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Author says that a user made every edit of a Span.
type Author struct {
	User string
	Span
}

// Open reads a record's history, which is empty if none is stored.
func Open(ctx context.Context, admin *object.Client, record types.NamespacedName) (*statestore.Store[History], error) {
	return statestore.Open[History](ctx, admin, "history."+record.Namespace+"."+record.Name)
}
