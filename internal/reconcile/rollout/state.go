package rollout

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/base/problem"
)

// Key names a record or a rollout.
type Key = types.NamespacedName

// State is everything that a rollout must remember. Its JSON is a stored format, with fixtures in testdata.
type State struct {
	// Namespace, Name and ID identify the Rollout. UID does so until the Rollout has its ID annotation.
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	UID       types.UID `json:"uid"`
	// Sequence exceeds that of every rollout that existed when this one started. Of two rollouts that have the same
	// cluster, the one with the higher Sequence moves it.
	Sequence int64 `json:"sequence"`

	Stages   []Stage   `json:"stages"`
	Clusters []Cluster `json:"clusters"`

	// Stage indexes the stage that is under way, and is len(Stages) once all have passed.
	Stage int `json:"stage"`
	// Started counts the clusters that have started, and Failures those that failed.
	Started  int `json:"started,omitempty"`
	Failures int `json:"failures,omitempty"`
	// Stop is set once no further cluster may start.
	Stop *Stop `json:"stop,omitempty"`
	// Released is set when the rollout first finishes. It then claims only the clusters that it is changing.
	Released bool `json:"released,omitempty"`
	// Retries is the spec's value when this attempt last ran.
	Retries int32 `json:"retries,omitempty"`
	// Events only grows, also across retries.
	Events []v1.FleetEvent `json:"events,omitempty"`
}

// Stage is a v1.Stage with its percentages resolved to counts.
type Stage struct {
	Name          string          `json:"name"`
	MaxConcurrent int             `json:"maxConcurrent"`
	Soak          metav1.Duration `json:"soak,omitzero"`
	Approval      bool            `json:"approval,omitempty"`
}

// NoStage is the stage of a cluster that had the target from the start.
const NoStage = -1

