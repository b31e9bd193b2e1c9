package channel

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/kube/statestore"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// Key names a channel, a rollout or a record.
type Key = types.NamespacedName

// State is everything that a channel must remember. Its JSON is a stored format, with a fixture in testdata.
type State struct {
	// ID identifies the Channel. UID does so until the Channel has its ID annotation.
	ID  string    `json:"id"`
	UID types.UID `json:"uid"`

	// Current is the last revision that succeeded. Proved is false if it did so with no cluster to move, so that the first
	// clusters that it does move need all the stages.
	Current *v1.Revision `json:"current,omitempty"`
	Proved  bool         `json:"proved,omitempty"`
	// HealthySince is since when clusters have run Current with no failure.
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Reached is the highest Kubernetes version that has passed the stages.
	Reached string `json:"reached,omitempty"`
	// Tried lists the latest versions of the platform and the template that have been current, or that a rollout has begun to assign.
	Tried []v1.VersionedRef `json:"tried,omitempty"`
	// Taken is the last revision that was taken from the followed channel.
	Taken *v1.Revision `json:"taken,omitempty"`

	// Rollouts counts the attempts. Active is the one under way, and is stored before its Rollout is made.
	Rollouts int      `json:"rollouts,omitempty"`
	Active   *Attempt `json:"active,omitempty"`
	// Stopped is set from a rollout's failure until the channel is edited or retried.
	Stopped *Stopped `json:"stopped,omitempty"`

	// Failing lists the clusters whose failure has been announced, and whose recovery has not.
	Failing []Key           `json:"failing,omitempty"`
	Events  []v1.FleetEvent `json:"events,omitempty"`
}

// Attempt is one of a channel's rollouts.
type Attempt struct {
	// Name is the Rollout's.
	Name string `json:"name"`
	// Revision is what the attempt leads to. It is Final unless To has a Kubernetes version on the way there.
	Revision *v1.Revision `json:"revision"`
	Final    bool         `json:"final,omitempty"`
	// To, Stages and Channel are the fields of the Rollout that cannot change.
	To      v1.Versions       `json:"to"`
	Stages  []v1.Stage        `json:"stages,omitempty"`
	Channel v1.RolloutChannel `json:"channel"`

	// Created is set once the Rollout has been seen, so that its absence is a deletion.
	Created    bool `json:"created,omitempty"`
	Superseded bool `json:"superseded,omitempty"`
}

// Stopped says how a channel's last rollout failed.
type Stopped struct {
	// Revision and Retries are what the channel had then.
	Revision string          `json:"revision"`
	Retries  int32           `json:"retries,omitempty"`
	Phase    v1.RolloutPhase `json:"phase"`
	Message  string          `json:"message"`
}

func (s *State) belongsTo(channel *v1.Channel) bool {
	return s.UID == channel.UID || s.ID != "" && s.ID == channel.Annotations[v1.IDAnnotation]
}

const maxTried = 40

func (s *State) addTried(v v1.Versions) {
	for _, ref := range []*v1.VersionedRef{v.Platform, v.Template} {
		if ref != nil {
			others := slices.DeleteFunc(slices.Clone(s.Tried), func(tried v1.VersionedRef) bool { return tried == *ref })
			s.Tried = append(others[max(0, len(others)+1-maxTried):], *ref)
		}
	}
}

// same compares two parts of a State as they would be stored.
func same(a, b any) bool {
	first, _ := json.Marshal(a) // They came from JSON.
	second, _ := json.Marshal(b)
	return string(first) == string(second)
}

func storedName(key Key) string { return "channel." + key.Namespace + "." + key.Name }

func refOf(key Key) object.Ref { return object.NewRef(gvr.Channel, key.Namespace, key.Name) }

// Forget deletes a channel's stored State. It does nothing while the Channel exists.
func Forget(ctx context.Context, admin *object.Client, key Key) error {
	store, err := statestore.Open[State](ctx, admin, storedName(key))
	if err != nil || !store.Found() {
		return err
	}
	if _, err := admin.Get(ctx, refOf(key)); !object.IsAbsent(err) {
		return err
	}
	return store.Delete(ctx)
}
