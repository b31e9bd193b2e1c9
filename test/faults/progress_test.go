package faults

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "slipway.dev/slipway/api/v1alpha1"
	"slipway.dev/slipway/internal/reconcile/history"
	"slipway.dev/slipway/pkg/gvr"
	"slipway.dev/slipway/pkg/object"
)

// describeProgress says how far an object in the admin cluster shows a channel, a rollout or an agent to have come. It leaves
// out times, tokens and messages, and returns nothing for other objects.
func (sc *scenario) describeProgress(o *unstructured.Unstructured) []string {
	var line string
	switch kind, name := o.GetKind(), sc.anonymous(o.GetName()); {
	case kind == v1.ChannelKind:
		var channel v1.Channel
		require.NoError(sc, object.Into(o, &channel))
		s := channel.Status
		line = fmt.Sprintf("channel is %s at %s, clusters %+v, differing %v, events %v", s.Phase, versionOf(s.Current), s.Clusters, s.Differing, typesOf(s.Events))
	case kind == v1.RolloutKind:
		var rollout v1.Rollout
		require.NoError(sc, object.Into(o, &rollout))
		s := rollout.Status
		line = fmt.Sprintf("rollout to %s is %s, %+v, events %v", rollout.Spec.To.Platform.Version, s.Phase, s.Counts, typesOf(s.Events))
	case kind == v1.WorkloadClusterKind:
		var record v1.WorkloadCluster
		require.NoError(sc, object.Into(o, &record))
		line = fmt.Sprintf("record is assigned %s, in %s delivery", record.Spec.Target().Platform, record.Status.Delivery)
	case kind == "ConfigMap" && strings.HasPrefix(name, "channel."):
		var stored struct {
			Current         *v1.Revision
			Proved          bool
			Tried           []v1.VersionedRef
			Rollouts        int
			Active, Stopped *struct{ Name, Phase string }
		}
		sc.decodeStored(o, &stored)
		line = fmt.Sprintf("channel has stored %s after %d rollouts, proved %t, tried %v, active %v, stopped %v",
			versionOf(stored.Current), stored.Rollouts, stored.Proved, stored.Tried, stored.Active, stored.Stopped)
	case kind == "ConfigMap" && o.GetLabels()[v1.LeftoversLabel] != "":
		line = fmt.Sprint("left behind: ", o.Object["data"].(map[string]any)["leftovers"])
	case kind == "Secret" && strings.HasSuffix(name, "-slipway-agent"):
		line = fmt.Sprint("agent Secret has ", dataKeys(o))
	case o.GetNamespace() == v1.SystemNamespace:
		line = kind + " " + name
	default:
		return nil
	}
	return []string{line}
}

// history lists the entries of the record's history, if it has one.
func (sc *scenario) history() (lines []string) {
	o, err := sc.onAdmin.Find(sc.Context(), object.NewRef(gvr.ConfigMap, v1.SystemNamespace, "history."+sc.namespace+".shop"))
	require.NoError(sc, err)
	if o == nil {
		return nil
	}
	var stored history.History
	sc.decodeStored(o, &stored)
	for _, entry := range stored.Entries {
		lines = append(lines, fmt.Sprintf("%s %v: %s, repeated %d times", entry.Kind, entry.Fields, entry.Outcome, entry.Repeats))
	}
	return lines
}

func versionOf(revision *v1.Revision) string {
	if revision == nil {
		return "no revision"
	}
	return revision.Versions.Platform.Version
}

func typesOf(events []v1.FleetEvent) (types []v1.FleetEventType) {
	for _, event := range events {
		types = append(types, event.Type)
	}
	return types
}