// Cluster is one record's part in a rollout.
type Cluster struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// ID distinguishes the record from a later one of the same name.
	ID    string `json:"id,omitempty"`
	Stage int    `json:"stage"`
	// From and To hold the same kinds of version: those of the rollout that apply to this cluster.
	From v1.Versions `json:"from"`
	To   v1.Versions `json:"to"`
	// Back is where a rollback goes, if From is from a rollout that did not succeed.
	Back v1.Versions `json:"back,omitzero"`
	// Recheck means that the cluster must pass its stage even if it has the target, because it never passed one there.
	Recheck bool `json:"recheck,omitempty"`
	// Channel is the name of the channel that the record must follow, in the rollout's namespace. Downgrade means that the
	// channel takes it to a lower platform version.
	Channel   string `json:"channel,omitempty"`
	Downgrade bool   `json:"downgrade,omitempty"`
	// Written holds the versions in the record's own spec when the move began, if an earlier rollout overrode them.
	Written v1.Versions `json:"written,omitzero"`
	// NoRollback is the reason why the cluster cannot be rolled back, if there is one.
	NoRollback string `json:"noReturn,omitempty"`

	State v1.MoveState `json:"state"`
	// Order is 1 for the first cluster to start, and 0 for one that has not.
	Order int `json:"order,omitempty"`
	// Began is when the move began, and Since when the move, the soak or the rollback did.
	Began time.Time `json:"began,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// Generation is the record's generation when the move or the soak began.
	Generation int64 `json:"generation,omitempty"`
	// NotReadySince is zero while the cluster is ready. SoakRestarts counts the times that it recovered during the soak.
	NotReadySince time.Time `json:"unwell,omitzero"`
	SoakRestarts  int       `json:"relapses,omitempty"`
	// WasReady is true if the cluster was ready at the target when its rollback began, so that a failure after that is the
	// fault of the former version.
	WasReady bool `json:"wasReady,omitempty"`
	// Failure is why the cluster failed. Note is why it was skipped, or was not rolled back.
	Failure string `json:"failure,omitempty"`
	Note    string `json:"note,omitempty"`
	// RolledBackAt is the time of the last "slipway rollback" before the rollout began. A later one skips the cluster.
	RolledBackAt time.Time `json:"rolledBackAt,omitzero"`
}

// Stop holds the reason why a rollout stopped, and the policy that says which clusters are rolled back.
type Stop struct {
	Reason  string           `json:"reason"`
	Policy  v1.FailurePolicy `json:"policy"`
	Aborted bool             `json:"aborted,omitempty"`
	// Late means that the rollout had succeeded, and was only catching up.
	Late bool `json:"late,omitempty"`
}

// rollbackUnready is the policy of a rollout that is superseded. Its successor takes the ready clusters from where they are.
const rollbackUnready v1.FailurePolicy = "RollbackUnready"

// Key names the cluster's record.
func (c *Cluster) Key() Key { return Key{Namespace: c.Namespace, Name: c.Name} }

// Changes reports whether the rollout has anything to write to the record.
func (c *Cluster) Changes() bool { return !covers(c.From, c.To) }

func (c *Cluster) waiting() bool  { return c.State == v1.MovePending || c.State == v1.MoveDeferred }
func (c *Cluster) changing() bool { return c.State == v1.MoveMoving || c.State == v1.MoveReturning }

// offTarget reports whether a Done cluster has left the target, and is not yet ready at it again.
func (c *Cluster) offTarget() bool { return c.State == v1.MoveDone && !c.NotReadySince.IsZero() }

// back returns the versions that a rollback goes to.
func (c *Cluster) back() v1.Versions { return overlay(c.From, c.Back) }

// destination returns back during a rollback, and otherwise To.
func (c *Cluster) destination() v1.Versions {
	if c.State == v1.MoveReturning {
		return c.back()
	}
	return c.To
}

func (s *State) key() Key { return Key{Namespace: s.Namespace, Name: s.Name} }

func (s *State) passed() bool { return s.Stage == len(s.Stages) }

// succeeded reports whether the rollout has succeeded, and has perhaps left stages whose clusters were all deferred. It is
// valid until Stop is set.
func (s *State) succeeded() bool { return s.passed() || s.Released }

// needsRetry reports whether the rollout has failed and ended, and the spec asks for another attempt.
func (s *State) needsRetry(spec *v1.RolloutSpec) bool {
	return spec.Retries > s.Retries && spec.Abort == "" && s.Released && s.Stop != nil && !s.Stop.Aborted && s.count((*Cluster).changing) == 0
}

// current returns the stage under way, or the last one once all have passed.
func (s *State) current() Stage { return s.Stages[min(s.Stage, len(s.Stages)-1)] }

func (s *State) count(match func(*Cluster) bool) (n int) {
	for i := range s.Clusters {
		if match(&s.Clusters[i]) {
			n++
		}
	}
	return n
}

func (s *State) countIn(state v1.MoveState) int {
	return s.count(func(c *Cluster) bool { return c.State == state })
}

func (s *State) countInStage(stage int, state v1.MoveState) int {
	return s.count(func(c *Cluster) bool { return c.Stage == stage && c.State == state })
}

// clone copies the parts that decide changes. The copy shares the stages and the versions.
func (s *State) clone() *State {
	out := *s
	out.Clusters = slices.Clone(s.Clusters)
	if s.Stop != nil {
		out.Stop = new(*s.Stop)
	}
	return &out
}

// equal compares a clone with its original. It compares versions by pointer, so it suits no other pair.
func (s *State) equal(o *State) bool {
	sameStop := s.Stop == o.Stop || (s.Stop != nil && o.Stop != nil && *s.Stop == *o.Stop)
	return sameStop && s.Stage == o.Stage && s.Released == o.Released && s.Retries == o.Retries && s.lastEvent() == o.lastEvent() &&
		slices.Equal(s.Clusters, o.Clusters)
}

func (s *State) lastEvent() int64 {
	if len(s.Events) == 0 {
		return 0
	}
	return s.Events[len(s.Events)-1].Sequence
}

// validate refuses a State that was edited so that a stage index is out of range.
func (s *State) validate() error {
	outOfRange := func(c Cluster) bool {
		return c.Stage < NoStage || c.Stage >= len(s.Stages) || (c.Stage == NoStage && (c.State != v1.MoveDone || c.Changes()))
	}
	if len(s.Stages) == 0 || s.Stage < 0 || s.Stage > len(s.Stages) || slices.ContainsFunc(s.Clusters, outOfRange) {
		return problem.New("ConfigMap %s/%s is damaged; restore it from a backup", v1.SystemNamespace, storedName(s.key()))
	}
	return nil
}

// belongsTo reports whether s is the State of this Rollout, even a restored one, and not of an earlier one with its name.
func (s *State) belongsTo(rollout metav1.Object) bool {
	return s.UID == rollout.GetUID() || (s.ID != "" && s.ID == rollout.GetAnnotations()[v1.IDAnnotation])
}
