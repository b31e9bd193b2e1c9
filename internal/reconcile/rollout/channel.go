package rollout

import (
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
)

// Move is what a channel's rollout would do with one of the channel's records. The channel decides by it too, so that the
// two agree on which clusters are behind.
type Move struct {
	// To holds the versions that the record takes. Withheld says why it does not take another, or is "".
	To       v1.Versions
	Withheld string
	// Changes is true if the record does not have To yet. Recheck is true if To is not the channel's current revision, so
	// that the cluster must pass its stage even if it has To.
	Changes, Recheck bool
	// TooFar is true if the record takes nothing, because its Kubernetes is more than one minor version behind.
	TooFar bool

	back      v1.Versions
	downgrade bool
}

// ChannelMove returns a record's Move in a rollout to the given versions.
func ChannelMove(record *v1.WorkloadCluster, to v1.Versions, channel *v1.RolloutChannel) Move {
	if record.DeletionTimestamp != nil || record.AwaitsChannel() || record.Annotations[v1.IDAnnotation] == "" {
		return Move{}
	}
	spec := &record.Spec
	written, target, movedBefore := spec.Written(), spec.Target(), spec.Assigned.Rollout != ""
	var move Move
	pinned := func(pin v1.Versions, wanted v1.Versions) {
		if !covers(pin, wanted) {
			move.Withheld = "its record pins " + only(pin, wanted).Describe()
		}
	}
	// A cluster that is ahead goes back only with consent, or from a version that this channel has given it.
	withheldAsAhead := func(has, wanted *v1.VersionedRef, given bool) bool {
		if !IsDowngrade(*has, *wanted) || given && slices.Contains(channel.Tried, *has) || channel.Downgrade || spec.Allows(v1.AllowDowngrade) {
			return false
		}
		move.Withheld = fmt.Sprintf("it runs %s, which is ahead; add Downgrade to its spec.allow to take it back", has)
		return true
	}
	// Values go with the platform's version, since its schema decides what they mean.
	switch {
	case to.Platform == nil:
	case written.Platform != nil:
		pinned(target, v1.Versions{Platform: to.Platform})
	case target.Platform == nil:
		move.Withheld = `it runs no platform; add "platform: {}" to its record to install the channel's`
	case target.Platform.Name != to.Platform.Name:
		move.Withheld = "it does not run platform " + to.Platform.Name
	case !withheldAsAhead(target.Platform, to.Platform, movedBefore):
		move.To.Platform, move.To.Values, move.downgrade = to.Platform, orEmpty(to.Values), IsDowngrade(*target.Platform, *to.Platform)
	}
	// A cluster that takes no values still takes the site, or it would keep a mirror that is gone.
	if site := v1.SiteIn(to.Values); to.Platform != nil && move.To.Values == nil && target.Platform != nil && !reflect.DeepEqual(site, v1.SiteIn(target.Values)) {
		move.To.Values = orEmpty(v1.WithSite(target.Values, site))
	}
	switch {
	case to.Template == nil || target.Template == nil || target.Template.Name != to.Template.Name:
	case written.Template != nil:
		pinned(target, v1.Versions{Template: to.Template})
	case !withheldAsAhead(target.Template, to.Template, true):
		move.To.Template = to.Template
	}
	switch has, wanted := Kubernetes(target.KubernetesVersion), Kubernetes(to.KubernetesVersion); {
	case has == nil || wanted == nil:
	case written.KubernetesVersion != "":
		pinned(target, v1.Versions{KubernetesVersion: to.KubernetesVersion})
	case wanted.LessThan(has):
		move.Withheld = fmt.Sprintf("it runs Kubernetes %s, which is ahead", target.KubernetesVersion)
	case wanted.Minor() > has.Minor()+1:
		return Move{TooFar: true, Withheld: fmt.Sprintf("it runs Kubernetes %s, and takes v%d.%d first",
			target.KubernetesVersion, has.Major(), has.Minor()+1)}
	default:
		move.To.KubernetesVersion = withV(to.KubernetesVersion)
	}
	move.Changes = !covers(target, move.To)
	if spec.RolledBackFrom() != (v1.Versions{}) && channel.CatchUp && move.Changes {
		return Move{Withheld: "someone rolled it back; the next revision moves it again"}
	}
	// A new channel takes clusters that already have its first revision as they are.
	isNew := channel.Current == v1.Versions{} && len(channel.Tried) == 0 && !movedBefore
	move.Recheck = !channel.CatchUp && !isNew && !covers(channel.Current, move.To)
	if current := only(channel.Current, move.To); move.Recheck && movedBefore {
		if current.Platform != nil && slices.Contains(channel.Tried, *target.Platform) {
			move.back.Platform, move.back.Values = current.Platform, current.Values
		}
		if current.Template != nil && current.Template.Name == target.Template.Name && slices.Contains(channel.Tried, *target.Template) {
			move.back.Template = current.Template
		}
	}
	return move
}

// Kubernetes parses a Kubernetes version, and returns nil for "".
func Kubernetes(text string) *version.Version {
	parsed, _ := version.ParseSemantic(text) // The CRDs have checked it.
	return parsed
}

// pins reports whether a record names a version of a kind that a rollout of its channel moves.
func pins(record *v1.WorkloadCluster, to v1.Versions) bool {
	to.Values = nil
	return only(record.Spec.Written(), to) != v1.Versions{}
}

// Health sums up a record's status for its channel.
type Health struct {
	// At most one of these is true. A cluster that is changing or suspended has none.
	Ready, Failed, Offline bool
	// Message says why it is not ready.
	Message string
	// Deferred says why a rollout would not start it now, or is "".
	Deferred string
}

// HealthOf returns a record's Health.
func HealthOf(record *v1.WorkloadCluster, includeUnhealthy bool) Health {
	var o observation
	o.condition, o.message = conditionOf(record)
	o.secretWait = secretWait(record)
	degraded := o.condition == progressing && meta.IsStatusConditionFalse(record.Status.Conditions, v1.ConditionHealthy)
	return Health{
		Ready: o.condition == ready, Failed: o.condition == failed || o.condition == invalid || degraded, Offline: o.condition == offline,
		Message: truncate(o.message), Deferred: truncate(o.deferReason(includeUnhealthy)),
	}
}
