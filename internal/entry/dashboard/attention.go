package dashboard

import (
	"bytes"
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/entry/cli/ui"
)

// concerns are the reasons why a cluster needs attention, the most urgent first.
var concerns = []string{"Failed", "Unhealthy", "Unreachable", "Held", "Drifted", "Behind"}

// cluster is a record, with what the views say about it.
type cluster struct {
	*v1.WorkloadCluster
	State    string
	Concerns []concern
	// Versions are those of versionKinds.
	Versions [3]runningVersion
}

type concern struct{ Kind, Cause string }

var versionKinds = []string{"Platform", "Kubernetes", "Template"}

// runningVersion has a Target only while that differs.
type runningVersion struct{ Running, Target string }

// assess returns the clusters in the order of their concerns, and otherwise in the order given.
func assess(all []*v1.WorkloadCluster, readable []*v1.Channel) []*cluster {
	byKey := map[types.NamespacedName]*v1.Channel{}
	for _, channel := range readable {
		byKey[keyOf(channel)] = channel
	}
	clusters := make([]*cluster, len(all))
	for i, record := range all {
		c := &cluster{WorkloadCluster: record, State: ui.State(record)}
		for j, cause := range []string{
			failure(record), whyFalse(record, v1.ConditionHealthy), whyFalse(record, v1.ConditionReachable), hold(record), drift(record),
			behind(record, byKey[record.ChannelKey()]),
		} {
			if cause != "" {
				c.Concerns = append(c.Concerns, concern{concerns[j], cause})
			}
		}
		running, target := versionNames(record.Status.Running), versionNames(record.Spec.Target())
		for j := range running {
			if c.Versions[j].Running = running[j]; target[j] != running[j] {
				c.Versions[j].Target = target[j]
			}
		}
		clusters[i] = c
	}
	slices.SortStableFunc(clusters, func(a, b *cluster) int { return a.urgency() - b.urgency() })
	return clusters
}

func (c *cluster) urgency() int {
	if len(c.Concerns) == 0 {
		return len(concerns)
	}
	return slices.Index(concerns, c.Concerns[0].Kind)
}

func (c *cluster) has(kind string) bool {
	return slices.ContainsFunc(c.Concerns, func(found concern) bool { return found.Kind == kind })
}

func versionNames(v v1.Versions) (names [3]string) {
	for i, ref := range []*v1.VersionedRef{0: v.Platform, 2: v.Template} {
		if ref != nil {
			names[i] = ref.String()
		}
	}
	names[1] = v.KubernetesVersion
	return names
}

func whyFalse(record *v1.WorkloadCluster, kind string) string {
	if !meta.IsStatusConditionFalse(record.Status.Conditions, kind) {
		return ""
	}
	found := meta.FindStatusCondition(record.Status.Conditions, kind)
	return cmp.Or(found.Message, found.Reason)
}

// failure returns the root cause of a failure. Of the steps that have failed, that is the one with the shortest message, because
// the others repeat it.
func failure(record *v1.WorkloadCluster) string {
	ready := meta.FindStatusCondition(record.Status.Conditions, v1.ConditionReady)
	if ready == nil || ready.Reason != v1.ReasonFailed && ready.Reason != v1.ReasonInvalid {
		return whyFalse(record, v1.ConditionRancherSynced)
	}
	failed := slices.DeleteFunc(slices.Clone(record.Status.Unfinished), func(s v1.StepStatus) bool { return s.State != v1.StepFailed })
	if len(failed) == 0 || ready.Reason == v1.ReasonInvalid {
		return cmp.Or(ready.Message, ready.Reason)
	}
	root := slices.MinFunc(failed, func(a, b v1.StepStatus) int { return len(a.Message) - len(b.Message) })
	return root.Name + ": " + root.Message
}

func hold(record *v1.WorkloadCluster) string {
	switch holds := record.Spec.Holds; {
	case len(holds) > 1:
		return ui.Quantity(len(holds), "step") + " are on hold; " + holds[0].Step + ": " + cmp.Or(holds[0].Reason, "no reason given")
	case len(holds) == 1:
		return holds[0].Step + " is on hold: " + cmp.Or(holds[0].Reason, "no reason given")
	case record.Spec.Suspend:
		return "the record is suspended"
	}
	return ""
}

func drift(record *v1.WorkloadCluster) string {
	if d := record.Status.Drift; d != nil && !d.Corrected {
		return cmp.Or(d.Message, "objects have changed")
	}
	return ""
}

// behind says what a running cluster lacks of its channel's current revision. One that a rollout has taken further lacks nothing.
func behind(record *v1.WorkloadCluster, channel *v1.Channel) string {
	if channel == nil || channel.Status.Current == nil {
		return ""
	}
	has, current := record.Status.Running, channel.Status.Current.Versions
	lower := func(a, b string) bool {
		if a == b {
			return false
		}
		left, leftErr := version.ParseSemantic(a)
		right, rightErr := version.ParseSemantic(b)
		return leftErr == nil && rightErr == nil && left.LessThan(right)
	}
	older := func(a, b *v1.VersionedRef) bool {
		return a != nil && b != nil && a.Name == b.Name && lower(a.Version, b.Version)
	}
	lead := "channel " + channel.Name + " is at "
	switch shared := record.Spec.SharedValues(); {
	case older(has.Platform, current.Platform):
		return lead + "platform " + current.Platform.String()
	case record.Spec.Template != nil && lower(has.KubernetesVersion, current.KubernetesVersion):
		return lead + "Kubernetes " + current.KubernetesVersion
	case older(has.Template, current.Template):
		return lead + "template " + current.Template.String()
	// While a rollout is under way or has stopped, other values may as well be newer ones.
	case channel.Status.Phase != v1.RolloutSucceeded || record.Spec.Written().Platform != nil:
	case has.Platform == nil || current.Platform == nil || *has.Platform != *current.Platform:
	case shared != nil && current.Values != nil && bytes.Equal(shared.Raw, current.Values.Raw):
	case !v1.SameValues(shared, current.Values):
		return lead + "revision " + channel.Status.Current.Name + ", which has other values"
	}
	return ""
}

// Adds reports whether a concern says more than the cluster's State does.
func (c *cluster) Adds(found concern) bool {
	same := map[string]string{v1.ReasonInvalid: "Failed", v1.ReasonDegraded: "Unhealthy", v1.ReasonSuspended: "Held"}
	return found.Kind != cmp.Or(same[c.State], c.State)
}
